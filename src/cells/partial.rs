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
}

/// Rewrites each part's codes as ranks in the sorted dictionary that is returned.
fn recode(parts: Vec<(&Values, &mut Vec<u32>)>) -> Values {
    let mut ranks: Vec<Vec<u32>> = parts.iter().map(|(values, _)| vec![0; values.len() + 1]).collect();
    let mut used: Vec<(Datum<'_>, u32, u32)> = Vec::new();
    for (part, ((values, codes), ranks)) in (0..).zip(parts.iter().zip(&mut ranks)) {
        codes.iter().for_each(|&code| ranks[code as usize] = 1);
        ranks[0] = 0;
        let codes = (1..ranks.len()).filter(|&code| ranks[code] == 1);
        used.extend(codes.map(|code| (values.get(code - 1), part, code as u32)));
    }
    used.par_sort_unstable();
    let mut sorted = Values::default();
    for equal in used.chunk_by(|a, b| a.0 == b.0) {
        sorted.push(equal[0].0);
        equal.iter().for_each(|&(_, part, code)| ranks[part as usize][code as usize] = sorted.len() as u32);
    }
    for ((_, codes), ranks) in parts.into_iter().zip(ranks) {
        codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
    }
    sorted
}
