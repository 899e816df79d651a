//! Predicts a cuboid's bytes from its counts.
//!
//! What the key columns take follows from how many values each prefix of the rowkey has. What the
//! measures take depends mostly on the rows in a cell, and is read off a sample's real pages.

use crate::codec::{StateColumn, dictionary, rowkey};
use crate::measure::StateKind;
use crate::store::{CuboidSize, Schema, SegmentInfo};

/// About what a column's header takes in each page, and a chunk of sketches besides its key and entries.
const HEADER_BYTES: f64 = 4.0;
const CHUNK_BYTES: f64 = 24.0;

/// One rowkey column of a cuboid, in an average segment.
pub struct KeyColumn {
    pub dimension: usize,
    pub values: f64,
    /// The distinct keys up to and including it.
    pub prefixes: f64,
}

pub struct PageModel<'a> {
    schema: &'a Schema,
    sample: &'a SegmentInfo,
    /// The logarithm of the rows in a cell, and the bytes of its measures, in order.
    curve: Vec<(f64, f64)>,
}

impl<'a> PageModel<'a> {
    /// `sample` is a segment that was built under `schema`.
    pub fn new(schema: &'a Schema, sample: &'a SegmentInfo) -> Self {
        let mut model = Self { schema, sample, curve: Vec::new() };
        for (at, size) in
            sample.cuboids.iter().enumerate().filter(|&(at, size)| size.cells >= 4 || at == schema.base())
        {
            let key = schema.key_layout(&schema.cuboids[at], &sample.dimensions).key_bytes() as f64;
            let (cells, pages) = (size.cells as f64, model.pages(size.cells as f64, size.shards));
            let bytes = (size.bytes - size.key_bytes) as f64 - pages * model.page_overhead(key);
            model.curve.push(((sample.rows as f64 / cells).ln(), bytes.max(0.0) / cells));
        }
        model.curve.sort_by(|a, b| a.0.total_cmp(&b.0));
        model
    }

    fn pages(&self, cells: f64, shards: u16) -> f64 {
        (cells / f64::from(shards) / f64::from(self.schema.cells_per_page)).ceil() * f64::from(shards)
    }

    /// What the measures take in a page however few its cells. In small pages that is all they take.
    fn page_overhead(&self, key_bytes: f64) -> f64 {
        let kinds = self.schema.states.iter().map(|state| state.kind);
        let columns = StateColumn::layout(kinds.clone()).last().map_or(0, |state| state.end());
        let chunks = kinds.filter(|kind| kind.is_sketch()).count() as f64;
        let overhead = columns as f64 * HEADER_BYTES + chunks * (key_bytes + CHUNK_BYTES);
        if rowkey::is_indexed(self.schema.cells_per_page) { overhead } else { 0.0 }
    }

    fn measure_bytes(&self, rows_per_cell: f64) -> f64 {
        let sought = rows_per_cell.ln();
        let (below, above) = self.curve.split_at(self.curve.partition_point(|&(rows, _)| rows < sought));
        let grows = self.schema.states.iter().any(|state| state.kind == StateKind::Ids);
        match (below.last(), above.first()) {
            (Some(low), Some(high)) => {
                let (low_bytes, high_bytes) = (low.1.ln_1p(), high.1.ln_1p());
                (low_bytes + (high_bytes - low_bytes) * (sought - low.0) / (high.0 - low.0)).exp_m1()
            }
            (Some(last), None) if grows => last.1 * ((sought - last.0) / 2.0).exp(),
            (nearest, other) => nearest.or(other).map_or(0.0, |&(_, bytes)| bytes),
        }
    }

    /// How many codes lie between a dimension's least and greatest, for each that is used.
    pub fn spread(&self, dimension: usize) -> f64 {
        let codes = &self.sample.dimensions[dimension];
        let span = codes.ends.map_or_else(|| codes.codes.size(), |(least, most)| (most - least + 1) as f64);
        (span / codes.values.max(1) as f64).max(1.0)
    }

    /// The size, in one segment, of a cuboid with so many rows and cells there.
    pub fn size(&self, columns: &[KeyColumn], rows: f64, cells: f64, shards: u16) -> CuboidSize {
        let (pages, mut before) = (self.pages(cells, shards), 1.0);
        let (in_page, mut key, mut packed) = (cells / pages, rowkey::PREFIX_BYTES as f64, 0.0);
        for (at, &KeyColumn { dimension, values, prefixes }) in columns.iter().enumerate() {
            let coder = self.schema.dimensions[dimension].coder();
            key += coder.map_or_else(|| dictionary::width(values as u64), |coder| coder.width()) as f64;
            let known = self.sample.dimensions[dimension].codes.size();
            let span = coder.map_or(values, |_| known.max(values));
            let (runs, under_one) = (prefixes / pages, prefixes / std::mem::replace(&mut before, prefixes));
            // A coarser grain changes with its period, wherever it stands after a finer one.
            let is_finer = |own: &&KeyColumn| {
                own.values > values && self.schema.ladder(dimension).any(|(rung, _)| rung == own.dimension)
            };
            let finer = columns[..at].iter().find(is_finer);
            let coarse = finer.map(|finer| (finer.prefixes * values / finer.values / pages).max(1.0));
            let runs = coarse.map_or(runs, |coarse| coarse.min(runs));
            let bits = match runs / under_one {
                whole if whole >= 1.0 => span.log2().ceil(),
                part => part * span.log2().ceil() + (1.0 - part) * ((span * part).log2() + 0.5).max(0.0),
            };
            let (plain, in_runs) = (in_page * bits, runs * (bits + (in_page / runs).log2() + 2.0));
            packed += HEADER_BYTES + if in_runs <= 0.75 * plain { in_runs } else { plain } / 8.0;
        }
        let indexed = rowkey::is_indexed(self.schema.cells_per_page);
        let index = if indexed { key - rowkey::PREFIX_BYTES as f64 } else { 0.0 };
        let key_bytes = pages * (key + index + if in_page > 1.0 { packed } else { 0.0 });
        let bytes = key_bytes + pages * self.page_overhead(key) + cells * self.measure_bytes(rows / cells);
        CuboidSize {
            cells: cells as u64,
            bytes: bytes as u64,
            key_bytes: key_bytes as u64,
            fullest_shard: 0,
            shards,
        }
    }
}
