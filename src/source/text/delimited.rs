//! Records of delimited text.
//!
//! The CSV crates cannot tell `""` from an empty field, and take an unclosed quote for a field
//! that swallows the rest of the file.

use memchr::{memchr, memchr_iter, memrchr};

use super::fields::{Fields, Quoting, Span};
use crate::error::{Error, Result};
use crate::model::name;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub terminator: u8,
    /// Hive's text has no quoting, writes NULL as `\N`, and lets a row stop short.
    pub hive: bool,
    /// Whether the spaces round a field are only padding.
    pub padded: bool,
}

pub struct Records<'a> {
    text: &'a str,
    dialect: Dialect,
    pub at: usize,
    pub line: u64,
    /// The fields of the last record.
    pub spans: Vec<Span>,
    /// The values that had doubled quotes. Their spans start past the end of `text`.
    unescaped: String,
}

impl Dialect {
    /// Where the last whole record in `bytes` ends.
    pub fn last_record_end(self, bytes: &[u8]) -> Option<usize> {
        let (mut end, mut outside_from) = (None, 0);
        let last_break =
            |from: usize, to: usize| memrchr(self.terminator, &bytes[from..to]).map(|at| from + at + 1);
        let mut quotes = memchr_iter(b'"', if self.hive { &[] } else { bytes }).peekable();
        while let Some(open) = quotes.next() {
            let before = bytes[..open].iter().rfind(|&&byte| !(self.padded && byte == b' '));
            if before.is_some_and(|&byte| byte != self.delimiter && byte != self.terminator) {
                continue;
            }
            end = last_break(outside_from, open).or(end);
            outside_from = loop {
                let Some(close) = quotes.next() else { return end };
                if quotes.next_if_eq(&(close + 1)).is_none() {
                    break close + 1;
                }
            };
        }
        last_break(outside_from, bytes.len()).or(end)
    }

    /// Cuts a block into the fields of `names`, which stood in a header if `headed`.
    pub fn split(self, mut text: String, line: u64, names: &[String], headed: bool) -> Result<Fields> {
        let mut fields =
            Fields { names: names.to_vec(), columns: vec![Vec::new(); names.len()], ..Fields::default() };
        let mut records = Records::new(&text, self, line);
        while let Some(line) = records.next_record()? {
            let (spans, refuse) =
                (&records.spans[..], |why: String| Err(Error::data(format!("line {line}: {why}"))));
            let blank = |&span: &Span| records.value(span).trim_ascii().is_empty();
            // Without a header the file is a program's, in which a row of NULLs is a row.
            if !self.hive
                && (headed || spans.len() == 1)
                && spans.iter().all(blank)
                && (names.len() > 1 || spans[0].quoting != Quoting::Quoted)
            {
                fields.blank_rows += u64::from(spans.len() == names.len());
                continue;
            }
            let (own, extra) = spans.split_at(spans.len().min(names.len()));
            if !extra.iter().all(blank) || own.len() < names.len() && !self.hive {
                let (start, delimiter) =
                    (records.value(spans[0]), char::from(self.delimiter).escape_default());
                return refuse(format!(
                    "the row that starts `{start}` has {} fields, and the table has {} columns split by `{delimiter}`",
                    spans.len(),
                    names.len()
                ));
            }
            let is_name = |(&span, name): (&Span, &String)| {
                let value = records.value(span).trim_start_matches('\u{feff}');
                value.trim_ascii().len() == name.len() && name::same(value, name)
            };
            if names.len() > 1 && own.iter().zip(names).all(is_name) {
                let advice = if headed {
                    "remove it"
                } else {
                    "for a file with a header, give `types` in place of `columns`"
                };
                return refuse(format!("this row repeats the column names; {advice}"));
            }
            fields
                .columns
                .iter_mut()
                .zip(own.iter().chain(std::iter::repeat(&Span::NULL)))
                .for_each(|(column, &span)| column.push(span));
            fields.lines.push(line);
        }
        let unescaped = records.unescaped;
        text.push_str(&unescaped);
        Ok(Fields { text, ..fields })
    }
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, dialect: Dialect, line: u64) -> Self {
        Self { text, dialect, at: 0, line, spans: Vec::new(), unescaped: String::new() }
    }

    #[inline]
    pub fn value(&self, span: Span) -> &str {
        match (span.start as usize).checked_sub(self.text.len()) {
            Some(start) if span.end > span.start => {
                &self.unescaped[start..span.end as usize - self.text.len()]
            }
            _ => &self.text[span.range()],
        }
    }

    /// Reads a record into `spans`, and returns the line that it starts on.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<u64>> {
        let (bytes, Dialect { delimiter, terminator, hive, padded }) = (self.text.as_bytes(), self.dialect);
        // Old Windows programs end a file with Ctrl-Z.
        if matches!(bytes[self.at..], [] | [0x1a]) {
            return Ok(None);
        }
        let line = self.line;
        self.spans.clear();
        loop {
            let mut start = self.at;
            while padded && bytes.get(start) == Some(&b' ') {
                start += 1;
            }
            let quoted =
                if !hive && bytes.get(start) == Some(&b'"') { Some(self.quoted(&mut start)?) } else { None };
            let stop = bytes[start..]
                .iter()
                .position(|&byte| byte == delimiter || byte == terminator)
                .map_or(bytes.len(), |len| start + len);
            let (last, mut end) = (bytes.get(stop) != Some(&delimiter), stop);
            while end > start && (last && bytes[end - 1] == b'\r' || padded && bytes[end - 1] == b' ') {
                end -= 1;
            }
            self.spans.push(match (quoted, &bytes[start..end]) {
                (Some(span), after) if after.trim_ascii().is_empty() => span,
                (Some(span), _) => {
                    let start: String = self.value(span).chars().take(40).collect();
                    return Err(Error::data(format!(
                        "line {line}: text follows the closing quote of `{start}`; a quote inside a quoted field must be doubled"
                    )));
                }
                (None, b"") if !hive => Span::NULL,
                (None, b"\\N") if hive => Span::NULL,
                (None, _) => Span::new(start..end, Quoting::Bare),
            });
            self.at = bytes.len().min(stop + 1);
            if last {
                self.line += 1;
                return Ok(Some(line));
            }
        }
    }

    /// Reads the quoted field that opens at `*at`, and moves past it.
    fn quoted(&mut self, at: &mut usize) -> Result<Span> {
        let (bytes, start) = (self.text.as_bytes(), *at + 1);
        let (mut end, mut doubled) = (start, false);
        loop {
            let unclosed =
                || Error::data(format!("line {}: a quote opens a field and is never closed", self.line));
            end += memchr(b'"', &bytes[end..]).ok_or_else(unclosed)?;
            if bytes.get(end + 1) != Some(&b'"') {
                break;
            }
            (end, doubled) = (end + 2, true);
        }
        *at = end + 1;
        self.line += bytes[start..end].iter().filter(|&&byte| byte == self.dialect.terminator).count() as u64;
        if !doubled {
            return Ok(Span::new(start..end, Quoting::Quoted));
        }
        let moved = bytes.len() + self.unescaped.len();
        self.unescaped.push_str(&self.text[start..end].replace("\"\"", "\""));
        Ok(Span::new(moved..bytes.len() + self.unescaped.len(), Quoting::Quoted))
    }
}
