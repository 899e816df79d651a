//! A read's cells, still as codes and states, and their values.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::SortOptions;
use smallvec::SmallVec;

use super::{Part, ReadStats};
use crate::cells::{Cells, Partial, distinct};
use crate::codec::{Shard, rowkey::Key};
use crate::error::{Error, Result};
use crate::measure::{Lane, Measure};
use crate::model::{ColumnType, CuboidId, Datum, Values, for_each_datum, to_array, values_of};
use crate::store::Schema;

/// Cells sorted by the request's dimensions.
pub struct Answer<'a> {
    pub(super) schema: &'a Schema,
    pub(super) codes: Codes<'a>,
    pub by: &'a [usize],
    pub(super) states: SmallVec<[usize; 8]>,
    pub cells: Cells,
    /// One for each cuboid that was read, and at least one.
    pub reads: SmallVec<[ReadStats; 1]>,
    /// Whether any cell met the filter.
    pub matched: bool,
}

pub(super) enum Codes<'a> {
    /// The limbs of one segment's codes.
    Of(Part<'a>),
    /// One column for each dimension, of ranks in these dictionaries.
    Ranks(Vec<Arc<Values>>),
}

impl Part<'_> {
    /// Where a dimension's limbs lie among the key columns of cells that are grouped `by` it and others.
    pub(super) fn limbs(self, by: &[usize], dimension: usize) -> Range<usize> {
        let limbs = |&at: &usize| if at < self.info.dimensions.len() { self.stored(at).limbs() } else { 1 };
        let start = by.iter().take_while(|&&earlier| earlier != dimension).map(limbs).sum();
        start..start + limbs(&dimension)
    }

    fn columns<'c>(self, by: &[usize], cells: &'c Cells, dimension: usize) -> SmallVec<[&'c [u32]; 2]> {
        cells.keys[self.limbs(by, dimension)].iter().map(|limb| &limb[..]).collect()
    }

    pub(super) fn values(self, by: &[usize], cells: &Cells, dimension: usize) -> Result<ArrayRef> {
        self.dimension(dimension)?.decode(&self.columns(by, cells, dimension), cells.len)
    }

    /// Its cells with dictionaries of their own, so that they can merge with those from elsewhere.
    pub fn partial(self, by: &[usize], cells: Cells) -> Result<Partial> {
        let (mut dictionaries, mut keys) = (Vec::new(), Vec::new());
        for &dimension in by {
            let (mut ranks, limbs) = distinct(&self.columns(by, &cells, dimension), cells.len);
            let values = self
                .dimension(dimension)?
                .decode(&Vec::from_iter(limbs.iter().map(Vec::as_slice)), limbs[0].len())?;
            if values.null_count() == 0 {
                ranks.iter_mut().for_each(|rank| *rank += 1);
            }
            dictionaries.push(Arc::new(values_of(&values)?));
            keys.push(Arc::new(ranks));
        }
        Ok(Partial { dictionaries, cells: Cells { keys, ..cells } })
    }
}

impl Answer<'_> {
    pub fn stats(&self) -> ReadStats {
        self.reads[1..].iter().fold(self.reads[0], |total, &read| total + read)
    }

    /// The values of one of the request's dimensions.
    pub fn values(&self, dimension: usize) -> Result<ArrayRef> {
        match &self.codes {
            Codes::Of(part) => part.values(self.by, &self.cells, dimension),
            Codes::Ranks(dictionaries) => {
                let at =
                    self.by.iter().position(|&own| own == dimension).expect("the dimension was asked for");
                let value = |&rank: &u32| Some(dictionaries[at].get((rank as usize).checked_sub(1)?));
                to_array(&self.schema.dimensions[dimension].kind, self.cells.keys[at].iter().map(value))
            }
        }
    }

    /// The lane of one of the request's states.
    #[inline]
    pub fn lane(&self, state: usize) -> &Lane {
        &self.cells.lanes
            [self.states.iter().position(|&read| read == state).expect("the state was asked for")]
    }

    pub fn measure(&self, measure: &Measure) -> Result<ArrayRef> {
        measure.finish_all(self.cells.len, |state| self.lane(state))
    }

    /// Drops cells that cannot be among the first `count` by a measure, before their values are made.
    /// All that tie with the last of those stay, for a later key to choose among.
    pub fn keep_leading(&mut self, measure: &Measure, order: SortOptions, count: usize) {
        if measure.result == ColumnType::Text || count == 0 || count > self.cells.len / 4 {
            return;
        }
        let rank = |datum: Option<Datum<'_>>| match datum.and_then(Datum::number) {
            Some(number) if order.descending => !number,
            Some(number) => number,
            None if order.nulls_first => i128::MIN,
            None => i128::MAX,
        };
        let (mut first, mut last, mut kept) = (BinaryHeap::new(), i128::MAX, Vec::new());
        for (cell, rank) in (0..).zip(measure.finish_each(self.cells.len, |state| self.lane(state)).map(rank))
        {
            if rank <= last {
                kept.push((cell, rank));
                first.push(rank);
                if first.len() > count {
                    first.pop();
                    last = first.peek().copied().unwrap_or(last);
                }
            }
        }
        let rows = Vec::from_iter(kept.into_iter().filter(|&(_, rank)| rank <= last).map(|(cell, _)| cell));
        self.cells = std::mem::take(&mut self.cells).take(&rows);
    }

    /// Each cell's rowkey in the stored cuboid of the request's dimensions.
    pub fn rowkeys(&self) -> Result<Vec<Key>> {
        if let Some(&derived) = self.by.iter().find(|&&at| at >= self.schema.stored().len()) {
            let name = &self.schema.dimensions[derived].name;
            return Err(Error::invalid(format!("`{name}` is derived, so it is in no rowkey")));
        }
        let part = match self.codes {
            Codes::Of(part) => part,
            _ if self.stats().segments == 0 => return Ok(vec![Key::from_slice(&[0; 10]); self.cells.len]),
            _ => {
                return Err(Error::invalid("each segment has rowkeys of its own; filter on the time of one"));
            }
        };
        let id = CuboidId::of(self.by.iter().copied());
        let (cuboid, mut shards) = (part.cuboid(part.reader.stored(id)?), vec![Shard(0); self.cells.len]);
        if let Some(dimension) = self.schema.shard_by.filter(|&dimension| id.has(dimension)) {
            for_each_datum(&self.values(dimension)?, |row, datum| {
                shards[row] = cuboid.shard_of(Some(datum))
            })?;
        }
        let limbs: Vec<usize> =
            cuboid.state.columns.iter().flat_map(|&(dimension, _)| part.limbs(self.by, dimension)).collect();
        let key = |(row, shard)| {
            cuboid.state.layout.key(shard, limbs.iter().map(|&limb| self.cells.keys[limb][row]))
        };
        Ok(shards.into_iter().enumerate().map(key).collect())
    }
}
