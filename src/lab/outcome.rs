//! What an experiment measured, as rows and as a page.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, UInt64Array};
use indicatif::{DecimalBytes, HumanCount};
use maud::{DOCTYPE, PreEscaped, html};

use super::chart::{Bars, charts};
use super::picture::lattice_svg;
use super::trial::Trial;
use crate::api::CubeStats;
use crate::error::Result;
use crate::store::LoggedQuery;

/// The report draws the lattices of this many variants.
const MOST_DRAWN: usize = 8;
const STYLE: &str = "body{font:15px/1.45 system-ui,sans-serif;color:#1f2933;margin:2rem auto;padding:0 1rem;max-width:72rem}\
    h2{margin-top:2rem}h3{font-size:1rem;overflow-wrap:anywhere}svg{max-width:100%;height:auto}div{overflow-x:auto}\
    table{border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums}\
    th,td{padding:.3rem .5rem;border-bottom:1px solid #d9e0e7;text-align:right}td{white-space:nowrap}\
    th:first-child{text-align:left;min-width:9rem;overflow-wrap:anywhere}";

/// An experiment's figures. Every variant gave the same answers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The workload's name.
    pub workload: String,
    /// How many queries it has.
    pub queries: usize,
    /// In the order that they were asked for.
    pub variants: Vec<Variant>,
}

/// One variant's figures.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variant {
    /// Its definition's name, or its settings.
    pub name: String,
    /// Its sizes.
    pub stats: CubeStats,
    /// How long it took to build.
    pub build: Duration,
    /// The median time of a query.
    pub p50: Duration,
    /// The time within which 99 queries in 100 ran.
    pub p99: Duration,
    /// The mean time of a query.
    pub mean: Duration,
    /// The cells whose measures the average query read.
    pub cells_read: u64,
    /// All the cells of the pages that it searched.
    pub cells_scanned: u64,
    /// The bytes of those pages.
    pub bytes_read: u64,
    /// The queries that read source files.
    pub missed: u64,
    hits: Vec<LoggedQuery>,
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Count,
    Bytes,
    Percent,
    Seconds,
    Microseconds,
}

/// A column's name, its heading, its unit, its figure, and whether it has a chart.
type Figure = (&'static str, &'static str, Unit, fn(&Variant) -> f64, bool);

const FIGURES: [Figure; 12] = [
    ("cuboids", "Cuboids", Unit::Count, |own| own.stats.cuboid_count as f64, false),
    ("cells", "Cells", Unit::Count, |own| own.stats.cells as f64, false),
    ("bytes", "Size", Unit::Bytes, |own| own.stats.bytes as f64, true),
    ("expansion_percent", "Expansion rate", Unit::Percent, |own| own.stats.expansion_percent, true),
    ("build_seconds", "Build time", Unit::Seconds, |own| own.build.as_secs_f64(), true),
    ("p50_us", "Median query", Unit::Microseconds, |own| own.p50.as_secs_f64() * 1e6, true),
    ("p99_us", "99th percentile", Unit::Microseconds, |own| own.p99.as_secs_f64() * 1e6, true),
    ("mean_us", "Mean query", Unit::Microseconds, |own| own.mean.as_secs_f64() * 1e6, false),
    ("cells_read", "Cells read per query", Unit::Count, |own| own.cells_read as f64, false),
    ("cells_scanned", "Cells scanned per query", Unit::Count, |own| own.cells_scanned as f64, true),
    ("bytes_read", "Bytes read per query", Unit::Bytes, |own| own.bytes_read as f64, false),
    ("missed", "Queries on the files", Unit::Count, |own| own.missed as f64, false),
];

impl Unit {
    fn shown(self, figure: f64) -> String {
        let time = |seconds: f64| format!("{:.1?}", Duration::from_secs_f64(seconds));
        match self {
            Self::Count => HumanCount(figure as u64).to_string(),
            Self::Bytes => DecimalBytes(figure as u64).to_string(),
            Self::Percent => format!("{figure:.0}%"),
            Self::Seconds => time(figure),
            Self::Microseconds => time(figure / 1e6),
        }
    }
}

impl Variant {
    pub(super) fn new(
        name: String,
        stats: &CubeStats,
        build: Duration,
        trial: &Trial,
        queries: usize,
    ) -> Self {
        let (times, each) = (&trial.times, |total: u64| total.div_ceil(queries as u64));
        let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        let hit = |(&cuboid, &count)| LoggedQuery { cuboid: Some(cuboid), count, ..LoggedQuery::default() };
        Self {
            name,
            stats: stats.clone(),
            build,
            p50: percentile(50),
            p99: percentile(99),
            mean: times.iter().sum::<Duration>() / times.len() as u32,
            cells_read: each(trial.cells_read),
            cells_scanned: each(trial.cells_scanned),
            bytes_read: each(trial.bytes_read),
            missed: trial.missed,
            hits: trial.hits.iter().map(hit).collect(),
        }
    }
}

impl Outcome {
    /// A row for each variant.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let names: ArrayRef =
            Arc::new(StringArray::from_iter_values(self.variants.iter().map(|own| &own.name)));
        let columns = FIGURES.map(|(name, _, unit, figure, _)| -> (_, ArrayRef) {
            let (figures, scale) =
                (self.variants.iter().map(figure), if unit == Unit::Seconds { 1e3 } else { 1e2 });
            match unit {
                Unit::Count | Unit::Bytes => {
                    (name, Arc::new(UInt64Array::from_iter_values(figures.map(|own| own as u64))))
                }
                _ => (
                    name,
                    Arc::new(Float64Array::from_iter_values(
                        figures.map(|own| (own * scale).round() / scale),
                    )),
                ),
            }
        });
        Ok(RecordBatch::try_from_iter([("variant", names)].into_iter().chain(columns))?)
    }

    /// Its charts, as one SVG picture.
    pub fn to_svg(&self) -> String {
        let charted = FIGURES.into_iter().filter(|&(.., charted)| charted);
        let bars = charted.map(|(_, title, unit, figure, _)| Bars {
            title,
            values: self.variants.iter().map(|own| (figure(own), unit.shown(figure(own)))).collect(),
        });
        charts(&Vec::from_iter(self.variants.iter().map(|own| own.name.as_str())), &Vec::from_iter(bars))
    }

    /// One page that needs no other file: the figures, the charts and the lattices.
    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "cubekv experiment" }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { "cubekv experiment" }
                    p { "Workload: " (self.workload) ", " (self.queries) " queries. All variants gave the same answers." }
                    div { table {
                        tr { th { "Variant" } @for (_, title, ..) in FIGURES { th { (title) } } }
                        @for variant in &self.variants {
                            tr { th { (variant.name) } @for (_, _, unit, figure, _) in FIGURES { td { (unit.shown(figure(variant))) } } }
                        }
                    } }
                    h2 { "Charts" }
                    p { "Less is better. The best of each is dark." }
                    (PreEscaped(self.to_svg()))
                    h2 { "Lattices" }
                    @for variant in self.variants.iter().take(MOST_DRAWN) {
                        h3 { (variant.name) }
                        p { "Rowkey order: " (variant.stats.rowkey.join(", ")) }
                        (PreEscaped(lattice_svg(&variant.stats, &variant.hits)))
                    }
                    @if self.variants.len() > MOST_DRAWN { p { "Only the first " (MOST_DRAWN) " are drawn." } }
                }
            }
        };
        page.into_string()
    }
}
