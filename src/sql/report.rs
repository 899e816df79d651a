//! A statement's rows, and the account of what was read for them.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use serde::Serialize;

use crate::error::Result;
use crate::lookup::{Filter, ReadStats, Reader};
use crate::model::CuboidId;

/// What a query read, and why it did not read less.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The cells read from all cubes.
    pub cells_read: u64,
    /// The bytes of the pages that held them.
    pub bytes_read: u64,
    /// The bytes read from source files.
    pub source_bytes_read: u64,
    /// Each read of a cuboid.
    pub reads: Vec<CubeRead>,
    /// Each cube that could not answer an aggregate, and why.
    pub passed_over: Vec<(String, String)>,
    /// What the user should be told: that fact files were read, or could not be found.
    pub notices: Vec<String>,
}

/// One read of a cuboid.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CubeRead {
    /// The cube's name.
    pub cube: String,
    /// The cuboid's id.
    pub cuboid: CuboidId,
    /// Its dimensions in rowkey order, each with the ranges of values that were sought, if not all.
    pub key: Vec<(String, Option<String>)>,
    /// The shards searched.
    pub shards: u16,
    /// The cells read.
    pub cells: u64,
    /// The bytes of the pages that held them.
    pub bytes: u64,
}

/// A report in the making. Its key ranges are put into words only if it is asked for.
#[derive(Default)]
pub(super) struct Ledger {
    pub report: Report,
    pub reads: Vec<(Arc<Reader>, Filter, ReadStats)>,
}

pub(super) type SharedLedger = Arc<Mutex<Ledger>>;

impl Ledger {
    fn report(&self) -> Report {
        let read = |(reader, filter, stats): &(Arc<Reader>, Filter, ReadStats)| {
            let (schema, ReadStats { cuboid, shards, cells, bytes, .. }) = (reader.schema(), *stats);
            let columns = schema.cuboid(cuboid).into_iter().flat_map(|at| &schema.cuboids[at].columns);
            let key = columns
                .map(|&at| (schema.dimensions[at].name.clone(), filter.describe(reader, at)))
                .collect();
            CubeRead { cube: reader.catalog().name.clone(), cuboid, key, shards, cells, bytes }
        };
        let reads: Vec<CubeRead> = self.reads.iter().map(read).collect();
        let (cells_read, bytes_read) =
            (reads.iter().map(|read| read.cells).sum(), reads.iter().map(|read| read.bytes).sum());
        Report { cells_read, bytes_read, reads, ..self.report.clone() }
    }
}

/// A query's rows, as an iterator of Arrow batches. Rows from source files are read as they are asked for.
pub struct Rows {
    pub(super) schema: SchemaRef,
    pub(super) batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    pub(super) ledger: SharedLedger,
}

impl Rows {
    /// The columns.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What has been read so far. Its notices are complete from the start.
    pub fn report(&self) -> Report {
        self.ledger.lock().report()
    }

    /// The remaining rows as one batch.
    pub fn to_batch(&mut self) -> Result<RecordBatch> {
        Ok(concat_batches(&self.schema.clone(), &self.collect::<Result<Vec<_>>>()?)?)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next()
    }
}
