//! A definition that the lab has written, with what its reader should know.

use std::path::Path;

use datafusion::sql::sqlparser::keywords::ALL_KEYWORDS;

use crate::error::Result;
use crate::model::{Definition, Reach, name};

const LINE_CHARS: usize = 108;

/// A definition, with the reasons for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// The definition. Its paths are absolute, but for those in the working directory.
    pub definition: Definition,
    /// Headings, each with its remarks.
    pub notes: Vec<(String, Vec<String>)>,
}

impl Proposal {
    /// The definition as TOML, under its notes as comments.
    pub fn to_toml(&self) -> Result<String> {
        let mut text = String::new();
        for (heading, remarks) in self.notes.iter().filter(|(_, remarks)| !remarks.is_empty()) {
            text += &comment("#", heading);
            text.extend(remarks.iter().map(|remark| comment("# -", remark)));
            text += "\n";
        }
        Ok(text + &self.definition.to_toml()?)
    }
}

/// Nothing in `text` can end the comment.
fn comment(start: &str, text: &str) -> String {
    let (mut lines, mut used) = (start.to_owned(), start.len());
    for word in text.split(|next: char| next == ' ' || next.is_control()).filter(|word| !word.is_empty()) {
        let width = word.chars().count() + 1;
        if used + width > LINE_CHARS {
            lines += "\n#  ";
            used = 3;
        }
        lines.extend([" ", word]);
        used += width;
    }
    lines + "\n"
}

/// A path that holds wherever the definition is saved, or else beside the files in the working directory.
pub(super) fn portable(path: &Path) -> Result<String> {
    let plain = path.strip_prefix(".").unwrap_or(path);
    let is_url = Reach::of(&path.to_string_lossy()) != Reach::Disk;
    let kept =
        if is_url || plain.components().count() == 1 { plain.to_owned() } else { std::path::absolute(path)? };
    Ok(kept.to_string_lossy().into_owned())
}

/// A name as SQL must write it.
pub(super) fn quoted(name: &str) -> String {
    let word = name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_')
        && name.starts_with(|first: char| !first.is_ascii_digit());
    match word && ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).is_err() {
        true => name.to_owned(),
        false => name::quoted(name),
    }
}

/// Any text as a name in lower case, which differs from all that are `taken`.
pub(super) fn fresh_name<'a>(text: &str, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let lower = text.to_lowercase();
    let words =
        Vec::from_iter(lower.split(|next: char| !next.is_alphanumeric()).filter(|word| !word.is_empty()));
    let stem =
        if words.is_empty() { "unnamed".to_owned() } else { words.join("_").chars().take(48).collect() };
    let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
    let is_free = |name: &String| !taken.clone().any(|other| name::same(other, name));
    names.find(is_free).expect("the numbers do not end")
}
