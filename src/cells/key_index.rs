//! Finds a lookup table's row by its key.

use datafusion::arrow::array::ArrayRef;

use crate::codec::ValueSet;
use crate::error::Result;
use crate::model::{Datum, for_each_datum};

/// Stands for the row of a key that several rows have.
pub const REPEATED: u32 = u32::MAX;
/// An array beats a hash table while it has no more than this many slots per key.
const SLOTS_PER_KEY: usize = 16;

pub struct KeyIndex {
    numbering: Numbering,
    /// The row of each numbered key. Number zero is that of any other key, and of NULL.
    rows: Vec<u32>,
}

enum Numbering {
    /// One numeric column, by its distance from `base`.
    Dense { base: i128, keys: usize },
    /// Each column's values are numbered, and then each pair of the number so far and the next.
    Hashed { columns: Vec<ValueSet>, pairs: Vec<ValueSet> },
}

impl KeyIndex {
    /// A key that none of the `rows` rows has finds the row after them.
    pub fn new(keys: &[ArrayRef], rows: usize) -> Result<Self> {
        let (mut least, mut greatest) = (i128::MAX, i128::MIN);
        for_each_datum(&keys[0], |_, datum| {
            if let Datum::Number(number) = datum {
                (least, greatest) = (least.min(number), greatest.max(number));
            }
        })?;
        let dense = keys.len() == 1
            && least <= greatest
            && greatest.abs_diff(least) < ((rows + 4096) * SLOTS_PER_KEY) as u128;
        let numbering = if dense {
            Numbering::Dense { base: least - 1, keys: greatest.abs_diff(least) as usize + 1 }
        } else {
            Numbering::learn(keys, rows)?
        };
        let numbers = numbering.numbers(keys, rows)?;
        let mut found = vec![rows as u32; numbers.iter().max().map_or(1, |&most| most as usize + 1)];
        for (row, &number) in (0..).zip(&numbers).filter(|(_, number)| **number != 0) {
            let entry = &mut found[number as usize];
            *entry = if *entry == rows as u32 { row } else { REPEATED };
        }
        Ok(Self { numbering, rows: found })
    }

    /// The lookup row for each of `count` keys.
    pub fn probe(&self, keys: &[ArrayRef], count: usize) -> Result<Vec<u32>> {
        let mut rows = self.numbering.numbers(keys, count)?;
        rows.iter_mut()
            .for_each(|number| *number = *self.rows.get(*number as usize).unwrap_or(&self.rows[0]));
        Ok(rows)
    }
}

impl Numbering {
    fn learn(keys: &[ArrayRef], rows: usize) -> Result<Self> {
        let (mut columns, mut pairs, mut so_far) = (Vec::new(), Vec::new(), Vec::new());
        for key in keys {
            let (mut values, mut numbers) = (ValueSet::default(), vec![0; rows]);
            for_each_datum(key, |row, datum| numbers[row] = values.insert(datum))?;
            if !columns.is_empty() {
                let mut joined = ValueSet::default();
                for (number, &before) in numbers.iter_mut().zip(&so_far) {
                    *number = if before == 0 || *number == 0 {
                        0
                    } else {
                        joined.insert(Datum::pair(before, *number))
                    };
                }
                pairs.push(joined);
            }
            columns.push(values);
            so_far = numbers;
        }
        Ok(Self::Hashed { columns, pairs })
    }

    fn numbers(&self, keys: &[ArrayRef], count: usize) -> Result<Vec<u32>> {
        let mut numbers = vec![0; count];
        match self {
            &Self::Dense { base, keys: most } => for_each_datum(&keys[0], |row, datum| {
                if let Datum::Number(number) = datum {
                    let distance = number.wrapping_sub(base) as u128;
                    numbers[row] = if distance <= most as u128 { distance as u32 } else { 0 };
                }
            })?,
            Self::Hashed { columns, pairs } => {
                for (at, (values, key)) in columns.iter().zip(keys).enumerate() {
                    let before = std::mem::replace(&mut numbers, vec![0; count]);
                    for_each_datum(key, |row, datum| numbers[row] = values.find(datum).unwrap_or(0))?;
                    if let Some(joined) = at.checked_sub(1).map(|link| &pairs[link]) {
                        numbers.iter_mut().zip(before).for_each(|(number, before)| {
                            *number = joined.find(Datum::pair(before, *number)).unwrap_or(0)
                        });
                    }
                }
            }
        }
        Ok(numbers)
    }
}
