//! Rows as a table, CSV or JSON.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use cubekv::Result;
use cubekv::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use cubekv::arrow::buffer::NullBuffer;
use cubekv::arrow::datatypes::{DataType, Schema};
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

pub fn print_error(error: &cubekv::Error) {
    eprintln!("error: {}", error.to_string().lines().map(printable).collect::<Vec<_>>().join("\n"));
}

pub fn print_json(document: &impl Serialize) -> Result<()> {
    let mut out = stdout();
    serde_json::to_writer(&mut out, document).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

pub fn print_rows(rows: &RecordBatch, format: Format) -> Result<()> {
    write_rows(rows.schema_ref(), &mut [Ok(rows.clone())].into_iter(), format, &mut stdout())
}

/// CSV and JSON are written as the batches come. A table needs them all, to size its columns.
pub fn write_rows(
    schema: &Schema,
    batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
    format: Format,
    out: &mut dyn Write,
) -> Result<()> {
    let options = FormatOptions::new().with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.f%:z"));
    let (first, names) =
        (batches.next().transpose()?, schema.fields().iter().map(|field| field.name().as_str()));
    let (mut table, mut written) = (Table::new(), 0);
    match format {
        Format::Table => _ = table.load_preset(presets::UTF8_FULL_CONDENSED).set_header(names.map(printable)),
        Format::Csv => csv_header(names, out)?,
        Format::Json => out.write_all(b"[")?,
    }
    for rows in first.map(Ok).into_iter().chain(batches) {
        let (rows, mut columns) = (rows?, Vec::new());
        for (field, array) in schema.fields().iter().zip(rows.columns()) {
            let (formatter, nulls) = (ArrayFormatter::try_new(array, &options)?, array.logical_nulls());
            columns.push(Column {
                key: format!("{}:", serde_json::Value::from(field.name().as_str())),
                kind: field.data_type(),
                nulls,
                formatter,
                text: String::new(),
            });
        }
        for row in 0..rows.num_rows() {
            match format {
                Format::Table => {
                    _ = table.add_row(
                        columns
                            .iter_mut()
                            .map(|column| Ok(printable(column.text(row)?.unwrap_or("NULL"))))
                            .collect::<Result<Vec<_>>>()?,
                    )
                }
                Format::Csv => csv(&mut columns, row, out)?,
                Format::Json => json(&mut columns, row, written == 0, out)?,
            }
            written += 1;
        }
    }
    match format {
        Format::Table => {
            let numbers = table
                .column_iter_mut()
                .zip(schema.fields())
                .filter(|(_, field)| field.data_type().is_numeric());
            numbers.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
            writeln!(out, "{table}")?;
        }
        Format::Csv => {}
        Format::Json => out.write_all(b"]\n")?,
    }
    Ok(out.flush()?)
}

struct Column<'a> {
    /// Its name as a JSON key.
    key: String,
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

fn csv_header<'a>(names: impl Iterator<Item = &'a str>, out: &mut dyn Write) -> io::Result<()> {
    for (at, name) in names.enumerate() {
        out.write_all(&b","[..at.min(1)])?;
        csv_text(name, out)?;
    }
    out.write_all(b"\n")
}

/// NULL is an empty field and the empty string is `""`, as a table's source files have them.
fn csv(columns: &mut [Column<'_>], row: usize, out: &mut dyn Write) -> Result<()> {
    for (at, column) in columns.iter_mut().enumerate() {
        out.write_all(&b","[..at.min(1)])?;
        let is_text = !column.kind.is_numeric();
        match column.text(row)? {
            Some(text) if is_text => csv_text(text, out)?,
            text => out.write_all(text.unwrap_or_default().as_bytes())?,
        }
    }
    Ok(out.write_all(b"\n")?)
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

fn json(columns: &mut [Column<'_>], row: usize, first: bool, out: &mut dyn Write) -> Result<()> {
    out.write_all(if first { b"{" } else { b",\n{" })?;
    for (at, column) in columns.iter_mut().enumerate() {
        out.write_all(&b","[..at.min(1)])?;
        out.write_all(column.key.as_bytes())?;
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
    Ok(out.write_all(b"}")?)
}
