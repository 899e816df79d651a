//! Gathers a stream of keyed states into cells.
//!
//! It may leave a key in several cells: its hash tables are emptied whenever they outgrow the
//! CPU's cache, and the sort that follows merges what they missed.

use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::Cells;
use crate::error::Result;
use crate::measure::{Lane, StateKind, Targets};
use crate::speed::{bits_of, run_count, run_ends, vectorised};

/// The most keys in a hash table, and the most slots in a direct one.
const TABLE_KEYS: usize = 1 << 17;
/// The most rows in one call.
const MAX_ROWS: usize = 1 << 16;
/// The bits that number a hash table's keys.
const ID_BITS: u32 = (TABLE_KEYS + MAX_ROWS).ilog2() + 1;
const SHORTEST_MEAN_RUN: usize = 6;
/// Below this many cells, duplicates are not worth merging before the end.
const COMPACT_FROM: usize = 1 << 24;

/// The codes that a key column can hold: `least..=greatest`, and perhaps zero.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub least: u32,
    pub greatest: u32,
    pub zero: bool,
}

impl Span {
    /// What is taken from a code to make its digit. Zero's digit is zero.
    fn base(self) -> u32 {
        self.least.saturating_sub(self.zero.into())
    }

    fn size(self) -> usize {
        (self.greatest - self.base()) as usize + 1
    }
}

pub struct Aggregator {
    len: usize,
    keys: Vec<Vec<u32>>,
    lanes: Vec<Lane>,
    slots: Vec<u32>,
    runs: Vec<(u32, u32)>,
    table: Table,
}

enum Table {
    /// Every possible key has a slot: its columns' distances from their minimums, as digits.
    Direct {
        digits: Vec<Span>,
        seen: Vec<bool>,
    },
    Hashed(Hashed),
    /// The keys are known to be distinct.
    None,
}

/// Maps keys of any width to numbers through a chain of tables. Each packs the number from the one
/// before with as many more columns as fit 64 bits.
#[derive(Default)]
struct Hashed {
    bits: Vec<u32>,
    chain: Vec<HashMap<u64, u32, RandomState>>,
    words: Vec<u64>,
    /// The cell of the key numbered zero.
    first_cell: usize,
    compact_at: usize,
}

impl Aggregator {
    fn new(columns: usize, states: impl Iterator<Item = StateKind>, len: usize, table: Table) -> Self {
        let lanes = states.map(|kind| Lane::empty(kind, len)).collect();
        Self { len, keys: vec![Vec::new(); columns], lanes, slots: Vec::new(), runs: Vec::new(), table }
    }

    /// For keys of which nothing is known.
    pub fn hashed(columns: usize, states: impl Iterator<Item = StateKind>) -> Self {
        let hashed = Hashed { bits: vec![0; columns], compact_at: COMPACT_FROM, ..Hashed::default() };
        Self::new(columns, states, 0, Table::Hashed(hashed))
    }

    /// For keys that never repeat.
    pub fn distinct(columns: usize, states: impl Iterator<Item = StateKind>) -> Self {
        Self::new(columns, states, 0, Table::None)
    }

    /// For about `rows` keys whose columns lie within `spans`.
    pub fn bounded(spans: &[Span], rows: usize, states: impl Iterator<Item = StateKind>) -> Self {
        let slots = spans.iter().fold(1_usize, |slots, span| slots.saturating_mul(span.size()));
        if slots > TABLE_KEYS.min(rows.saturating_mul(4)).max(1) {
            return Self::hashed(spans.len(), states);
        }
        Self::new(
            spans.len(),
            states,
            slots,
            Table::Direct { digits: spans.to_vec(), seen: vec![false; slots] },
        )
    }

    /// Finds the cells of `count` keys, given by column. The caller merges their states there.
    pub fn place(&mut self, keys: &[&[u32]], count: usize) -> Result<(Targets<'_>, &mut [Lane])> {
        assert!(count <= MAX_ROWS, "batches and pages are no longer than this");
        self.slots.clear();
        self.runs.clear();
        if matches!(&self.table, Table::Hashed(hashed) if self.len >= hashed.compact_at) {
            self.compact()?;
        }
        match &mut self.table {
            Table::Direct { seen, .. } if seen.len() == 1 => {
                seen[0] |= count > 0;
                self.runs.push((0, count as u32));
                return Ok((Targets::Runs(&self.runs), &mut self.lanes));
            }
            Table::Direct { digits, seen } => {
                self.slots.resize(count, 0);
                vectorised(
                    #[inline(always)]
                    || {
                        for (column, span) in keys.iter().zip(&*digits) {
                            let (base, size) = (span.base(), span.size() as u32);
                            for (slot, code) in self.slots.iter_mut().zip(*column) {
                                *slot = *slot * size + code.saturating_sub(base);
                            }
                        }
                    },
                );
                let targets = targets(&self.slots, &mut self.runs);
                match targets {
                    Targets::Each(slots) => slots.iter().for_each(|&slot| seen[slot as usize] = true),
                    Targets::Runs(runs) => runs.iter().for_each(|&(slot, _)| seen[slot as usize] = true),
                }
                return Ok((targets, &mut self.lanes));
            }
            Table::Hashed(hashed) => {
                hashed.number(keys, count, self.len);
                let mut fresh = Vec::new();
                for (row, &number) in hashed.words.iter().enumerate() {
                    let cell = hashed.first_cell + number as usize;
                    self.slots.push(cell as u32);
                    if cell == self.len + fresh.len() {
                        fresh.push(row);
                    }
                }
                self.len += fresh.len();
                self.keys
                    .iter_mut()
                    .zip(keys)
                    .for_each(|(kept, new)| kept.extend(fresh.iter().map(|&row| new[row])));
            }
            Table::None => {
                self.slots.extend(self.len as u32..(self.len + count) as u32);
                self.len += count;
                self.keys.iter_mut().zip(keys).for_each(|(kept, new)| kept.extend(*new));
            }
        }
        self.lanes.iter_mut().for_each(|lane| lane.grow(self.len));
        Ok((Targets::Each(&self.slots), &mut self.lanes))
    }

