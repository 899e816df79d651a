//! Which lookup keys some fact rows sought, and a digest of what they found.
//!
//! A changed lookup table alters those rows just if it alters the digest, so neither the old table
//! nor the fact files are needed to tell.

use datafusion::arrow::array::ArrayRef;
use foldhash::HashSet;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::lookups::LookupTable;
use super::star::{Star, columns_in};
use crate::error::Result;
use crate::expr::ColumnRef;
use crate::model::{ColumnType, for_each_datum, name};

fn mix(seed: u64, value: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), seed)
}

/// Differs between two types whose equal datums are unequal values.
fn class(array: &ArrayRef) -> Result<u64> {
    let kind = ColumnType::of(array.data_type())?;
    Ok(xxh3_64(kind.exact_scale().map_or_else(|| format!("{kind:?}"), |scale| scale.to_string()).as_bytes()))
}

/// Each key as one number: itself if it is one integer, or else its hash. A key with a NULL has none.
pub fn key_numbers(keys: &[ArrayRef]) -> Result<Vec<Option<u64>>> {
    let mut numbers = vec![None; keys[0].len()];
    for_each_datum(&keys[0], |row, datum| numbers[row] = Some(datum.as_word()))?;
    for key in &keys[1..] {
        let before = std::mem::replace(&mut numbers, vec![None; key.len()]);
        for_each_datum(key, |row, datum| {
            numbers[row] = before[row].map(|before| mix(before, datum.as_word()))
        })?;
    }
    Ok(numbers)
}

/// The lookup rows that some fact rows found, and the keys with which they found none.
#[derive(Clone, Default)]
pub struct Sought {
    /// The rows are listed until a flag for every row would be smaller.
    listed: Vec<u32>,
    flags: Vec<u64>,
    pub missed: HashSet<u64>,
    /// Keys that other processes sought, in order. Their rows have other numbers here.
    keys: Vec<u64>,
}

impl Sought {
    /// `rows` is the greatest row that there is.
    #[inline(always)]
    pub fn mark(&mut self, row: u32, rows: usize) {
        if let Some(word) = self.flags.get_mut(row as usize / 64) {
            *word |= 1 << (row % 64);
        } else if self.listed.last() != Some(&row) {
            self.list(row, rows);
        }
    }

    pub fn add_keys(&mut self, keys: Vec<u64>) {
        self.keys.extend(keys);
        self.keys.sort();
        self.keys.dedup();
    }

    fn list(&mut self, row: u32, rows: usize) {
        self.listed.push(row);
        if self.listed.len() > rows / 32 {
            self.flags = vec![0; rows / 64 + 1];
            std::mem::take(&mut self.listed).into_iter().for_each(|row| self.mark(row, rows));
        }
    }

    fn rows(&self) -> impl Iterator<Item = usize> {
        let set_bits = |(at, &word): (usize, &u64)| {
            let words = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
            words.take_while(|&word| word != 0).map(move |word| at * 64 + word.trailing_zeros() as usize)
        };
        self.listed.iter().map(|&row| row as usize).chain(self.flags.iter().enumerate().flat_map(set_bits))
    }
}

/// What each key of one join's lookup table stands for.
pub struct Findings {
    class: u64,
    /// What a key that finds nothing counts for. Among other copies, its time might have sought another.
    unfound: u64,
    of_rows: Vec<u64>,
    /// The rows that have keys, in order of key.
    sorted: Vec<u32>,
    /// For each row, a hash of the columns on which the cells depend.
    aggregated: Vec<u64>,
    /// The same for the columns that decide whether a row is kept, unless the join has no say in that.
    deciding: Option<Vec<u64>>,
}

