//! A sorted dictionary in blocks, so that finding one value of many reads one block.
//!
//! A value's code is its rank, from one. A dictionary of several blocks also has a directory,
//! which holds each block's first value.

use super::{Page, PageWriter};
use crate::error::{Error, Result};
use crate::model::{Datum, Values};

pub const BLOCK_VALUES: usize = 4096;
/// The directory's block number.
pub const DIRECTORY: u32 = u32::MAX;

/// The bytes that a code takes in a rowkey, for a dictionary of `values`.
pub fn width(values: u64) -> usize {
    (values.max(1).ilog2() / 8 + 1) as usize
}

/// Cuts values that come in order into blocks.
#[derive(Default)]
pub struct Writer {
    block: Values,
    firsts: Values,
    /// The values so far.
    pub len: u64,
}

impl Writer {
    /// Gives the numbered block that this value fills, if it fills one.
    #[inline]
    pub fn push(&mut self, datum: Datum<'_>) -> Option<(u32, Vec<u8>)> {
        if self.block.len() == 0 {
            self.firsts.push(datum);
        }
        self.block.push(datum);
        self.len += 1;
        (self.block.len() == BLOCK_VALUES).then(|| self.take())
    }

    fn take(&mut self) -> (u32, Vec<u8>) {
        (self.firsts.len() as u32 - 1, encode(&std::mem::take(&mut self.block)))
    }

    /// The last block and the directory, as far as there are any.
    pub fn finish(&mut self) -> impl Iterator<Item = (u32, Vec<u8>)> + use<> {
        let last = (self.block.len() > 0).then(|| self.take());
        last.into_iter().chain((self.firsts.len() > 1).then(|| (DIRECTORY, encode(&self.firsts))))
    }
}

/// One block, of at least one value.
pub fn encode(values: &Values) -> Vec<u8> {
    let (mut writer, mut bytes) = (PageWriter::default(), Vec::new());
    writer.values(values.iter());
    writer.finish(values.len(), &mut bytes);
    bytes
}

pub fn decode(block: &[u8]) -> Result<Values> {
    Page::decode_values(block).ok_or_else(|| Error::damaged("a dictionary"))
}
