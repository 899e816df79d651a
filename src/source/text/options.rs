//! A table's options for text files, checked.

use encoding_rs::Encoding;

use crate::error::{Error, Place, Result};
use crate::model::{ColumnType, Table, name};

#[derive(Clone)]
pub struct TextOptions {
    pub delimiter: Option<u8>,
    pub decimal: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    pub nulls: Vec<String>,
    pub date_format: Option<String>,
    pub total_row: Option<bool>,
    /// The names of the columns of files without a header.
    pub columns: Vec<String>,
    pub declared: Vec<(String, ColumnType)>,
    /// Folded names that a header is likely to hold.
    pub expected: Vec<String>,
}

impl TextOptions {
    pub fn new(table: &Table, expected: &[String]) -> Result<Self> {
        let delimiter = table.delimiter.as_deref().map(|delimiter| match delimiter.as_bytes() {
            b"\\t" | b"tab" => Ok(b'\t'),
            b"\\001" | b"\\x01" | b"\\u0001" => Ok(1),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
            _ => Err(Error::invalid(format!(
                "delimiter: `{delimiter}` must be one ASCII character, and no quote or line break"
            ))),
        });
        let decimal = table.decimal.map(|mark| match mark {
            '.' | ',' => Ok(mark as u8),
            _ => Err(Error::invalid(format!("decimal: `{mark}` must be `.` or `,`"))),
        });
        let encoding = table.encoding.as_deref().map(|label| {
            let known = ["utf-8", "utf-16", "latin1", "windows-1252", "gbk", "shift_jis"];
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| name::unknown("encoding", label, known))
        });
        let (mut columns, mut declared) = (Vec::new(), Vec::new());
        for column in table.columns.iter().map(|column| column.trim()) {
            let (name, kind) = column.split_once(' ').unwrap_or((column, ""));
            if !kind.is_empty() {
                declared.push((name.to_owned(), kind.parse().within(|| format!("columns: `{name}`"))?));
            }
            columns.push(name.to_owned());
        }
        for (name, kind) in &table.types {
            declared.push((name.clone(), kind.parse().within(|| format!("types: `{name}`"))?));
        }
        Ok(Self {
            delimiter: delimiter.transpose()?,
            decimal: decimal.transpose()?,
            encoding: encoding.transpose()?.filter(|&encoding| encoding != encoding_rs::UTF_8),
            nulls: table.nulls.clone(),
            date_format: table.date_format.clone(),
            total_row: table.total_row,
            columns,
            declared,
            expected: expected.iter().map(|name| name::fold(name)).collect(),
        })
    }

    #[inline]
    pub fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text || null == text.trim_ascii())
    }
}
