//! Turns dictionaries and cuboids into a segment's keys and values.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::assembly::Site;
use crate::cells::Cells;
use crate::codec::{Code, KeyLayout, PageWriter, Shard, dictionary, rowkey};
use crate::error::{Error, Result};
use crate::measure::Lane;
use crate::model::{Datum, Values};
use crate::store::{CuboidLayout, CuboidSize, DimensionCodes, Entries};

/// The cells that one thread encodes at a time.
const CELLS_PER_TASK: usize = 1 << 17;

/// One dimension's dictionary, as its values come in order.
pub struct DictionaryBlocks {
    dimension: usize,
    writer: dictionary::Writer,
    ends: Option<(i128, i128)>,
    bytes: usize,
    pub entries: Entries,
}

impl DictionaryBlocks {
    pub fn new(dimension: usize) -> Self {
        Self {
            dimension,
            writer: dictionary::Writer::default(),
            ends: None,
            bytes: 0,
            entries: Entries::default(),
        }
    }

    fn add(&mut self, (number, block): (u32, Vec<u8>)) {
        let key = rowkey::dictionary_key(self.dimension, number);
        self.bytes += key.len() + block.len();
        self.entries.push(&key, |value| value.extend(block));
    }

    /// Gives the value's code.
    #[inline]
    pub fn push(&mut self, datum: Datum<'_>) -> Result<u32> {
        self.ends = datum.number().map(|number| (self.ends.map_or(number, |(least, _)| least), number));
        self.writer.push(datum).into_iter().for_each(|block| self.add(block));
        u32::try_from(self.writer.len)
            .map_err(|_| Error::data(format!("a dictionary holds at most {} values", u32::MAX)))
    }

    pub fn finish(&mut self, has_null: bool) -> DimensionCodes {
        self.writer.finish().for_each(|block| self.add(block));
        let hull = (self.writer.len > 0).then(|| (Code::of(1), Code::of(self.writer.len as u32)));
        let codes = DimensionCodes::new(self.writer.len, Code::of(0), has_null, hull);
        DimensionCodes { ends: self.ends, dictionary_bytes: self.bytes as u64, ..codes }
    }
}

/// Adds the record of the lookup keys that were sought, whose key follows those of the page indexes.
pub fn push_probed(run: &mut Vec<Entries>, probed: &[u8]) {
    if !probed.is_empty() {
        let mut entries = Entries::default();
        entries.push(rowkey::PROBED_KEY, |value| value.extend(probed));
        run.push(entries);
    }
}

/// Cuts one shard's sorted cells into pages.
pub struct Pager<'a> {
    pub layout: &'a KeyLayout,
    pub shard: Shard,
    pub page_cells: usize,
}

impl Pager<'_> {
    /// The pages and the chunks of their sketches, with their size. Each column is of limbs, or of ranks
    /// and their limbs.
    pub fn pages(
        &self,
        columns: &[(Option<&[u32]>, &[u32])],
        lanes: &[Arc<Lane>],
        run: Range<usize>,
    ) -> ([Entries; 2], CuboidSize) {
        let mut key_bytes = 0;
        let ([mut pages, mut sketches], mut writer, mut buffer) =
            (<[Entries; 2]>::default(), PageWriter::default(), Vec::new());
        for start in run.clone().step_by(self.page_cells) {
            let rows = start..run.end.min(start + self.page_cells);
            for &(table, ranks) in columns {
                let Some(table) = table else {
                    writer.limbs(&ranks[rows.clone()]);
                    continue;
                };
                buffer.clear();
                buffer.extend(ranks[rows.clone()].iter().map(|&rank| table[rank as usize]));
                writer.limbs(&buffer);
            }
            let key = self
                .layout
                .key(self.shard, columns.iter().map(|&(table, ranks)| limb(table, ranks[rows.end - 1])));
            key_bytes += (key.len() + writer.bytes()) as u64;
            for (state, lane) in lanes.iter().enumerate() {
                writer.states(lane, rows.clone(), |row, chunk| {
                    sketches.push(&rowkey::sketch_key(&key, state, row), |value| value.extend(chunk));
                });
            }
            pages.push(&key, |page| writer.finish(rows.len(), page));
            if start == run.start {
                pages.reserve(pages.bytes() * (run.len() / self.page_cells) * 9 / 8);
            }
        }
        let (cells, bytes) = (run.len() as u64, (pages.bytes() + sketches.bytes()) as u64);
        ([pages, sketches], CuboidSize { cells, bytes, key_bytes, ..CuboidSize::default() })
    }

    /// Adds some pages to their shard's index.
    pub fn index(pages: &Entries, index: &mut Vec<u8>) {
        pages.iter().for_each(|(key, _)| index.extend(KeyLayout::columns(key)));
    }

    /// Gives the size that it adds.
    pub fn push_index(&self, index: &[u8], indexes: &mut Entries) -> CuboidSize {
        let before = indexes.bytes();
        if rowkey::is_indexed(self.page_cells as u32) && self.layout.limbs() > 0 {
            indexes.push(&self.layout.index_key(self.shard), |value| value.extend(index));
        }
        let bytes = (indexes.bytes() - before) as u64;
        CuboidSize { bytes, key_bytes: bytes, ..CuboidSize::default() }
    }
}

