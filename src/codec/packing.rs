//! Bit-packing of 32-bit integers, with access to any one of them.
//!
//! Whole blocks of 128 take the `bitpacking` crate's four-lane layout, which unpacks with SIMD.
//! The rest follow one another, so that a small page pays for no padding.

use std::ops::Range;

use bitpacking::{BitPacker, BitPacker4x};

const BLOCK: usize = BitPacker4x::BLOCK_LEN;
/// `get` may read this many bytes past the end of a plane.
pub const SLACK: usize = 32;

pub fn packed_len(count: usize, bits: u8) -> usize {
    (count * usize::from(bits)).div_ceil(8)
}

/// Appends `values`, none of which is wider than `bits`.
pub fn pack(values: &[u32], bits: u8, out: &mut Vec<u8>) {
    let (blocks, rest) = values.as_chunks::<BLOCK>();
    let (packer, mut at) = (BitPacker4x::new(), out.len());
    out.resize(at + packed_len(blocks.len() * BLOCK, bits), 0);
    for block in blocks {
        at += packer.compress(block, &mut out[at..], bits);
    }
    let (mut pending, mut filled) = (0_u64, 0);
    for &value in rest {
        pending |= u64::from(value) << filled;
        filled += bits;
        if filled >= 32 {
            out.extend((pending as u32).to_le_bytes());
            (pending, filled) = (pending >> 32, filled - 32);
        }
    }
    out.extend(&pending.to_le_bytes()[..packed_len(1, filled)]);
}

/// `count` packed integers at the start of `bytes`, which runs on for at least `SLACK` more.
#[derive(Clone, Copy)]
pub struct Plane<'a> {
    pub bytes: &'a [u8],
    pub count: usize,
    pub bits: u8,
}

impl Plane<'_> {
    #[inline(always)]
    pub fn get(self, row: usize) -> u32 {
        let bits = usize::from(self.bits);
        let window = if row < self.count / BLOCK * BLOCK {
            let bit = row % BLOCK / 4 * bits;
            let words: &[u8; 20] = self.window(row / BLOCK * 16 * bits + bit / 32 * 16 + row % 4 * 4);
            let &[a, b, c, d, .., e, f, g, h] = words;
            u64::from_le_bytes([a, b, c, d, e, f, g, h]) >> (bit % 32)
        } else {
            u64::from_le_bytes(*self.window(row * bits / 8)) >> (row * bits % 8)
        };
        (window & ((1 << bits) - 1)) as u32
    }

    #[inline(always)]
    fn window<const N: usize>(&self, at: usize) -> &[u8; N] {
        self.bytes[at..].first_chunk().expect("a page ends in slack")
    }

    /// Unpacks the blocks that hold `rows` into `buffer`, and returns just those rows.
    pub fn unpack(self, rows: Range<usize>, buffer: &mut Vec<u32>) -> &mut [u32] {
        let first = rows.start / BLOCK * BLOCK;
        let blocked = rows.end.next_multiple_of(BLOCK).min(self.count / BLOCK * BLOCK);
        let needed = blocked.max(rows.end) - first;
        if buffer.len() < needed {
            buffer.resize(needed, 0);
        }
        let packer = BitPacker4x::new();
        for start in (first..blocked).step_by(BLOCK) {
            let packed = &self.bytes[packed_len(start, self.bits)..];
            packer.decompress(packed, &mut buffer[start - first..][..BLOCK], self.bits);
        }
        for row in blocked.max(rows.start)..rows.end {
            buffer[row - first] = self.get(row);
        }
        &mut buffer[rows.start - first..rows.end - first]
    }
}
