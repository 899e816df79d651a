//! Sorts rows of codes into groups of equal rows.
//!
//! As many columns as fit are packed into one 64-bit word, and the words are ranked. A wider key
//! takes more rounds, each packing the next columns behind the rank so far.

use rayon::prelude::*;

use crate::speed::{bits_of, gather};

/// Fewer words than this are sorted in one piece, on one thread.
const PARTITIONED_FROM: usize = 1 << 16;
const PARTITION_BITS: u32 = 10;

/// Groups are numbered in key order.
pub struct Grouping {
    /// Each row's group.
    pub groups: Vec<u32>,
    /// One row of each group.
    pub rows: Vec<u32>,
}

impl Grouping {
    /// `None` if the rows are distinct and in order already.
    pub fn of(columns: &[&[u32]], len: usize) -> Option<Self> {
        let mut columns = columns.iter().map(|&column| (column, varying_bits(column))).peekable();
        let (mut words, mut bits) = (vec![0_u64; len], 0);
        let mut in_order = true;
        loop {
            while let Some((column, more)) = columns.next_if(|&(_, more)| bits + more <= u64::BITS) {
                if more > 0 {
                    let mask = u32::MAX >> (32 - more);
                    words
                        .iter_mut()
                        .zip(column)
                        .for_each(|(word, &code)| *word = *word << more | u64::from(code & mask));
                    bits += more;
                }
            }
            if in_order && words.is_sorted_by(|a, b| a < b) {
                return None;
            }
            in_order = words.is_sorted();
            let grouping = if in_order {
                Self::of_sorted(words.iter().copied().zip(0..), len)
            } else {
                Self::rank(&words, bits)
            };
            if columns.peek().is_none() || grouping.rows.len() == len {
                return Some(grouping);
            }
            bits = bits_of(grouping.rows.len() as u64 - 1);
            words.iter_mut().zip(&grouping.groups).for_each(|(word, &group)| *word = group.into());
        }
    }

    pub fn always(columns: &[&[u32]], len: usize) -> Self {
        let all = || Vec::from_iter(0..len as u32);
        Self::of(columns, len).unwrap_or_else(|| Self { groups: all(), rows: all() })
    }

    fn rank(words: &[u64], bits: u32) -> Self {
        let row_bits = bits_of(words.len() as u64);
        if bits <= row_bits {
            Self::by_table(words, bits)
        } else if bits + row_bits <= u64::BITS {
            let sorted = sorted(words, bits, |word, row| word << row_bits | u64::from(row));
            let split = |entry: &u64| (entry >> row_bits, (entry & ((1 << row_bits) - 1)) as u32);
            Self::of_sorted(sorted.iter().map(split), words.len())
        } else {
            let sorted = sorted(words, bits, |word, row| u128::from(word) << 32 | u128::from(row));
            Self::of_sorted(sorted.iter().map(|&entry| ((entry >> 32) as u64, entry as u32)), words.len())
        }
    }

    /// For words so short that a table of all possible ones is cheaper than a sort.
    fn by_table(words: &[u64], bits: u32) -> Self {
        let mut table = vec![u32::MAX; 1 << bits];
        words.iter().zip(0..).for_each(|(&word, row)| table[word as usize] = row);
        let mut rows = Vec::new();
        for entry in table.iter_mut().filter(|entry| **entry != u32::MAX) {
            rows.push(std::mem::replace(entry, rows.len() as u32));
        }
        Self { groups: words.iter().map(|&word| table[word as usize]).collect(), rows }
    }

    fn of_sorted(entries: impl Iterator<Item = (u64, u32)>, len: usize) -> Self {
        let (mut groups, mut rows) = (vec![0; len], vec![0; len]);
        let (mut count, mut previous) = (0, None);
        for (word, row) in entries {
            count += u32::from(previous != Some(word));
            previous = Some(word);
            groups[row as usize] = count - 1;
            rows[count as usize - 1] = row;
        }
        rows.truncate(count as usize);
        Self { groups, rows }
    }
}

/// Each row's rank among the distinct rows, and those rows' columns, in order.
pub fn distinct(columns: &[&[u32]], len: usize) -> (Vec<u32>, Vec<Vec<u32>>) {
    let Grouping { groups, rows } = Grouping::always(columns, len);
    (groups, columns.iter().map(|column| gather(column, &rows)).collect())
}

/// How many low bits tell a column's codes apart.
fn varying_bits(column: &[u32]) -> u32 {
    let first = column.first().copied().unwrap_or(0);
    bits_of(column.iter().fold(0, |varying, code| varying | (code ^ first)).into())
}

/// Each word and its row as one entry, sorted. A first pass on the top bits leaves pieces that
/// fit the cache and sort in parallel.
fn sorted<T: Copy + Default + Ord + Send>(words: &[u64], bits: u32, entry: impl Fn(u64, u32) -> T) -> Vec<T> {
    if words.len() < PARTITIONED_FROM {
        let mut entries: Vec<T> = words.iter().zip(0..).map(|(&word, row)| entry(word, row)).collect();
        entries.sort_unstable();
        return entries;
    }
    let piece_of = |word: u64| (word >> (bits - PARTITION_BITS)) as usize;
    let mut sizes = vec![0; 1 << PARTITION_BITS];
    words.iter().for_each(|&word| sizes[piece_of(word)] += 1);
    let mut next: Vec<usize> =
        sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
    let mut entries = vec![T::default(); words.len()];
    for (&word, row) in words.iter().zip(0..) {
        let at = &mut next[piece_of(word)];
        entries[*at] = entry(word, row);
        *at += 1;
    }
    let mut rest = &mut entries[..];
    let pieces: Vec<&mut [T]> = sizes.iter().filter_map(|&size| rest.split_off_mut(..size)).collect();
    pieces.into_par_iter().for_each(<[T]>::sort_unstable);
    entries
}
