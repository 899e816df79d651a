//! Sorted keys cut down to one word each, which is quicker to search than rows of limbs.

use crate::speed::bits_of;

/// Each word holds as much of the start of its key as fits.
#[derive(Debug)]
pub struct KeyWords {
    /// Per limb, its least value and the bits that it takes in a word.
    digits: Box<[(u32, u32)]>,
    words: Box<[u64]>,
}

impl KeyWords {
    /// `keys` are in order, and have `limbs` limbs each.
    pub fn new(keys: &[u32], limbs: usize) -> Self {
        let mut room = u64::BITS;
        let digit = |limb: usize| {
            let column = keys.iter().skip(limb).step_by(limbs);
            let (least, greatest) = (*column.clone().min()?, *column.max()?);
            let bits = bits_of((greatest - least).into());
            room = room.checked_sub(bits)?;
            Some((least, bits))
        };
        let frame = Self { digits: (0..limbs).map_while(digit).collect(), words: Box::default() };
        Self { words: keys.chunks(limbs.max(1)).map(|key| frame.word(key)).collect(), ..frame }
    }

    /// No key that is at least `key` has a smaller word.
    #[inline(always)]
    fn word(&self, key: &[u32]) -> u64 {
        let (mut word, mut within) = (0, true);
        for (&limb, &(least, bits)) in key.iter().zip(&self.digits) {
            let (distance, most) = (u64::from(limb.saturating_sub(least)), (1 << bits) - 1);
            word = word << bits | if within { distance.min(most) } else { 0 };
            within &= limb >= least && distance <= most;
        }
        word
    }

    /// A position, from `from` on, before which every key is below `key`, and whether the key there may be too.
    /// That takes two keys that share a word.
    #[inline(always)]
    pub fn skip(&self, from: usize, key: &[u32]) -> (usize, bool) {
        let word = self.word(key);
        let at = match self.words.get(from) {
            Some(&next) if from > 0 && next >= word => from,
            _ => from + self.words[from..].partition_point(|&other| other < word),
        };
        (at, self.words.get(at) == Some(&word))
    }
}
