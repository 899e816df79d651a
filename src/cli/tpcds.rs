//! Writes the TPC-DS tables of the demo as Parquet, with just the columns that it uses.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use cubekv::arrow::csv::ReaderBuilder;
use cubekv::arrow::datatypes::{DataType, Field, Schema};
use cubekv::{Error, ErrorKind, Result};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use indicatif::{ParallelProgressIterator, ProgressBar};
use rayon::prelude::*;
use tpcdsgen::config::{SessionBuilder, Table};
use tpcdsgen::{csv, csv::CsvRow, row};

/// The tickets, of about a dozen sales each, or the lookup rows, in one file.
const SOURCE_ROWS_PER_FILE: u64 = 20_000;
const TABLES: [Table; 5] =
    [Table::StoreSales, Table::DateDim, Table::Store, Table::CustomerDemographics, Table::Item];

fn type_of(column: &str) -> Option<DataType> {
    Some(match column {
        "ss_sold_date_sk" | "ss_store_sk" | "ss_cdemo_sk" | "ss_item_sk" | "ss_quantity" => DataType::Int32,
        "d_date_sk" | "s_store_sk" | "cd_demo_sk" | "i_item_sk" | "d_year" | "d_qoy" | "d_moy" => {
            DataType::Int32
        }
        "s_store_id" | "cd_gender" | "cd_marital_status" | "cd_education_status" | "i_category" => {
            DataType::Utf8
        }
        "ss_ext_sales_price" | "ss_net_profit" => DataType::Decimal128(7, 2),
        "d_date" => DataType::Date32,
        _ => return None,
    })
}

/// Each table becomes a folder of files.
pub fn generate(folder: &Path, scale: f64, bar: ProgressBar) -> Result<()> {
    let session = SessionBuilder::new().with_scale_factor(scale).build();
    let session = session.map_err(|error| Error::new(ErrorKind::Invalid, format!("--scale: {error}")))?;
    let mut parts = Vec::new();
    for table in TABLES {
        fs::create_dir(folder.join(table.get_name()))?;
        let rows = session.get_scaling().get_row_count(table);
        let each = if table == Table::StoreSales { SOURCE_ROWS_PER_FILE } else { 16 * SOURCE_ROWS_PER_FILE };
        parts.extend(
            (1..=rows).step_by(each as usize).map(|first| (table, first, rows.min(first + each - 1))),
        );
    }
    bar.set_length(parts.len() as u64);
    parts.into_par_iter().with_max_len(1).progress_with(bar).try_for_each(|(table, first, last)| {
        let mut text = Vec::new();
        macro_rules! rows {
            ($generator:ident, $line:ident) => {{
                let mut rows = row::$generator::new(session.clone(), last);
                rows.skip_rows_until_starting_row_number(first);
                rows.try_for_each(|row| writeln!(text, "{}", csv::$line::new(&row)))?;
                csv::$line::header()
            }};
        }
        let header = match table {
            Table::StoreSales => rows!(StoreSalesRowGenerator, StoreSalesCsv),
            Table::DateDim => rows!(DateDimRowGenerator, DateDimCsv),
            Table::Store => rows!(StoreRowGenerator, StoreCsv),
            Table::Item => rows!(ItemRowGenerator, ItemCsv),
            _ => rows!(CustomerDemographicsRowGenerator, CustomerDemographicsCsv),
        };
        write_parquet(&folder.join(table.get_name()).join(format!("{first:012}.parquet")), header, &text)
    })
}

fn write_parquet(path: &Path, header: &str, csv: &[u8]) -> Result<()> {
    let fields =
        header.split(',').map(|name| Field::new(name, type_of(name).unwrap_or(DataType::Utf8), true));
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let used: Vec<usize> =
        (0..schema.fields().len()).filter(|&at| type_of(schema.field(at).name()).is_some()).collect();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer =
        ArrowWriter::try_new(File::create(path)?, Arc::new(schema.project(&used)?), Some(properties))?;
    let batches = ReaderBuilder::new(schema).with_projection(used).build_buffered(io::Cursor::new(csv))?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    Ok(writer.close().map(drop)?)
}
