//! A block's fields, by column, as spans of its text.

use std::ops::Range;

use super::TextOptions;
use crate::error::{Error, Result};

const TOTAL_LABELS: [&str; 8] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "合计"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Null,
    /// It may be a number, a date or a word for NULL.
    Bare,
    /// Programs that quote everything quote their numbers too.
    Quoted,
    /// A JSON string, which is no number.
    Text,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub quoting: Quoting,
}

impl Span {
    pub const NULL: Self = Self { start: 0, end: 0, quoting: Quoting::Null };

    #[inline]
    pub fn new(range: Range<usize>, quoting: Quoting) -> Self {
        Self { start: range.start as u32, end: range.end as u32, quoting }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Default)]
pub struct Fields {
    pub names: Vec<String>,
    /// The line on which each record starts.
    pub lines: Vec<u64>,
    pub blank_rows: u64,
    pub(super) columns: Vec<Vec<Span>>,
    /// The block, then the values that had escapes in them.
    pub(super) text: String,
}

impl Fields {
    /// A field's text, or `None` if it is NULL.
    #[inline]
    pub(super) fn get(&self, span: Span, options: &TextOptions) -> Option<&str> {
        let text = &self.text[span.range()];
        let null = span.quoting == Quoting::Null || !text.is_empty() && options.is_null(text);
        (!null).then_some(text)
    }

    /// A spreadsheet's row of totals, read as data, would double every sum.
    pub(super) fn settle_total_row(&mut self, options: &TextOptions) -> Result<()> {
        let mut values = self.columns.iter().filter_map(|column| self.get(*column.last()?, options));
        let label = values.find(|value| !value.trim().is_empty()).unwrap_or_default();
        match options.total_row {
            _ if !TOTAL_LABELS.contains(&label.trim().trim_end_matches(':').to_lowercase().as_str()) => {}
            Some(false) => {}
            Some(true) => {
                self.lines.pop();
                self.columns.iter_mut().for_each(|column| column.truncate(self.lines.len()));
            }
            None => {
                return Err(Error::data(format!(
                    "line {}: the last row starts `{label}`; give the table total_row = true to leave it out, \
                     or total_row = false if it is data",
                    self.lines[self.lines.len() - 1]
                )));
            }
        }
        Ok(())
    }

    pub fn texts<'a>(
        &'a self,
        column: usize,
        rows: Range<usize>,
        options: &'a TextOptions,
    ) -> impl Iterator<Item = Option<&'a str>> {
        self.columns[column][rows].iter().map(|&span| self.get(span, options))
    }
}
