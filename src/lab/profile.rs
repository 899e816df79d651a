//! What a table's columns hold, as far as guessing a cube needs it.

use foldhash::HashSet;

use crate::error::Result;
use crate::model::{ColumnType, Datum, for_each_datum};
use crate::source::{Reading, SourceTable, Weight};

pub struct Profile {
    pub name: String,
    pub kind: ColumnType,
    /// The hashes of its values, or of the first that were read.
    pub values: HashSet<u64>,
    /// The rows in which it is not NULL.
    pub filled: u64,
}

impl Profile {
    /// The columns that a cube could use, each with up to about `most` values.
    pub fn all(table: &SourceTable, most: usize) -> Result<Vec<Self>> {
        let weight = |at: usize| table.doubt(at).map(|doubt| doubt.weight);
        let usable = table.schema().fields().iter().enumerate().filter_map(|(at, field)| {
            let kind = ColumnType::of(field.data_type()).ok().filter(|_| !field.data_type().is_null())?;
            let name = field.name().clone();
            (weight(at) != Some(Weight::Fatal))
                .then(|| (at, Self { name, kind, values: HashSet::default(), filled: 0 }))
        });
        let (columns, mut profiles): (Vec<_>, Vec<_>) = usable.unzip();
        let start = || vec![(HashSet::default(), 0); columns.len()];
        let threads = table.read(Reading { columns: &columns, filter: None }, start, |own, batch| {
            for ((values, filled), array) in own.iter_mut().zip(columns.iter().map(|&at| batch.column(at))) {
                *filled += (array.len() - array.logical_null_count()) as u64;
                if values.len() < most {
                    for_each_datum(array, |_, datum| _ = values.insert(datum.stable_hash()))?;
                }
            }
            Ok(())
        })?;
        for thread in threads {
            for (profile, (values, filled)) in profiles.iter_mut().zip(thread) {
                profile.values.extend(values);
                profile.filled += filled;
            }
        }
        Ok(profiles)
    }

    pub fn has(&self, text: &str) -> bool {
        self.values.contains(&Datum::Text(text).stable_hash())
    }

    pub fn is_unique(&self) -> bool {
        self.filled > 0 && self.values.len() as u64 == self.filled
    }

    /// The share of its values that `other` has too.
    pub fn within(&self, other: &Self) -> f64 {
        self.values.intersection(&other.values).count() as f64 / self.values.len().max(1) as f64
    }
}
