//! ORC files, a stripe at a time.

use std::io::{self, BufReader};

use bytes::Bytes;
use datafusion::arrow::datatypes::SchemaRef;
use orc_rust::ArrowReaderBuilder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;

use super::file::{Input, SourceFile};
use super::reading::{BATCH_ROWS, Batches};
use crate::error::{Error, Result};

pub struct OrcFile {
    pub schema: SchemaRef,
    /// Each stripe's offset and rows.
    stripes: Vec<(usize, u64)>,
}

impl ChunkReader for Input {
    type T = BufReader<Self>;

    fn len(&self) -> u64 {
        Self::len(self)
    }

    fn get_read(&self, start: u64) -> io::Result<Self::T> {
        self.from(start)
    }

    fn get_bytes(&self, start: u64, len: u64) -> io::Result<Bytes> {
        self.bytes(start, len)
    }
}

fn builder(file: &SourceFile) -> Result<ArrowReaderBuilder<Input>> {
    ArrowReaderBuilder::try_new(file.open()?.expect_end()?)
        .map_err(|error| Error::data(format!("it cannot be read as ORC: {error}")))
}

impl OrcFile {
    pub fn open(file: &SourceFile) -> Result<Self> {
        let builder = builder(file)?;
        let stripes = builder.file_metadata().stripe_metadatas().iter();
        let stripes = stripes.map(|stripe| (stripe.offset() as usize, stripe.number_of_rows())).collect();
        Ok(Self { schema: builder.schema(), stripes })
    }

    /// The rows in each stripe.
    pub fn parts(&self) -> Vec<u64> {
        self.stripes.iter().map(|&(_, rows)| rows).collect()
    }

    /// Reads `columns`, which are in order, from one stripe.
    pub fn read(&self, file: &SourceFile, part: usize, columns: &[usize]) -> Result<Batches> {
        let (builder, (offset, _)) = (builder(file)?, self.stripes[part]);
        let names: Vec<&str> =
            columns.iter().map(|&column| self.schema.field(column).name().as_str()).collect();
        let projection = ProjectionMask::named_roots(builder.file_metadata().root_data_type(), &names);
        let reader = builder
            .with_projection(projection)
            .with_file_byte_range(offset..offset + 1)
            .with_batch_size(BATCH_ROWS);
        Ok(Box::new(reader.build()))
    }
}
