//! Parquet files, a row group at a time.

use std::io::BufReader;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use datafusion::parquet::basic::Type;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::reader::{ChunkReader, Length};

use super::conform::canonical;
use super::file::{Input, SourceFile};
use super::reading::{BATCH_ROWS, Batches};
use crate::error::{Error, Result};

pub struct ParquetFile(ArrowReaderMetadata);

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::data(error)
    }
}

impl Length for Input {
    fn len(&self) -> u64 {
        Self::len(self)
    }
}

impl ChunkReader for Input {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.from(start)?)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes(start, len as u64)?)
    }
}

impl ParquetFile {
    pub fn open(file: &SourceFile) -> Result<Self> {
        let plain = ArrowReaderMetadata::load(&file.open()?.expect_end()?, ArrowReaderOptions::new())?;
        let stored = plain.parquet_schema().root_schema().get_fields().iter();
        let fields = plain.schema().fields().iter().zip(stored).map(|(field, stored)| {
            let physical = stored.is_primitive().then(|| stored.get_physical_type());
            Field::clone(field).with_data_type(decoded_as(field.data_type(), physical))
        });
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(Vec::from_iter(fields))));
        Ok(Self(ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?))
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.schema().clone()
    }

    /// Whether any reader would find just these columns in it, and read them as this one does.
    pub fn has_plainly(&self, columns: &Schema) -> bool {
        let own = self.0.schema().fields().iter().map(|field| (field.name(), canonical(field.data_type())));
        own.eq(columns.fields().iter().map(|field| (field.name(), field.data_type().clone())))
            && self.0.parquet_schema().columns().iter().all(|column| column.physical_type() != Type::INT96)
    }

    /// The rows in each row group.
    pub fn parts(&self) -> Vec<u64> {
        self.0.metadata().row_groups().iter().map(|group| group.num_rows() as u64).collect()
    }

    /// Reads `columns`, which are in order, from one row group.
    pub fn read(&self, file: &SourceFile, part: usize, columns: &[usize]) -> Result<Batches> {
        let projection = ProjectionMask::roots(self.0.parquet_schema(), columns.iter().copied());
        let chunks = self.0.metadata().row_group(part).columns().iter().enumerate();
        let ranges = chunks.filter(|&(leaf, _)| projection.leaf_included(leaf)).map(|(_, chunk)| {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
            start..start.saturating_add(chunk.compressed_size() as u64)
        });
        let input = file.open()?.expect(ranges)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(input, self.0.clone())
            .with_projection(projection)
            .with_row_groups(vec![part])
            .with_batch_size(BATCH_ROWS);
        Ok(Box::new(reader.build()?))
    }
}

/// The form that costs least to decode. Rows that a filter drops are never widened.
fn decoded_as(kind: &DataType, physical: Option<Type>) -> DataType {
    match (kind, physical) {
        (&DataType::Decimal128(precision @ ..=9, scale), Some(Type::INT32)) => {
            DataType::Decimal32(precision, scale)
        }
        (&DataType::Decimal128(precision @ ..=18, scale), Some(Type::INT64)) => {
            DataType::Decimal64(precision, scale)
        }
        // As nanoseconds, the year 9999 that Hive and Spark write here would wrap round.
        (DataType::Timestamp(_, zone), Some(Type::INT96)) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        (_, Some(Type::BYTE_ARRAY)) if canonical(kind) == DataType::Utf8View => DataType::Utf8View,
        _ => kind.clone(),
    }
}
