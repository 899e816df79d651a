//! Rows as a table, CSV or JSON.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use cubekv::Result;
use cubekv::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use cubekv::arrow::buffer::NullBuffer;
use cubekv::arrow::datatypes::DataType;
use cubekv::arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

pub fn stdout() -> impl Write {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

pub fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

pub fn counts(values: impl IntoIterator<Item = u64>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(values))
}

pub fn rows_of<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Text that a terminal shows and does not obey.
pub fn printable(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut shown, character| {
        if character.is_control() {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
        shown
    })
}

pub fn print_json(document: &impl Serialize) -> Result<()> {
    let mut out = stdout();
    serde_json::to_writer(&mut out, document).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

pub fn print_rows(rows: &RecordBatch, format: Format) -> Result<()> {
    let options = FormatOptions::new().with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.f%:z"));
    let mut columns = Vec::new();
    for (field, array) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let formatter = ArrayFormatter::try_new(array, &options)?;
        columns.push(Column {
            name: field.name(),
            kind: field.data_type(),
            nulls: array.logical_nulls(),
            formatter,
            text: String::new(),
        });
    }
    let mut out = stdout();
    match format {
        Format::Table => table(&mut columns, rows.num_rows(), &mut out)?,
        Format::Csv => csv(&mut columns, rows.num_rows(), &mut out)?,
        Format::Json => json(&mut columns, rows.num_rows(), &mut out)?,
    }
    Ok(out.flush()?)
}

struct Column<'a> {
    name: &'a str,
    kind: &'a DataType,
    nulls: Option<NullBuffer>,
    formatter: ArrayFormatter<'a>,
    text: String,
}

impl Column<'_> {
    /// A row's value as text, or `None` if it is NULL.
    fn text(&mut self, row: usize) -> Result<Option<&str>> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        self.text.clear();
        self.formatter.value(row).write(&mut self.text)?;
        Ok(Some(&self.text))
    }
}

fn table(columns: &mut [Column<'_>], rows: usize, out: &mut impl Write) -> Result<()> {
    let mut table = Table::new();
    table
        .load_preset(presets::UTF8_FULL_CONDENSED)
        .set_header(columns.iter().map(|column| printable(column.name)));
    for row in 0..rows {
        let cells = columns.iter_mut().map(|column| Ok(printable(column.text(row)?.unwrap_or("NULL"))));
        table.add_row(cells.collect::<Result<Vec<_>>>()?);
    }
    for (shown, _) in table.column_iter_mut().zip(&*columns).filter(|(_, column)| column.kind.is_numeric()) {
        shown.set_cell_alignment(CellAlignment::Right);
    }
    Ok(writeln!(out, "{table}")?)
}

/// NULL is an empty field and the empty string is `""`, as a table's source files have them.
fn csv(columns: &mut [Column<'_>], rows: usize, out: &mut impl Write) -> Result<()> {
    let last = columns.len().saturating_sub(1);
    for row in [None].into_iter().chain((0..rows).map(Some)) {
        for (at, column) in columns.iter_mut().enumerate() {
            let is_text = row.is_none() || !column.kind.is_primitive();
            match row.map_or(Ok(Some(column.name)), |row| column.text(row))? {
                Some(text) if is_text => csv_text(text, out)?,
                text => out.write_all(text.unwrap_or_default().as_bytes())?,
            }
            out.write_all(if at == last { b"\n" } else { b"," })?;
        }
    }
    Ok(())
}

/// An apostrophe keeps a spreadsheet from running text as a formula.
fn csv_text(text: &str, out: &mut impl Write) -> io::Result<()> {
    let formula =
        text.len() > 1 && text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
    if formula || text.is_empty() || text.contains([',', ';', '\t', '"', '\n', '\r']) {
        return write!(out, "\"{}{}\"", if formula { "'" } else { "" }, text.replace('"', "\"\""));
    }
    out.write_all(text.as_bytes())
}

fn json(columns: &mut [Column<'_>], rows: usize, out: &mut impl Write) -> Result<()> {
    let keys: Vec<String> =
        columns.iter().map(|column| format!("{}:", serde_json::Value::from(column.name))).collect();
    out.write_all(b"[")?;
    for row in 0..rows {
        out.write_all(if row == 0 { b"{" } else { b",\n{" })?;
        for (at, (column, key)) in columns.iter_mut().zip(&keys).enumerate() {
            write!(out, "{}{key}", if at == 0 { "" } else { "," })?;
            let (boolean, number) = (*column.kind == DataType::Boolean, column.kind.is_numeric());
            match column.text(row)? {
                None => out.write_all(b"null")?,
                // JSON has no number for NaN or infinity.
                Some(text) if boolean || number && text.ends_with(|last: char| last.is_ascii_digit()) => {
                    out.write_all(text.as_bytes())?
                }
                Some(text) => serde_json::to_writer(&mut *out, text).map_err(io::Error::from)?,
            }
        }
        out.write_all(b"}")?;
    }
    Ok(out.write_all(b"]\n")?)
}
