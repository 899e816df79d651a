//! A plane stored as runs of equal values, for the leading rowkey columns and for counts that are
//! nearly always zero. Reading a page expands it again, so that any row is one step away.

use serde::{Deserialize, Serialize};

use super::packing::{self, Plane};
use crate::speed::{bits_of, run_count, run_ends};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Runs {
    count: u32,
    length_bits: u8,
}

impl Runs {
    /// Appends the runs' values and then their lengths less one, if that saves a quarter of the
    /// plane's bytes.
    pub fn pack(values: &[u32], bits: u8, out: &mut Vec<u8>) -> Option<Self> {
        let most_bytes = packing::packed_len(values.len(), bits) * 3 / 4;
        let pays = |runs: usize, length_bits: u8| {
            packing::packed_len(runs, bits + length_bits) + size_of::<Self>() <= most_bytes
        };
        let count = run_count(values);
        if !pays(count, bits_of((values.len() / count) as u64) as u8 + 1) {
            return None;
        }
        let (mut firsts, mut lengths, mut start) = (Vec::with_capacity(count), Vec::with_capacity(count), 0);
        run_ends(values, |value, end| {
            firsts.push(value);
            lengths.push(end - std::mem::replace(&mut start, end) - 1);
        });
        let length_bits = bits_of(lengths.iter().fold(0, |all, length| all | length).into()) as u8;
        pays(count, length_bits).then(|| {
            packing::pack(&firsts, bits, out);
            packing::pack(&lengths, length_bits, out);
            Self { count: count as u32, length_bits }
        })
    }

    /// Takes the runs from the start of `stored`, and appends them as a plain plane of `cells` values.
    pub fn expand(self, stored: &mut &[u8], bits: u8, cells: usize, out: &mut Vec<u8>) -> Option<()> {
        let count =
            Some(self.count as usize).filter(|&count| count <= cells && bits.max(self.length_bits) <= 32)?;
        let mut unpacked = |bits: u8| {
            let bytes =
                [stored.split_off(..packing::packed_len(count, bits))?, &[0; packing::SLACK]].concat();
            Some(Plane { bytes: &bytes, count, bits }.unpack(0..count, &mut Vec::new()).to_vec())
        };
        let (firsts, lengths, mut values) =
            (unpacked(bits)?, unpacked(self.length_bits)?, Vec::with_capacity(cells));
        for (value, length) in firsts.into_iter().zip(lengths) {
            values.resize(Some(values.len() + length as usize + 1).filter(|&end| end <= cells)?, value);
        }
        (values.len() == cells).then(|| packing::pack(&values, bits, out))
    }
}
