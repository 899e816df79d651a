//! A statement's rows, and the account of what was read for them.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use parking_lot::Mutex;
use serde::Serialize;
use smallvec::SmallVec;

use super::guard::Allowance;
use crate::error::{Error, Result};
use crate::lookup::{Answer, Filter, ReadStats, Reader};
use crate::model::CuboidId;

/// What a query read, and why it did not read less.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The cells read from all cubes.
    pub cells_read: u64,
    /// All the cells of the pages that were searched for them.
    pub cells_scanned: u64,
    /// The bytes of those pages.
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
    /// The segments searched.
    pub segments: u32,
    /// The most shards searched in one of them.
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
    pub allowance: Allowance,
    /// Whether the rows are left for the fallback to give.
    pub deferred: bool,
    reads: Vec<Noted>,
}

/// A read, with the dimensions that it was by.
type Noted = (Arc<Reader>, Filter<'static>, SmallVec<[usize; 8]>, ReadStats);

pub(super) type SharedLedger = Arc<Mutex<Ledger>>;

impl Ledger {
    pub fn new(allowance: Allowance) -> Self {
        Self { allowance, ..Self::default() }
    }

    pub fn record(&mut self, reader: &Arc<Reader>, filter: &Filter<'static>, answer: &Answer<'_>) {
        self.reads.extend(
            answer.reads.iter().map(|&stats| (reader.clone(), filter.clone(), answer.by.into(), stats)),
        );
    }

    pub fn notice(&mut self, notice: String) {
        if !self.report.notices.contains(&notice) {
            self.report.notices.push(notice);
        }
    }

    pub fn pass_over(&mut self, cube: &str, why: &Error) {
        let entry = (cube.to_owned(), why.to_string());
        if !self.report.passed_over.contains(&entry) {
            self.report.passed_over.push(entry);
        }
    }

    fn report(&self) -> Report {
        let read = |(reader, filter, by, stats): &Noted| {
            let (schema, ReadStats { cuboid, segments, shards, cells, bytes, .. }) =
                (reader.schema(), *stats);
            let columns = schema.cuboid(cuboid).map_or(&[][..], |at| &schema.cuboids[at].columns);
            let names = columns.iter().map(|&at| schema.dimensions[at].name.clone());
            let key = names.zip(filter.describe(reader, by, columns)).collect();
            CubeRead { cube: reader.catalog().name.clone(), cuboid, key, segments, shards, cells, bytes }
        };
        let reads: Vec<CubeRead> = self.reads.iter().map(read).collect();
        let (cells_read, bytes_read) =
            (reads.iter().map(|read| read.cells).sum(), reads.iter().map(|read| read.bytes).sum());
        let cells_scanned = self.reads.iter().map(|(.., stats)| stats.scanned).sum();
        Report { cells_read, cells_scanned, bytes_read, reads, ..self.report.clone() }
    }
}

/// A query's rows, as an iterator of Arrow batches. Rows from source files are read as they are asked for.
pub struct Rows {
    pub(super) schema: SchemaRef,
    pub(super) batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    pub(super) ledger: SharedLedger,
}

impl Rows {
    pub(crate) fn of(
        first: RecordBatch,
        rest: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self {
            schema: first.schema(),
            batches: Box::new([Ok(first)].into_iter().chain(rest)),
            ledger: SharedLedger::default(),
        }
    }

    /// The columns.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What has been read so far. Its notices are complete from the start.
    pub fn report(&self) -> Report {
        self.ledger.lock().report()
    }

    pub(crate) fn notices(&self) -> Vec<String> {
        self.ledger.lock().report.notices.clone()
    }

    /// Writes the remaining rows as Parquet.
    pub fn write_parquet(self, file: impl std::io::Write + Send) -> Result<()> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = ArrowWriter::try_new(file, self.schema(), Some(properties))?;
        for rows in self {
            writer.write(&rows?)?;
        }
        Ok(writer.close().map(drop)?)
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
