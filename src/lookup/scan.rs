//! A range read: the cells that a filter allows, rolled up to the dimensions asked for.

use std::ops::{Add, Range};

use datafusion::arrow::array::ArrayRef;
use smallvec::SmallVec;

use super::gather::Gather;
use super::route::Narrowing;
use super::{Filter, Reader};
use crate::cells::Cells;
use crate::codec::{Shard, rowkey::Key};
use crate::error::{Error, Result};
use crate::measure::{Lane, Measure};
use crate::model::{CuboidId, for_each_datum};

/// What to read.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub by: &'a [usize],
    pub measures: &'a [Measure],
    pub filter: &'a Filter,
}

/// What a read cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadStats {
    /// The stored cuboid that was read.
    pub cuboid: CuboidId,
    /// How many of its shards were searched.
    pub shards: u16,
    /// The pages that were fetched.
    pub pages: u64,
    /// The bytes of their packed columns.
    pub bytes: u64,
    /// The cells in them whose measures were read.
    pub cells: u64,
}

impl Add for ReadStats {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            pages: self.pages + other.pages,
            bytes: self.bytes + other.bytes,
            cells: self.cells + other.cells,
            ..self
        }
    }
}

/// Cells sorted by the request's dimensions, still as codes and states.
pub struct Answer<'a> {
    reader: &'a Reader,
    by: &'a [usize],
    states: SmallVec<[usize; 8]>,
    pub cells: Cells,
    pub stats: ReadStats,
    /// Whether any cell met the filter.
    pub matched: bool,
}

impl Reader {
    /// Reads the cheapest cuboid, unless one is `chosen`.
    pub fn scan<'a>(&'a self, request: Request<'a>, chosen: Option<CuboidId>) -> Result<Answer<'a>> {
        let needed = CuboidId::of(request.by.iter().copied()) | request.filter.dimensions();
        let Some(chosen) = chosen else {
            return self.scan_cuboid(self.cheapest(request.by, request.filter).1, request);
        };
        match needed.dimensions().find(|&dimension| !chosen.has(dimension)) {
            Some(lacked) => Err(Error::invalid(format!(
                "cuboid {chosen} lacks `{}`",
                self.schema().dimensions[lacked].name
            ))),
            None => self.scan_cuboid(self.stored(chosen)?, request),
        }
    }

    /// The cost and the position of the cheapest cuboid for a read.
    pub fn cheapest(&self, by: &[usize], filter: &Filter) -> (f64, usize) {
        self.route(CuboidId::of(by.iter().copied()) | filter.dimensions(), |dimension| {
            let (codes, all) = (filter.set(dimension)?, self.dimension(dimension));
            let share = (codes.size() / all.codes().size()).max(1.0 / (all.values() + 1) as f64);
            Some(Narrowing { share, ranges: codes.ranges().len() as f64 })
        })
    }

    fn stored(&self, id: CuboidId) -> Result<usize> {
        self.schema()
            .cuboid(id)
            .ok_or_else(|| Error::invalid(format!("cuboid {id} is not stored; `stats` lists those that are")))
    }

    /// Without dimensions the answer has one cell, as in SQL, even if none was read.
    pub(super) fn scan_cuboid<'a>(&'a self, cuboid: usize, request: Request<'a>) -> Result<Answer<'a>> {
        let Request { by, measures, filter } = request;
        // The residual conditions run once per group of the dimensions that they read.
        let more = filter.residual_dimensions().dimensions().filter(|dimension| !by.contains(dimension));
        let wider: SmallVec<[usize; 8]> = by.iter().copied().chain(more).collect();
        let gather = Gather::new(self, cuboid, &wider, filter);
        let read = |zero_sums: bool| -> Result<Answer<'a>> {
            let states = Measure::states_of(measures, zero_sums);
            let (cells, stats) = gather.run(&states)?;
            let mut groups = Answer { reader: self, by: &wider, states, cells, stats, matched: true };
            for residual in &filter.residuals {
                let met =
                    residual.rows_where(true, groups.cells.len, |column| groups.values(column.column))?;
                groups.cells = groups.cells.take(&met.set_indices_u32().collect::<Vec<_>>());
            }
            let Answer { mut cells, states, .. } = groups;
            if wider.len() > by.len() {
                cells =
                    cells.roll_up(0..by.iter().map(|&dimension| self.dimension(dimension).limbs()).sum())?;
            }
            Ok(Answer { reader: self, by, states, matched: cells.len > 0, cells, stats })
        };
        // Counts are most of a roll-up's work, and a sum needs its count only if it comes to zero.
        let mut answer = read(!gather.rolls_up())?;
        if gather.rolls_up()
            && measures.iter().any(|measure| measure.has_zero_sum(answer.lane(measure.state)))
        {
            answer = read(true)?;
        }
        if by.is_empty() && !answer.matched {
            answer.states = Measure::states_of(measures, true);
            let lanes = answer.states.iter().map(|&state| Lane::empty(self.states[state].kind, 1));
            answer.cells = Cells::new(1, Vec::new(), lanes.collect());
        }
        Ok(answer)
    }
}

impl Answer<'_> {
    fn limbs(&self, dimension: usize) -> Range<usize> {
        let limbs = |&dimension: &usize| self.reader.dimension(dimension).limbs();
        let start = self.by.iter().take_while(|&&earlier| earlier != dimension).map(limbs).sum();
        start..start + limbs(&dimension)
    }

    /// The values of one of the request's dimensions.
    pub fn values(&self, dimension: usize) -> Result<ArrayRef> {
        let limbs: SmallVec<[&[u32]; 2]> =
            self.cells.keys[self.limbs(dimension)].iter().map(|limb| &limb[..]).collect();
        self.reader.dimension(dimension).decode(&limbs, self.cells.len)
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

    /// Each cell's rowkey in the stored cuboid of the request's dimensions.
    pub fn rowkeys(&self) -> Result<Vec<Key>> {
        let (schema, id) = (self.reader.schema(), CuboidId::of(self.by.iter().copied()));
        let cuboid = self.reader.cuboid(self.reader.stored(id)?);
        let mut shards = vec![Shard(0); self.cells.len];
        if let Some(dimension) = schema.shard_by.filter(|&dimension| id.has(dimension)) {
            for_each_datum(&self.values(dimension)?, |row, datum| {
                shards[row] = cuboid.shard_of(Some(datum))
            })?;
        }
        let limbs: Vec<usize> =
            cuboid.state.columns.iter().flat_map(|&(dimension, _)| self.limbs(dimension)).collect();
        let key = |(row, shard)| {
            cuboid.state.layout.key(shard, limbs.iter().map(|&limb| self.cells.keys[limb][row]))
        };
        Ok(shards.into_iter().enumerate().map(key).collect())
    }
}
