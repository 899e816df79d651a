//! Bar charts side by side, as SVG. All text goes through the template, which escapes it.

use maud::html;

const WIDTH: f64 = 1000.0;
const ACROSS: usize = 3;
const ROW: f64 = 22.0;
/// The room for a chart's title, and for a bar's figure.
const HEAD: f64 = 34.0;
const FIGURE: f64 = 84.0;
const CHARACTER: f64 = 7.0;
const LONGEST_LABEL: usize = 52;

pub struct Bars {
    pub title: &'static str,
    /// Each bar's figure, and that in words.
    pub values: Vec<(f64, String)>,
}

/// XML has no way to write a control character.
pub fn legible(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// The charts have a bar for each label.
pub fn charts(labels: &[&str], all: &[Bars]) -> String {
    let short = |label: &str| match label.chars().count().checked_sub(LONGEST_LABEL + 1) {
        Some(over) => String::from_iter(['…'].into_iter().chain(label.chars().skip(over + 2))),
        None => label.to_owned(),
    };
    let left =
        labels.iter().map(|label| short(label).chars().count()).max().unwrap_or(0) as f64 * CHARACTER + 20.0;
    let (column, band) = (((WIDTH - left) / ACROSS as f64).floor(), HEAD + ROW * labels.len() as f64 + 10.0);
    let height = band * all.len().div_ceil(ACROSS) as f64;
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" role="img" width=(WIDTH) height=(height) viewBox={ "0 0 " (WIDTH) " " (height) }
            font-family="system-ui, sans-serif" font-size="12" fill="#1f2933" {
            rect width="100%" height="100%" fill="#fff" {}
            @for (at, bars) in all.iter().enumerate() {
                @let (x, top) = (left + column * (at % ACROSS) as f64, band * (at / ACROSS) as f64);
                @let figures = bars.values.iter().map(|&(figure, _)| figure);
                @let (least, most) = (figures.clone().fold(f64::MAX, f64::min), figures.fold(1e-9, f64::max));
                text x=(x) y=(top + HEAD - 10.0) font-size="13" font-weight="600" { (bars.title) }
                @for (row, (label, (figure, shown))) in labels.iter().zip(&bars.values).enumerate() {
                    @let (y, length) = (top + HEAD + ROW * row as f64, (figure / most * (column - FIGURE)).ceil());
                    @if at % ACROSS == 0 {
                        text x=(left - 10.0) y=(y + 12.0) text-anchor="end" { title { (legible(label)) } (legible(&short(label))) }
                    }
                    rect x=(x) y=(y) width=(length) height="16" fill=(if *figure == least { "#1d4f91" } else { "#9db8dc" }) {}
                    text x=(x + length + 5.0) y=(y + 12.0) { (shown) }
                }
            }
        }
    };
    picture.into_string()
}