    /// Merges the duplicates so far, which keeps memory within a small multiple of the result.
    fn compact(&mut self) -> Result<()> {
        let cells =
            Cells::new(self.len, std::mem::take(&mut self.keys), std::mem::take(&mut self.lanes)).sorted()?;
        self.len = cells.len;
        self.keys = cells.keys.into_iter().map(Arc::unwrap_or_clone).collect();
        self.lanes = cells.lanes.into_iter().map(Arc::unwrap_or_clone).collect();
        if let Table::Hashed(hashed) = &mut self.table {
            hashed.compact_at = COMPACT_FROM.max(self.len * 3);
            hashed.forget(self.len);
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Takes as long as there are cells, if they hold texts or sketches.
    pub fn heap_bytes(&self) -> usize {
        self.keys.len() * self.len * size_of::<u32>() + self.lanes.iter().map(Lane::heap_bytes).sum::<usize>()
    }

    /// The cells, in no promised order and perhaps with duplicates.
    pub fn finish(mut self) -> Cells {
        if let Table::Direct { digits, seen } = &self.table {
            let slots: Vec<u32> = (0..self.len as u32).filter(|&slot| seen[slot as usize]).collect();
            let mut step = 1;
            for (column, span) in self.keys.iter_mut().zip(digits).rev() {
                let code = |digit: u32| if span.zero && digit == 0 { 0 } else { span.base() + digit };
                column.extend(slots.iter().map(|slot| code(slot / step % span.size() as u32)));
                step *= span.size() as u32;
            }
            if slots.len() < self.len {
                self.lanes.iter_mut().for_each(|lane| *lane = lane.take(&slots));
                self.len = slots.len();
            }
        }
        Cells::new(self.len, self.keys, self.lanes)
    }
}

/// The slots as runs, if they come in long ones. Adding to one slot again and again would wait on
/// each addition in turn.
fn targets<'a>(slots: &'a [u32], runs: &'a mut Vec<(u32, u32)>) -> Targets<'a> {
    if slots.is_empty() || run_count(slots) * SHORTEST_MEAN_RUN > slots.len() {
        return Targets::Each(slots);
    }
    run_ends(slots, |slot, end| runs.push((slot, end)));
    Targets::Runs(runs)
}

impl Hashed {
    fn forget(&mut self, cells: usize) {
        self.chain.iter_mut().for_each(HashMap::clear);
        self.first_cell = cells;
    }

    /// Leaves each row's number in `words`. New keys take the next numbers, in row order.
    fn number(&mut self, keys: &[&[u32]], count: usize, cells: usize) {
        let mut stale = cells - self.first_cell >= TABLE_KEYS;
        for (bits, column) in self.bits.iter_mut().zip(keys) {
            let needed = bits_of(column.iter().fold(0, |all, code| all | code).into());
            stale |= needed > *bits;
            *bits = needed.max(*bits);
        }
        if stale {
            self.forget(cells);
        }
        self.words.clear();
        self.words.resize(count, 0);
        let mut columns = keys.iter().zip(&self.bits).peekable();
        for link in 0.. {
            let mut used = if link == 0 { 0 } else { ID_BITS };
            while let Some((column, bits)) = columns.next_if(|&(_, bits)| used + bits <= u64::BITS) {
                self.words
                    .iter_mut()
                    .zip(*column)
                    .for_each(|(word, &code)| *word = *word << bits | u64::from(code));
                used += bits;
            }
            if self.chain.len() == link {
                self.chain.push(HashMap::default());
            }
            let table = &mut self.chain[link];
            for word in &mut self.words {
                let next = table.len() as u32;
                *word = (*table.entry(*word).or_insert(next)).into();
            }
            if columns.peek().is_none() {
                break;
            }
        }
    }
}
