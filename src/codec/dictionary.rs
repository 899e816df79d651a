//! A sorted dictionary in blocks, so that finding one value of many reads one block.
//!
//! A value's code is its rank, from one. A dictionary of several blocks also has a directory,
//! which holds each block's first value.

use super::{Page, PageWriter};
use crate::error::{Error, Result};
use crate::model::Values;

pub const BLOCK_VALUES: usize = 4096;
/// The directory's block number.
pub const DIRECTORY: u32 = u32::MAX;

/// The bytes that a code takes in a rowkey, for a dictionary of `values`.
pub fn width(values: u64) -> usize {
    (values.max(1).ilog2() / 8 + 1) as usize
}

/// The numbered blocks of a sorted dictionary, in order.
pub fn encode(values: &Values) -> impl Iterator<Item = (u32, Vec<u8>)> {
    let starts = (0..values.len()).step_by(BLOCK_VALUES);
    let directory = (starts.len() > 1).then(|| (DIRECTORY, starts.clone()));
    let blocks = (0..).zip(starts.map(|start| (start..values.len().min(start + BLOCK_VALUES)).step_by(1)));
    let mut writer = PageWriter::default();
    blocks.chain(directory).map(move |(number, positions)| {
        let mut bytes = Vec::new();
        writer.values(positions.clone().map(|at| values.get(at)));
        writer.finish(positions.len(), &mut bytes);
        (number, bytes)
    })
}

pub fn decode(block: &[u8]) -> Result<Values> {
    Page::decode_values(block).ok_or_else(|| Error::damaged("a dictionary"))
}
