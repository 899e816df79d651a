//! A cube's lattice as SVG: a row for each number of dimensions, and each cuboid under its smallest parent.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use indicatif::{DecimalBytes, HumanCount};
use maud::html;

use super::chart::legible;
use crate::api::{CubeStats, CuboidStats};
use crate::store::LoggedQuery;

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 110.0;
const ROW: f64 = 54.0;
const LARGEST_RADIUS: f64 = 16.0;
const MOST_IN_A_ROW: usize = 130;

/// Draws the cuboids, each with an area for its bytes, and marks those that `queries` have read.
/// Names stay text in it, so it can go into a page as it is.
pub fn lattice_svg(stats: &CubeStats, queries: &[LoggedQuery]) -> String {
    let mut hits = HashMap::new();
    for (cuboid, query) in queries.iter().filter_map(|query| Some((query.cuboid?, query))) {
        hits.entry(cuboid)
            .and_modify(|count: &mut u64| *count = count.saturating_add(query.count))
            .or_insert(query.count);
    }
    let mut rows: BTreeMap<_, Vec<&CuboidStats>> = BTreeMap::new();
    stats
        .cuboids
        .iter()
        .for_each(|cuboid| rows.entry(Reverse(cuboid.dimensions.len())).or_default().push(cuboid));
    let mut places: HashMap<_, (f64, f64)> = HashMap::new();
    for (level, row) in rows.values_mut().enumerate() {
        row.sort_by_key(|cuboid| Reverse((hits.get(&cuboid.id), cuboid.bytes)));
        row.truncate(MOST_IN_A_ROW);
        row.sort_by_key(|cuboid| {
            (cuboid.parent.and_then(|parent| places.get(&parent)).map(|&(x, _)| x as u32), cuboid.id)
        });
        let step = (WIDTH - LEFT) / row.len() as f64;
        let place = |at: usize| ((LEFT + step * (at as f64 + 0.5)).round(), ROW * (level as f64 + 0.5));
        places.extend(row.iter().enumerate().map(|(at, cuboid)| (cuboid.id, place(at))));
    }
    let largest = stats.cuboids.iter().map(|cuboid| cuboid.bytes).max().unwrap_or(0).max(1) as f64;
    let widest = rows.values().map(Vec::len).max().unwrap_or(1) as f64;
    let (radius, height) = (LARGEST_RADIUS.min((WIDTH - LEFT) / widest), ROW * rows.len() as f64 + 24.0);
    let drawn = || rows.values().flatten().map(|cuboid| (cuboid, places[&cuboid.id]));
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="The lattice of cuboids" width=(WIDTH) height=(height)
            viewBox={ "0 0 " (WIDTH) " " (height) } font-family="system-ui, sans-serif" font-size="12" fill="#52606d" {
            @for (level, Reverse(count)) in rows.keys().enumerate() {
                text x="0" y=(ROW * (level as f64 + 0.5) + 4.0) { (count) " dimension" @if *count != 1 { "s" } }
            }
            @for (cuboid, (x, y)) in drawn() {
                @if let Some((to_x, to_y)) = cuboid.parent.and_then(|parent| places.get(&parent)) {
                    line x1=(x) y1=(y) x2=(to_x) y2=(to_y) stroke="#cbd2d9" stroke-width="0.7" {}
                }
            }
            @for (cuboid, (x, y)) in drawn() {
                @let read = hits.get(&cuboid.id).copied().unwrap_or(0);
                circle data-cuboid=(cuboid.id) cx=(x) cy=(y) r=(format!("{:.1}", (radius * (cuboid.bytes as f64 / largest).sqrt()).max(2.5)))
                    fill=(if read > 0 { "#e8710a" } else { "#5b86c0" }) fill-opacity="0.85" {
                    title {
                        "Cuboid " (cuboid.id) " (" (legible(&cuboid.dimensions.join(", "))) "): " (HumanCount(cuboid.cells)) " cells, "
                        (DecimalBytes(cuboid.bytes)) ", " (HumanCount(read)) " hits"
                    }
                }
            }
            text x=(LEFT) y=(height - 6.0) {
                "Area is bytes. Orange cuboids have been read. A line leads to the smallest parent."
                @if places.len() < stats.cuboids.len() { " Drawn: " (places.len()) " of " (stats.cuboids.len()) "." }
            }
        }
    };
    picture.into_string()
}
