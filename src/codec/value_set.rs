//! Distinct values, numbered in the order that they came.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::model::{Datum, Values};

/// Numbers its values from one, leaving zero for NULL.
#[derive(Clone, Debug, Default)]
pub struct ValueSet {
    values: Values,
    positions: HashTable<u32>,
    hasher: RandomState,
    /// The numbers of the integers near the first, by their distance from it. Zero is not known.
    near: Vec<u32>,
    first: i128,
}

/// `near` may have this many slots for each value, and at least `LEAST_NEAR`.
const NEAR_PER_VALUE: usize = 16;
const LEAST_NEAR: usize = 1 << 12;

#[inline(always)]
fn hash(state: &RandomState, datum: Datum<'_>) -> u64 {
    let mut hasher = state.build_hasher();
    match datum {
        Datum::Number(number) => hasher.write_i128(number),
        Datum::Text(text) => hasher.write(text.as_bytes()),
    }
    hasher.finish()
}

impl ValueSet {
    /// The set of `values`, which are distinct.
    pub fn of(values: Values) -> Self {
        let (mut positions, hasher) = (HashTable::with_capacity(values.len()), RandomState::default());
        let hash_at = |&at: &u32| hash(&hasher, values.get(at as usize));
        for at in 0..values.len() as u32 {
            positions.insert_unique(hash_at(&at), at, hash_at);
        }
        Self { values, positions, hasher, ..Self::default() }
    }

    /// The value numbered n is at position n - 1.
    pub fn values(&self) -> &Values {
        &self.values
    }

    pub fn into_values(self) -> Values {
        self.values
    }

    #[inline(always)]
    pub fn find(&self, datum: Datum<'_>) -> Option<u32> {
        let found = self.positions.find(hash(&self.hasher, datum), |&at| self.values.is(at as usize, datum));
        found.map(|at| at + 1)
    }

    #[inline(always)]
    pub fn insert(&mut self, datum: Datum<'_>) -> u32 {
        let Datum::Number(number) = datum else { return self.hashed(datum) };
        match self.near.get(self.slot(number)) {
            Some(&known @ 1..) => known,
            _ => self.remember(number),
        }
    }

    /// Distances below and above take turns.
    #[inline(always)]
    fn slot(&self, number: i128) -> usize {
        let distance = number.wrapping_sub(self.first);
        usize::try_from((distance << 1 ^ distance >> 127) as u128).unwrap_or(usize::MAX)
    }

    fn remember(&mut self, number: i128) -> u32 {
        if self.near.is_empty() {
            self.first = number;
        }
        let (slot, found) = (self.slot(number), self.hashed(Datum::Number(number)));
        if slot < LEAST_NEAR.max(NEAR_PER_VALUE * self.values.len()) {
            self.near.resize(self.near.len().max(slot + 1), 0);
            self.near[slot] = found;
        }
        found
    }

    #[inline]
    fn hashed(&mut self, datum: Datum<'_>) -> u32 {
        let Self { values, positions, hasher, .. } = self;
        let value = |at: &u32| values.get(*at as usize);
        match positions.entry(
            hash(hasher, datum),
            |at| values.is(*at as usize, datum),
            |at| hash(hasher, value(at)),
        ) {
            Entry::Occupied(entry) => entry.get() + 1,
            Entry::Vacant(entry) => {
                entry.insert(values.len() as u32);
                values.push(datum);
                values.len() as u32
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.values.heap_bytes() + self.positions.allocation_size() + size_of_val(&self.near[..])
    }
}
