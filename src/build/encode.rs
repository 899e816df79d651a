//! Turns dictionaries and cuboids into a segment's keys and values.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::cells::Cells;
use crate::codec::{Code, CodeSet, KeyLayout, PageWriter, Shard, dictionary, rowkey};
use crate::error::Result;
use crate::model::{Design, Values};
use crate::store::{CuboidLayout, CuboidSize, DimensionCodes, Entries, Schema};

/// The cells that one thread encodes at a time.
const CELLS_PER_TASK: usize = 1 << 17;

pub struct Encoder<'a> {
    design: &'a Design,
    schema: &'a Schema,
    pub codes: Vec<DimensionCodes>,
    /// Per dimension and limb, the limb of each rank. With a dictionary, the rank is the code.
    limbs: Vec<Vec<Option<Vec<u32>>>>,
    /// The shard of each rank of the ShardBy dimension.
    shards: Vec<Shard>,
}

/// One cuboid, ready to write.
#[derive(Default)]
pub struct Encoded {
    /// In key order.
    pub pages: Vec<Entries>,
    pub indexes: Entries,
    pub size: CuboidSize,
}

impl<'a> Encoder<'a> {
    /// Also returns the dictionaries' blocks. `base` has a key column for each dimension.
    pub fn new(
        design: &'a Design,
        schema: &'a Schema,
        dictionaries: &[Arc<Values>],
        base: &Cells,
    ) -> Result<(Self, Entries)> {
        let mut encoder = Self { design, schema, codes: Vec::new(), limbs: Vec::new(), shards: Vec::new() };
        let mut blocks = Entries::default();
        for (at, (dimension, values)) in schema.dimensions.iter().zip(dictionaries).enumerate() {
            let before = blocks.bytes();
            let limbs = match dimension.coder() {
                None => {
                    for (number, block) in dictionary::encode(values) {
                        blocks.push(&rowkey::dictionary_key(at, number), |value| value.extend(block));
                    }
                    vec![None]
                }
                Some(coder) => {
                    let mut limbs = vec![vec![0]; coder.width().div_ceil(4)];
                    for datum in values.iter() {
                        limbs
                            .iter_mut()
                            .zip(dimension.code(coder, datum)?.0)
                            .for_each(|(limbs, limb)| limbs.push(limb));
                    }
                    limbs.into_iter().map(Some).collect()
                }
            };
            let code =
                |rank: usize| Code(limbs.iter().map(|table| limb(table.as_deref(), rank as u32)).collect());
            let null = base.keys[at].contains(&0).then(|| (code(0), code(0)));
            let codes: CodeSet =
                null.into_iter().chain((values.len() > 0).then(|| (code(1), code(values.len())))).collect();
            encoder.codes.push(DimensionCodes {
                values: values.len() as u64,
                codes,
                dictionary_bytes: (blocks.bytes() - before) as u64,
            });
            encoder.limbs.push(limbs);
        }
        if let Some(dimension) = design.shard_by {
            let values = [None].into_iter().chain(dictionaries[dimension].iter().map(Some));
            encoder.shards = values.map(|value| Shard::of(value, design.shards)).collect();
        }
        Ok((encoder, blocks))
    }

    /// `cells` are sorted, and have the cuboid's columns.
    pub fn cuboid(&self, cuboid: &CuboidLayout, cells: &Cells) -> Encoded {
        let (layout, shards) =
            (self.schema.key_layout(cuboid, &self.codes), self.design.shards_of(cuboid.id, cells.len));
        let mut encoded =
            Encoded { size: CuboidSize { cells: cells.len as u64, bytes: 0, shards }, ..Encoded::default() };
        let task_cells = CELLS_PER_TASK.next_multiple_of(self.schema.cells_per_page as usize);
        for (shard, rows) in (0..).map(Shard).zip(self.rows_by_shard(cuboid, cells, shards)) {
            let len = rows.as_ref().map_or(cells.len, Vec::len);
            let task = |start: usize| {
                let run = start..len.min(start + task_cells);
                match &rows {
                    None => self.pages(cuboid, &layout, shard, cells, run),
                    Some(rows) => self.pages(
                        cuboid,
                        &layout,
                        shard,
                        &cells.clone().take(&rows[run.clone()]),
                        0..run.len(),
                    ),
                }
            };
            let pages: Vec<Entries> = (0..len).into_par_iter().step_by(task_cells).map(task).collect();
            if rowkey::is_indexed(self.schema.cells_per_page) && layout.limbs() > 0 {
                let keys = pages.iter().flat_map(Entries::iter).map(|(key, _)| KeyLayout::columns(key));
                encoded
                    .indexes
                    .push(&layout.index_key(shard), |index| keys.for_each(|key| index.extend(key)));
            }
            encoded.pages.extend(pages);
        }
        encoded.size.bytes =
            encoded.pages.iter().chain([&encoded.indexes]).map(|entries| entries.bytes() as u64).sum();
        encoded
    }

    /// Each shard's rows, in order. `None` is all of them.
    fn rows_by_shard(&self, cuboid: &CuboidLayout, cells: &Cells, shards: u16) -> Vec<Option<Vec<u32>>> {
        let column = cuboid.columns.iter().position(|&dimension| Some(dimension) == self.design.shard_by);
        let Some(column) = column.filter(|_| shards > 1) else { return vec![None] };
        let mut rows = vec![Vec::new(); shards.into()];
        (0..)
            .zip(cells.keys[column].iter())
            .for_each(|(row, &rank)| rows[usize::from(self.shards[rank as usize].0)].push(row));
        rows.into_iter().map(Some).collect()
    }

    fn pages(
        &self,
        cuboid: &CuboidLayout,
        layout: &KeyLayout,
        shard: Shard,
        cells: &Cells,
        run: Range<usize>,
    ) -> Entries {
        let columns = cuboid.columns.iter().zip(&cells.keys);
        let columns: Vec<_> = columns
            .flat_map(|(&dimension, ranks)| {
                self.limbs[dimension].iter().map(move |table| (table.as_deref(), ranks))
            })
            .collect();
        let (mut entries, mut writer, mut buffer) = (Entries::default(), PageWriter::default(), Vec::new());
        let page_cells = self.schema.cells_per_page as usize;
        for start in run.clone().step_by(page_cells) {
            let rows = start..run.end.min(start + page_cells);
            for &(table, ranks) in &columns {
                let Some(table) = table else {
                    writer.limbs(&ranks[rows.clone()]);
                    continue;
                };
                buffer.clear();
                buffer.extend(ranks[rows.clone()].iter().map(|&rank| table[rank as usize]));
                writer.limbs(&buffer);
            }
            cells.lanes.iter().for_each(|lane| writer.states(lane, rows.clone()));
            let key =
                layout.key(shard, columns.iter().map(|&(table, ranks)| limb(table, ranks[rows.end - 1])));
            entries.push(&key, |page| writer.finish(rows.len(), page));
            if start == run.start {
                entries.reserve(entries.bytes() * (run.len() / page_cells) * 9 / 8);
            }
        }
        entries
    }
}

fn limb(table: Option<&[u32]>, rank: u32) -> u32 {
    table.map_or(rank, |table| table[rank as usize])
}
