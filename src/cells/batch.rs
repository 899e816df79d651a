//! Cells in columns, and their roll-up.

use std::sync::Arc;

use rayon::prelude::*;

use super::grouping::Grouping;
use crate::error::{Error, Result};
use crate::measure::{Lane, Targets};

/// Smaller batches are not worth waking another thread for.
const PARALLEL_FROM: usize = 1 << 16;

/// Columns are shared, so a roll-up that merges and moves nothing copies nothing.
#[derive(Clone, Debug)]
pub struct Cells {
    pub len: usize,
    pub keys: Vec<Arc<Vec<u32>>>,
    pub lanes: Arc<Vec<Lane>>,
}

impl Cells {
    pub fn new(len: usize, keys: Vec<Vec<u32>>, lanes: Vec<Lane>) -> Self {
        Self { len, keys: keys.into_iter().map(Arc::new).collect(), lanes: Arc::new(lanes) }
    }

    /// The cells of all `parts`, of which there is at least one, one after another.
    pub fn concat(parts: Vec<Self>) -> Result<Self> {
        let len = parts.iter().map(|part| part.len).sum();
        if u32::try_from(len).is_err() {
            return Err(Error::data(format!("a cuboid has {len} cells, and can hold at most {}", u32::MAX)));
        }
        let mut parts = parts.into_iter();
        let mut all = parts.next().expect("there is at least one part");
        for part in parts {
            for (column, more) in all.keys.iter_mut().zip(part.keys) {
                Arc::make_mut(column).extend(more.iter());
            }
            for (lane, more) in Arc::make_mut(&mut all.lanes).iter_mut().zip(Arc::unwrap_or_clone(part.lanes))
            {
                lane.append(&more);
            }
        }
        Ok(Self { len, ..all })
    }

    /// The cells grouped by these key columns and sorted by them.
    pub fn roll_up(&self, columns: impl IntoIterator<Item = usize>) -> Result<Self> {
        let keys = columns.into_iter().map(|column| self.keys[column].clone()).collect();
        let kept = Self { len: self.len, keys, lanes: self.lanes.clone() };
        let slices: Vec<&[u32]> = kept.keys.iter().map(|column| &column[..]).collect();
        let Some(Grouping { groups, rows }) = Grouping::of(&slices, self.len) else { return Ok(kept) };
        if rows.len() == self.len {
            return Ok(kept.take(&rows));
        }
        let lanes = self.each(&self.lanes, |lane| {
            let mut merged = lane.empty_like(rows.len());
            merged.absorb(lane, Targets::Each(&groups)).map(|()| merged)
        });
        Ok(Self::new(rows.len(), kept.take_keys(&rows), lanes.into_iter().collect::<Result<_>>()?))
    }

    /// The cells sorted by their whole keys, with equal ones merged.
    pub fn sorted(&self) -> Result<Self> {
        self.roll_up(0..self.keys.len())
    }

    /// The cells at `rows`, none of which comes twice.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self::new(rows.len(), self.take_keys(rows), self.each(&self.lanes, |lane| lane.take(rows)))
    }

    fn take_keys(&self, rows: &[u32]) -> Vec<Vec<u32>> {
        self.each(&self.keys, |column| rows.iter().map(|&row| column[row as usize]).collect())
    }

    fn each<C: Sync, T: Send>(&self, columns: &[C], work: impl Fn(&C) -> T + Send + Sync) -> Vec<T> {
        if self.len < PARALLEL_FROM {
            columns.iter().map(work).collect()
        } else {
            columns.par_iter().map(work).collect()
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.keys.len() * self.len * size_of::<u32>() + self.lanes.iter().map(Lane::heap_bytes).sum::<usize>()
    }
}
