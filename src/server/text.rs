//! Rows as CSV and JSON, the same in a response as on the command line.

use std::io::{self, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::error::Result;

type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

/// Gives `each` every row's values as text, with `None` for NULL.
pub fn each_row(batches: Batches<'_>, each: impl FnMut(&[Option<String>]) -> Result<()>) -> Result<()> {
    each_row_as(
        &FormatOptions::new().with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.f%:z")),
        batches,
        each,
    )
}

pub(super) fn each_row_as(
    options: &FormatOptions<'_>,
    batches: Batches<'_>,
    mut each: impl FnMut(&[Option<String>]) -> Result<()>,
) -> Result<()> {
    for rows in batches {
        let (rows, mut columns) = (rows?, Vec::new());
        for array in rows.columns() {
            columns.push((ArrayFormatter::try_new(array, options)?, array.logical_nulls()));
        }
        let mut texts: Vec<Option<String>> = vec![None; columns.len()];
        for row in 0..rows.num_rows() {
            for ((formatter, nulls), text) in columns.iter().zip(&mut texts) {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    *text = None;
                    continue;
                }
                let text = text.get_or_insert_default();
                text.clear();
                formatter.value(row).write(text)?;
            }
            each(&texts)?;
        }
    }
    Ok(())
}

/// A header and the rows. NULL is an empty field and the empty string is `""`, as in source files.
pub fn write_csv(schema: &Schema, batches: Batches<'_>, out: &mut dyn Write) -> Result<()> {
    for (at, field) in schema.fields().iter().enumerate() {
        out.write_all(&b","[..at.min(1)])?;
        csv_text(field.name(), out)?;
    }
    out.write_all(b"\n")?;
    each_row(batches, |row| {
        for (at, (text, field)) in row.iter().zip(schema.fields()).enumerate() {
            out.write_all(&b","[..at.min(1)])?;
            match text.as_deref() {
                Some(text) if !field.data_type().is_numeric() => csv_text(text, out)?,
                text => out.write_all(text.unwrap_or_default().as_bytes())?,
            }
        }
        Ok(out.write_all(b"\n")?)
    })
}

/// An apostrophe keeps a spreadsheet from running text as a formula.
fn csv_text(text: &str, out: &mut dyn Write) -> io::Result<()> {
    let formula =
        text.len() > 1 && text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
    if formula || text.is_empty() || text.contains([',', ';', '\t', '"', '\n', '\r']) {
        return write!(out, "\"{}{}\"", if formula { "'" } else { "" }, text.replace('"', "\"\""));
    }
    out.write_all(text.as_bytes())
}

/// An array of objects, with keys in column order and numbers with all their digits.
pub fn write_json(schema: &Schema, batches: Batches<'_>, out: &mut dyn Write) -> Result<()> {
    let keys = schema.fields().iter().map(|field| format!("{}:", serde_json::Value::from(&**field.name())));
    let (keys, mut opening) = (Vec::from_iter(keys), &b"{"[..]);
    out.write_all(b"[")?;
    each_row(batches, |row| {
        out.write_all(std::mem::replace(&mut opening, b",\n{"))?;
        for (at, (text, field)) in row.iter().zip(schema.fields()).enumerate() {
            out.write_all(&b","[..at.min(1)])?;
            out.write_all(keys[at].as_bytes())?;
            let (boolean, number) = (*field.data_type() == DataType::Boolean, field.data_type().is_numeric());
            match text {
                None => out.write_all(b"null")?,
                // JSON has no number for NaN or infinity.
                Some(text) if boolean || number && text.ends_with(|last: char| last.is_ascii_digit()) => {
                    out.write_all(text.as_bytes())?
                }
                Some(text) => serde_json::to_writer(&mut *out, text).map_err(io::Error::from)?,
            }
        }
        Ok(out.write_all(b"}")?)
    })?;
    Ok(out.write_all(b"]")?)
}
