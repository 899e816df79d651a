//! Rows as a table, CSV or JSON.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use cubekv::Result;
use cubekv::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use cubekv::arrow::datatypes::Schema;
use cubekv::server::text;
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
    // A query that fails at once prints nothing.
    let batches = &mut batches.next().transpose()?.map(Ok).into_iter().chain(batches);
    match format {
        Format::Csv => text::write_csv(schema, batches, out)?,
        Format::Json => text::write_json(schema, batches, out).and_then(|()| Ok(writeln!(out)?))?,
        Format::Table => {
            let mut table = Table::new();
            table.load_preset(presets::UTF8_FULL_CONDENSED);
            table.set_header(schema.fields().iter().map(|field| printable(field.name())));
            text::each_row(batches, |row| {
                table.add_row(row.iter().map(|value| printable(value.as_deref().unwrap_or("NULL"))));
                Ok(())
            })?;
            let numbers = table
                .column_iter_mut()
                .zip(schema.fields())
                .filter(|(_, field)| field.data_type().is_numeric());
            numbers.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
            writeln!(out, "{table}")?;
        }
    }
    Ok(out.flush()?)
}