pub struct Encoder<'a> {
    site: Site<'a>,
    pub codes: Vec<DimensionCodes>,
    /// Per dimension and limb, the limb of each rank. With a dictionary, the rank is the code.
    limbs: Vec<Vec<Option<Vec<u32>>>>,
    /// The shard of each rank of the ShardBy dimension.
    shards: Vec<Shard>,
}

/// One cuboid, ready to write.
#[derive(Default)]
pub struct Encoded {
    /// Its pages and its sketches, each in key order.
    pub runs: [Vec<Entries>; 2],
    pub indexes: Entries,
    pub size: CuboidSize,
}

impl<'a> Encoder<'a> {
    /// Also returns the dictionaries' blocks. `base` has a key column for each dimension.
    pub fn new(site: Site<'a>, dictionaries: &[Arc<Values>], base: &Cells) -> Result<(Self, Vec<Entries>)> {
        let (mut encoder, mut entries) =
            (Self { site, codes: Vec::new(), limbs: Vec::new(), shards: Vec::new() }, Vec::new());
        for (at, (dimension, values)) in site.schema.dimensions.iter().zip(dictionaries).enumerate() {
            let has_null = base.keys[at].contains(&0);
            let Some(coder) = dimension.coder() else {
                let mut blocks = DictionaryBlocks::new(at);
                values.iter().try_for_each(|datum| blocks.push(datum).map(drop))?;
                encoder.codes.push(blocks.finish(has_null));
                encoder.limbs.push(vec![None]);
                entries.push(blocks.entries);
                continue;
            };
            let mut limbs = vec![vec![0]; coder.null().0.len()];
            for datum in values.iter() {
                limbs
                    .iter_mut()
                    .zip(dimension.code(coder, datum)?.0)
                    .for_each(|(limbs, limb)| limbs.push(limb));
            }
            let code = |rank: usize| Code(limbs.iter().map(|table| table[rank]).collect());
            let hull = (values.len() > 0).then(|| (code(1), code(values.len())));
            encoder.codes.push(DimensionCodes::new(values.len() as u64, coder.null(), has_null, hull));
            encoder.limbs.push(limbs.into_iter().map(Some).collect());
        }
        if let Some(dimension) = site.schema.shard_by {
            let values = [None].into_iter().chain(dictionaries[dimension].iter().map(Some));
            encoder.shards = values.map(|value| Shard::of(value, site.schema.shards)).collect();
        }
        Ok((encoder, entries))
    }

    /// `cells` are sorted, and have the cuboid's columns.
    pub fn cuboid(&self, cuboid: &CuboidLayout, cells: &Cells) -> Encoded {
        let (schema, shards) = (self.site.schema, self.site.shards(cuboid.id, cells.len as u64));
        let (layout, page_cells) = (schema.key_layout(cuboid, &self.codes), schema.cells_per_page as usize);
        let mut encoded = Encoded::default();
        let task_cells = CELLS_PER_TASK.next_multiple_of(page_cells);
        for (shard, rows) in (0..).map(Shard).zip(self.rows_by_shard(cuboid, cells, shards)) {
            let (pager, len) =
                (Pager { layout: &layout, shard, page_cells }, rows.as_ref().map_or(cells.len, Vec::len));
            let pages = |cells: &Cells, run: Range<usize>| {
                let columns = cuboid.columns.iter().zip(&cells.keys).flat_map(|(&dimension, ranks)| {
                    self.limbs[dimension].iter().map(move |table| (table.as_deref(), &ranks[..]))
                });
                pager.pages(&Vec::from_iter(columns), &cells.lanes, run)
            };
            let task = |start: usize| match (&rows, start..len.min(start + task_cells)) {
                (None, run) => pages(cells, run),
                (Some(rows), run) => pages(&cells.clone().take(&rows[run.clone()]), 0..run.len()),
            };
            let (mut index, mut size) = (Vec::new(), CuboidSize::default());
            for (written, more) in (0..len).into_par_iter().step_by(task_cells).map(task).collect::<Vec<_>>()
            {
                size.add_pages(more);
                Pager::index(&written[0], &mut index);
                encoded.runs.iter_mut().zip(written).for_each(|(run, entries)| run.push(entries));
            }
            size.add_pages(pager.push_index(&index, &mut encoded.indexes));
            encoded.size.add_shard(size);
        }
        encoded
    }

    /// Each shard's rows, in order. `None` is all of them.
    fn rows_by_shard(&self, cuboid: &CuboidLayout, cells: &Cells, shards: u16) -> Vec<Option<Vec<u32>>> {
        let column =
            cuboid.columns.iter().position(|&dimension| Some(dimension) == self.site.schema.shard_by);
        let Some(column) = column.filter(|_| shards > 1) else { return vec![None] };
        let mut rows = vec![Vec::new(); shards.into()];
        (0..)
            .zip(cells.keys[column].iter())
            .for_each(|(row, &rank)| rows[usize::from(self.shards[rank as usize].0)].push(row));
        rows.into_iter().map(Some).collect()
    }
}

fn limb(table: Option<&[u32]>, rank: u32) -> u32 {
    table.map_or(rank, |table| table[rank as usize])
}
