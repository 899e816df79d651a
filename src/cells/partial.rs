//! Cells with dictionaries of their own, and the merge that brings several to common ones.

use std::sync::Arc;

use rayon::prelude::*;

use super::Cells;
use crate::error::Result;
use crate::model::{Datum, Values};

/// In each key column, code n is its dictionary's n-th value and zero is NULL.
#[derive(Clone, Debug)]
pub struct Partial {
    pub dictionaries: Vec<Arc<Values>>,
    pub cells: Cells,
}

impl Partial {
    /// All the cells of `parts`, of which there is at least one, recoded to sorted dictionaries
    /// that hold just the values in use. Equal keys are left for a roll-up to merge.
    pub fn merge(mut parts: Vec<Self>) -> Result<Self> {
        let mut columns: Vec<Vec<(&Values, &mut Vec<u32>)>> =
            parts[0].dictionaries.iter().map(|_| Vec::new()).collect();
        for Self { dictionaries, cells } in &mut parts {
            for ((column, dictionary), codes) in columns.iter_mut().zip(&*dictionaries).zip(&mut cells.keys) {
                column.push((dictionary, Arc::make_mut(codes)));
            }
        }
        let dictionaries = columns.into_par_iter().map(|column| Arc::new(recode(column))).collect();
        Ok(Self { dictionaries, cells: Cells::concat(parts.into_iter().map(|part| part.cells).collect())? })
    }

    /// The values that one key column holds.
    pub fn values_in(&self, column: usize) -> impl Iterator<Item = Datum<'_>> {
        let values = &self.dictionaries[column];
        in_use(values, &self.cells.keys[column]).into_iter().map(|code| values.get(code as usize - 1))
    }

    /// Roughly the memory that it takes, and that recoding it takes besides.
    pub fn weight(&self) -> usize {
        let share = |values: &Arc<Values>| {
            values.heap_bytes() / values.len().max(1) * values.len().min(self.cells.len)
        };
        self.cells.heap_bytes() + 3 * self.dictionaries.iter().map(share).sum::<usize>()
    }
}

/// The codes, other than NULL's, that a column holds, in order.
fn in_use(values: &Values, codes: &[u32]) -> Vec<u32> {
    if is_sparse(values, codes) {
        let mut used = Vec::from_iter(codes.iter().copied().filter(|&code| code != 0));
        used.sort_unstable();
        used.dedup();
        return used;
    }
    let mut seen = vec![false; values.len() + 1];
    codes.iter().for_each(|&code| seen[code as usize] = true);
    (1..seen.len() as u32).filter(|&code| seen[code as usize]).collect()
}

/// Whether a table with a slot for each value would cost more than searching.
fn is_sparse(values: &Values, codes: &[u32]) -> bool {
    codes.len() < values.len() / 64
}

/// Rewrites each part's codes as ranks in the sorted dictionary that is returned.
fn recode(parts: Vec<(&Values, &mut Vec<u32>)>) -> Values {
    let used = Vec::from_iter(parts.iter().map(|(values, codes)| in_use(values, codes)));
    let mut order: Vec<(u32, u32)> = Vec::new();
    (0..).zip(&used).for_each(|(part, used)| order.extend((0..used.len() as u32).map(|at| (part, at))));
    let value =
        |&(part, at): &(u32, u32)| parts[part as usize].0.get(used[part as usize][at as usize] as usize - 1);
    // A stable sort merges the parts that are in order already.
    order.par_sort_by(|a, b| value(a).cmp(&value(b)));
    let (mut sorted, mut ranks) = (Values::default(), used.clone());
    for equal in order.chunk_by(|a, b| value(a) == value(b)) {
        sorted.push(value(&equal[0]));
        equal.iter().for_each(|&(part, at)| ranks[part as usize][at as usize] = sorted.len() as u32);
    }
    for (((values, codes), used), ranks) in parts.into_iter().zip(used).zip(ranks) {
        if is_sparse(values, codes) {
            codes.iter_mut().for_each(|code| *code = used.binary_search(code).map_or(0, |at| ranks[at]));
        } else if used != ranks {
            let mut table = vec![0; values.len() + 1];
            used.into_iter().zip(ranks).for_each(|(code, rank)| table[code as usize] = rank);
            codes.iter_mut().for_each(|code| *code = table[*code as usize]);
        }
    }
    sorted
}
