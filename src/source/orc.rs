//! ORC files, a stripe at a time.

use std::fs::File;
use std::path::Path;

use datafusion::arrow::datatypes::SchemaRef;
use orc_rust::ArrowReaderBuilder;
use orc_rust::projection::ProjectionMask;

use super::reading::{BATCH_ROWS, Batches};
use crate::error::{Error, Result};

pub struct OrcFile {
    pub schema: SchemaRef,
    /// Each stripe's offset and rows.
    stripes: Vec<(usize, u64)>,
}

fn builder(path: &Path) -> Result<ArrowReaderBuilder<File>> {
    ArrowReaderBuilder::try_new(File::open(path)?)
        .map_err(|error| Error::data(format!("it cannot be read as ORC: {error}")))
}

impl OrcFile {
    pub fn open(path: &Path) -> Result<Self> {
        let builder = builder(path)?;
        let stripes = builder.file_metadata().stripe_metadatas().iter();
        let stripes = stripes.map(|stripe| (stripe.offset() as usize, stripe.number_of_rows())).collect();
        Ok(Self { schema: builder.schema(), stripes })
    }

    /// The rows in each stripe.
    pub fn parts(&self) -> Vec<u64> {
        self.stripes.iter().map(|&(_, rows)| rows).collect()
    }

    /// Reads `columns`, which are in order, from one stripe.
    pub fn read(&self, path: &Path, part: usize, columns: &[usize]) -> Result<Batches> {
        let (builder, (offset, _)) = (builder(path)?, self.stripes[part]);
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
