//! Aggregated rows, by period, waiting to become segments.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::probed::Sought;
use super::spark::Parcel;
use super::spill::Spilled;
use crate::cells::Partial;
use crate::codec::sketch;
use crate::error::Result;
use crate::measure::{Sketch, StateKind};
use crate::model::TimeRange;

/// Stands for the period of the rows that the joins or the filter left out.
pub const LEFT_OUT: i64 = i64::MAX;
const VALUE_COUNTER: StateKind = StateKind::Registers(16);

#[derive(Default)]
pub struct Pile {
    /// By the start of their period. Each thread has made its own.
    pub periods: BTreeMap<i64, Vec<Period>>,
    /// For each dimension, its values, if they were asked to be counted.
    values: Vec<Sketch>,
}

#[derive(Default)]
pub struct Period {
    pub rows: u64,
    /// For each join, how many found no match.
    pub unmatched: Vec<u64>,
    pub sought: Vec<Sought>,
    /// Their key columns are the stored dimensions, as declared. A key may be in several cells.
    pub chunks: Vec<Chunk>,
    /// In a build on a cluster, these stand for the chunks.
    pub parcels: Vec<Parcel>,
}

impl Period {
    pub fn new(joins: usize) -> Self {
        Self { unmatched: vec![0; joins], sought: vec![Sought::default(); joins], ..Self::default() }
    }
}

pub enum Chunk {
    Held(Partial),
    Spilled(Spilled),
}

impl Chunk {
    /// Roughly the memory that it takes to be merged.
    pub fn weight(&self) -> usize {
        match self {
            Self::Held(partial) => partial.weight(),
            Self::Spilled(spilled) => spilled.weight,
        }
    }

    pub fn cells(&self) -> usize {
        match self {
            Self::Held(partial) => partial.cells.len,
            Self::Spilled(spilled) => spilled.cells,
        }
    }

    pub fn peek(&self) -> Result<Cow<'_, Partial>> {
        match self {
            Self::Held(partial) => Ok(Cow::Borrowed(partial)),
            Self::Spilled(spilled) => spilled.read().map(Cow::Owned),
        }
    }

    pub fn load(self) -> Result<Partial> {
        match self {
            Self::Held(partial) => Ok(partial),
            Self::Spilled(spilled) => spilled.read(),
        }
    }
}

impl Pile {
    pub fn count_values(&mut self, partial: &Partial) {
        self.values.resize(partial.dictionaries.len(), Sketch::Empty);
        for (column, counter) in self.values.iter_mut().enumerate() {
            partial
                .values_in(column)
                .for_each(|datum| counter.merge(VALUE_COUNTER, &Sketch::One(datum.stable_hash())));
        }
    }

    /// Nearly how many values each of so many dimensions has, however the rows were shared out.
    pub fn cardinalities(&self, dimensions: usize) -> Vec<u64> {
        (0..dimensions)
            .map(|at| self.values.get(at).map_or(0, |values| values.count(VALUE_COUNTER)))
            .collect()
    }

    /// Its counters of values, as bytes.
    pub fn counters(&self) -> Vec<Vec<u8>> {
        self.values.iter().map(|counter| sketch::write(counter, VALUE_COUNTER)).collect()
    }

    /// One that has just those counters.
    pub fn counted(counters: &[Vec<u8>]) -> Result<Self> {
        let mut values = Vec::new();
        counters.iter().try_for_each(|counter| sketch::read(counter, VALUE_COUNTER, 0..1, &mut values))?;
        Ok(Self { values, ..Self::default() })
    }

    pub fn absorb(&mut self, other: Self) {
        other
            .periods
            .into_iter()
            .for_each(|(start, more)| self.periods.entry(start).or_default().extend(more));
        self.values.resize(self.values.len().max(other.values.len()), Sketch::Empty);
        self.values.iter_mut().zip(&other.values).for_each(|(own, more)| own.merge(VALUE_COUNTER, more));
    }

    /// Takes out the periods of a range.
    pub fn take(&mut self, range: TimeRange) -> Vec<Period> {
        self.periods
            .extract_if(range.start..range.end, |_, _| true)
            .flat_map(|(_, periods)| periods)
            .collect()
    }

    pub fn has(&self, range: TimeRange) -> bool {
        self.periods.range(range.start..range.end).next().is_some()
    }

    pub fn heap_bytes(&self) -> usize {
        let chunks = self.periods.values().flatten().flat_map(|period| &period.chunks);
        chunks
            .map(|chunk| if let Chunk::Held(partial) = chunk { partial.cells.heap_bytes() } else { 0 })
            .sum()
    }
}
