//! Steps through the keys that a filter allows.
//!
//! Key ranges, lists and skipping on later columns are all one move: from a page's last key to
//! the least greater key whose every column is allowed.

use std::ops::Range;

use smallvec::SmallVec;

use super::Sets;
use super::cuboid::Cuboid;
use crate::codec::CodeSet;

/// The allowed codes of each rowkey column. None of the sets is empty.
pub struct Walk<'a>(SmallVec<[(Range<usize>, &'a CodeSet); 8]>);

impl<'a> Walk<'a> {
    /// `None` if no key is allowed.
    pub fn new(cuboid: Cuboid<'a>, sets: &'a Sets) -> Option<Self> {
        let sought = Self::sought(cuboid, sets);
        let columns = cuboid.state.columns.iter().enumerate().map(|(at, (dimension, limbs))| {
            let codes = sets.set(*dimension).filter(|codes| at < sought || codes.is_empty());
            let codes = codes.unwrap_or_else(|| cuboid.part.stored(*dimension).codes());
            (!codes.is_empty()).then(|| (limbs.clone(), codes))
        });
        columns.collect::<Option<_>>().map(Self)
    }

    /// How many leading columns' sets are sought. Without skipping, those that make key ranges.
    pub fn sought(cuboid: Cuboid<'_>, sets: &Sets) -> usize {
        let (columns, listed) =
            (&cuboid.state.columns, |codes: &CodeSet| codes.ranges().iter().all(|(low, high)| low == high));
        match cuboid.part.reader.skipping {
            true => columns.len(),
            false => {
                1 + columns
                    .iter()
                    .take_while(|(dimension, _)| sets.set(*dimension).is_some_and(listed))
                    .count()
            }
        }
    }

    pub fn first(&self) -> Vec<u32> {
        let mut key = vec![0; self.0.last().map_or(0, |(limbs, _)| limbs.end)];
        self.restart(&mut key, 0);
        key
    }

    fn restart(&self, key: &mut [u32], from: usize) {
        for (limbs, codes) in &self.0[from..] {
            key[limbs.clone()].copy_from_slice(&codes.ranges()[0].0.0);
        }
    }

    /// Moves `key` to the least allowed key above it. False if there is none.
    pub fn advance(&self, key: &mut [u32]) -> bool {
        let allowed = self.0.iter().take_while(|(limbs, codes)| codes.contains(&key[limbs.clone()])).count();
        let raised = self.0[..self.0.len().min(allowed + 1)]
            .iter()
            .rposition(|(limbs, codes)| codes.advance(&mut key[limbs.clone()]));
        raised.inspect(|column| self.restart(key, column + 1)).is_some()
    }
}
