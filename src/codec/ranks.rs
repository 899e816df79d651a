//! A rising list of numbers, packed small, of which any can be read.

use super::packing::{self, Plane};
use crate::speed::bits_of;

const BLOCK: usize = 128;

/// Each number is kept as its excess over the one that would follow its block's first without gaps.
#[derive(Default)]
pub struct Ranks {
    /// Each whole block's first number, where its bytes start in units of 16, and its width.
    blocks: Vec<(u32, u32, u8)>,
    bytes: Vec<u8>,
    rest: Vec<u32>,
}

impl Ranks {
    /// `number` is above all so far.
    #[inline]
    pub fn push(&mut self, number: u32) {
        self.rest.push(number);
        if self.rest.len() == BLOCK {
            let first = self.rest[0];
            self.rest.iter_mut().zip(first..).for_each(|(number, gapless)| *number -= gapless);
            let bits = bits_of(self.rest[BLOCK - 1].into()) as u8;
            self.bytes.truncate(self.bytes.len().saturating_sub(packing::SLACK));
            self.blocks.push((first, (self.bytes.len() / 16) as u32, bits));
            packing::pack(&self.rest, bits, &mut self.bytes);
            self.bytes.extend([0; packing::SLACK]);
            self.rest.clear();
        }
    }

    #[inline]
    fn get(&self, at: usize) -> u32 {
        let Some(&(first, start, bits)) = self.blocks.get(at / BLOCK) else { return self.rest[at % BLOCK] };
        let plane = Plane { bytes: &self.bytes[start as usize * 16..], count: BLOCK, bits };
        first + (at % BLOCK) as u32 + plane.get(at % BLOCK)
    }

    /// Replaces each code n, other than NULL's, with the n-th number.
    pub fn recode(&self, codes: &mut [u32]) {
        let count = self.blocks.len() * BLOCK + self.rest.len();
        if count > 0 && self.get(count - 1) as usize != count {
            codes.iter_mut().filter(|code| **code != 0).for_each(|code| *code = self.get(*code as usize - 1));
        }
    }
}