impl Findings {
    pub fn new(star: &Star, join: usize, table: &LookupTable, keys: &[ArrayRef]) -> Result<Self> {
        let (mut successors, mut unfound) = (vec![0_u64; table.rows], 0);
        if let Some((copies, _)) = &star.joins[join].copies {
            // A copy is seen until the next one's date.
            let next = |date| copies.dates.get(copies.dates.partition_point(|&own| Some(own) <= date));
            for_each_datum(&keys[keys.len() - 1], |row, date| {
                successors[row] = next(date.number()).map_or(0, |&next| mix(1, next as u64))
            })?;
            unfound = copies.dates.iter().fold(1, |all, &date| mix(all, date as u64));
        }
        let hashes = |columns: Vec<usize>| {
            let mut hashes = successors.clone();
            for column in columns {
                let array = &table.column(ColumnRef { table: join + 1, column }).slice(0, table.rows);
                let name = name::fold(star.tables[join + 1].1.schema().field(column).name());
                let seed = xxh3_64_with_seed(name.as_bytes(), class(array).unwrap_or(0));
                let add = |row: usize, hash: u64| hashes[row] = hashes[row].wrapping_add(mix(seed, hash));
                hash_each(array, add)?;
            }
            Result::<_>::Ok(hashes)
        };
        let (of_rows, deciding) = (key_numbers(keys)?, columns_in(star.deciding(), join + 1));
        let mut sorted =
            Vec::from_iter((0..table.rows as u32).filter(|&row| of_rows[row as usize].is_some()));
        let of_rows = Vec::from_iter(of_rows.iter().map(|key| key.unwrap_or(0)));
        sorted.sort_unstable_by_key(|&row| of_rows[row as usize]);
        Ok(Self {
            class: keys.iter().try_fold(0, |all, key| class(key).map(|own| mix(all, own)))?,
            aggregated: hashes(columns_in(star.aggregated(), join + 1))?,
            deciding: (star.joins[join].inner || !deciding.is_empty())
                .then(|| hashes(deciding))
                .transpose()?,
            of_rows,
            sorted,
            unfound,
        })
    }

    /// Whether the rows that are left out could be kept if its table changed.
    pub fn decides(&self) -> bool {
        self.deciding.is_some()
    }

    /// The keys of `sought` together with `earlier` ones, in order.
    pub fn keys<'a>(&self, sought: impl Iterator<Item = &'a Sought>, mut earlier: Vec<u64>) -> Vec<u64> {
        for sought in sought {
            earlier.extend(
                sought
                    .rows()
                    .filter_map(|row| self.of_rows.get(row).copied())
                    .chain(sought.missed.iter().chain(&sought.keys).copied()),
            );
        }
        earlier.sort();
        earlier.dedup();
        earlier
    }

    /// Of keys in order, for rows that are in a segment or for those that are `left_out`.
    pub fn digest(&self, keys: &[u64], left_out: bool) -> u64 {
        let Some(hashes) = (if left_out { self.deciding.as_ref() } else { Some(&self.aggregated) }) else {
            return 0;
        };
        let (mut rest, mut digest) = (&self.sorted[..], 0_u64);
        for &key in keys {
            let (key_of, mut reach) = (|row: &u32| self.of_rows[*row as usize], 1);
            while rest.get(reach).is_some_and(|row| key_of(row) < key) {
                reach *= 2;
            }
            rest = &rest[rest[..reach.min(rest.len())].partition_point(|row| key_of(row) < key)..];
            let mut found = rest.iter().take_while(|row| key_of(row) == key).peekable();
            digest = digest.wrapping_add(found.peek().map_or(self.unfound, |_| 0));
            let each = found.map(|&row| mix(key, hashes[row as usize]));
            digest = each.fold(digest.wrapping_add(self.class), u64::wrapping_add);
        }
        digest
    }

    pub fn heap_bytes(&self) -> usize {
        self.of_rows.len() * (size_of::<u32>() + size_of::<u64>() * (2 + usize::from(self.decides())))
    }
}

/// A column of a type that no cube can hold may still be read by an expression.
pub fn hash_each(array: &ArrayRef, mut each: impl FnMut(usize, u64)) -> Result<()> {
    if ColumnType::of(array.data_type()).is_ok() {
        return for_each_datum(array, |row, datum| each(row, datum.stable_hash()));
    }
    (0..array.len()).filter(|&row| array.is_valid(row)).try_for_each(|row| {
        each(row, xxh3_64(datafusion::arrow::util::display::array_value_to_string(array, row)?.as_bytes()));
        Ok(())
    })
}
