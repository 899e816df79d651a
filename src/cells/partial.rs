//! Cells with dictionaries of their own, and the merge that brings several to common ones.

use std::sync::Arc;

use rayon::prelude::*;

use super::Cells;
use super::grouping::Grouping;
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

    /// Leaves a key column's dictionary just the values in use, in the order that they have.
    pub fn trim(&mut self, column: usize) {
        let own = &mut [(&*self.dictionaries[column], Arc::make_mut(&mut self.cells.keys[column]))];
        let (used, values) = values_in_use(own);
        rewrite(own, &used[0], &Vec::from_iter(1..=values.len() as u32));
        self.dictionaries[column] = Arc::new(values);
    }

    /// The values that one key column holds.
    pub fn values_in(&self, column: usize) -> impl Iterator<Item = Datum<'_>> {
        let values = &self.dictionaries[column];
        in_use(values, &[&self.cells.keys[column]]).into_iter().map(|code| values.get(code as usize - 1))
    }

    /// Roughly the memory that it takes, and that recoding it takes besides.
    pub fn weight(&self) -> usize {
        let share = |values: &Arc<Values>| {
            values.heap_bytes() / values.len().max(1) * values.len().min(self.cells.len)
        };
        self.cells.heap_bytes() + 3 * self.dictionaries.iter().map(share).sum::<usize>()
    }
}

/// The codes, other than NULL's, that some columns hold, in order.
fn in_use(values: &Values, columns: &[&[u32]]) -> Vec<u32> {
    if is_sparse(values, columns.iter().map(|codes| codes.len()).sum()) {
        let mut used = columns.concat();
        used.sort_unstable();
        used.dedup();
        used.retain(|&code| code != 0);
        return used;
    }
    let mut seen = vec![false; values.len() + 1];
    columns.iter().for_each(|codes| codes.iter().for_each(|&code| seen[code as usize] = true));
    (1..seen.len() as u32).filter(|&code| seen[code as usize]).collect()
}

/// Whether a table with a slot for each value would cost more than searching for so many codes.
fn is_sparse(values: &Values, codes: usize) -> bool {
    codes < values.len() / 128
}

/// The codes that each of some columns holds, and their values one after another. Neighbours that
/// share a dictionary count as one.
fn values_in_use(parts: &[(&Values, &mut Vec<u32>)]) -> (Vec<Vec<u32>>, Values) {
    let (mut used, mut all) = (Vec::new(), Values::default());
    for sharing in parts.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        let codes = in_use(sharing[0].0, &Vec::from_iter(sharing.iter().map(|(_, codes)| &codes[..])));
        codes.iter().for_each(|&code| all.push(sharing[0].0.get(code as usize - 1)));
        used.push(codes);
    }
    (used, all)
}

/// Each value's rank among the distinct ones, from one, and those in order.
fn ranked(all: Values) -> (Vec<u32>, Values) {
    if all.iter().is_sorted_by(|a, b| a < b) {
        return ((1..=all.len() as u32).collect(), all);
    }
    let numbers = all.iter().map_while(Datum::number);
    let (mut ranks, firsts) = match numbers.clone().min().zip(numbers.clone().max()) {
        Some((least, greatest)) => {
            let shifts = (0..u128::BITS - greatest.abs_diff(least).leading_zeros()).step_by(32).rev();
            let limb = |shift| {
                Vec::from_iter(numbers.clone().map(|number| (number.abs_diff(least) >> shift) as u32))
            };
            let limbs = Vec::from_iter(shifts.map(limb));
            let Grouping { groups, rows } =
                Grouping::always(&Vec::from_iter(limbs.iter().map(Vec::as_slice)), all.len());
            (groups, rows)
        }
        None => {
            let mut order = Vec::from_iter(all.iter().filter_map(Datum::text).zip(0..));
            // A stable sort merges the parts that are in order already.
            order.par_sort_by(|a, b| a.0.cmp(b.0));
            let (mut ranks, mut firsts) = (vec![0; all.len()], Vec::new());
            for equal in order.chunk_by(|a, b| a.0 == b.0) {
                equal.iter().for_each(|&(_, at)| ranks[at as usize] = firsts.len() as u32);
                firsts.push(equal[0].1);
            }
            (ranks, firsts)
        }
    };
    ranks.iter_mut().for_each(|rank| *rank += 1);
    (ranks, firsts.into_iter().map(|at: u32| all.get(at as usize)).collect())
}

/// Replaces each of the `used` codes with the one at its position in `new`.
fn rewrite(sharing: &mut [(&Values, &mut Vec<u32>)], used: &[u32], new: &[u32]) {
    let values = sharing[0].0;
    if is_sparse(values, sharing.iter().map(|(_, codes)| codes.len()).sum()) {
        let codes = sharing.iter_mut().flat_map(|(_, codes)| codes.iter_mut());
        codes.for_each(|code| *code = used.binary_search(code).map_or(0, |at| new[at]));
    } else if used != new {
        let mut table = vec![0; values.len() + 1];
        used.iter().zip(new).for_each(|(&code, &new)| table[code as usize] = new);
        sharing
            .iter_mut()
            .for_each(|(_, codes)| codes.iter_mut().for_each(|code| *code = table[*code as usize]));
    }
}

/// Rewrites each part's codes as ranks in the sorted dictionary that is returned.
fn recode(mut parts: Vec<(&Values, &mut Vec<u32>)>) -> Values {
    let (used, all) = values_in_use(&parts);
    let (ranks, sorted) = ranked(all);
    let mut ranks = &ranks[..];
    for (sharing, used) in parts.chunk_by_mut(|a, b| std::ptr::eq(a.0, b.0)).zip(used) {
        rewrite(sharing, &used, ranks.split_off(..used.len()).expect("each value has a rank"));
    }
    sorted
}
