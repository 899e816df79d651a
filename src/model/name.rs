//! Names ignore case, and a wrong one is answered with the nearest right one.

use crate::error::{Error, Result};

const MOST_LISTED: usize = 24;

/// The form in which names are compared.
pub fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

pub fn same(a: &str, b: &str) -> bool {
    match a.is_ascii() && b.is_ascii() {
        true => a.trim().eq_ignore_ascii_case(b.trim()),
        false => fold(a) == fold(b),
    }
}

/// What follows the last point, as a column follows its table.
pub fn last(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, last)| last)
}

/// As SQL writes any name.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The position of `name` among `names`, or an error about an unknown `what`.
pub fn position<'a>(
    what: &str,
    name: &str,
    names: impl IntoIterator<Item = &'a str, IntoIter: Clone>,
) -> Result<usize> {
    let names = names.into_iter();
    names.clone().position(|known| same(known, name)).ok_or_else(|| unknown(what, name, names))
}

pub fn unknown<'a>(what: &str, name: &str, names: impl IntoIterator<Item = &'a str>) -> Error {
    Error::invalid(format!("unknown {what} `{name}`; {}", suggestion(name, names)))
}

/// The nearest of `names` if one is near, else a list of them.
pub fn suggestion<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let (name, names) = (fold(name), Vec::from_iter(names));
    let scored =
        names.iter().map(|known| (strsim::normalized_damerau_levenshtein(&name, &fold(known)), known));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => "there are none".to_owned(),
        Some((score, nearest)) if score >= 0.5 => format!("did you mean `{nearest}`?"),
        Some(_) if names.len() > MOST_LISTED => {
            format!("the choices are {}, …", names[..MOST_LISTED].join(", "))
        }
        Some(_) => format!("the choices are {}", names.join(", ")),
    }
}

/// The first name that comes twice.
pub fn repeated<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.into_iter().find(|name| !seen.insert(fold(name)))
}

/// Whether a cube may take this name, which is also its folder's.
pub fn fits_cube(name: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    (1..=128).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with('-')
}
