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
}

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
        Self { values, positions, hasher }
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

    #[inline]
    pub fn insert(&mut self, datum: Datum<'_>) -> u32 {
        let Self { values, positions, hasher } = self;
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
        self.values.heap_bytes() + self.positions.allocation_size()
    }
}
