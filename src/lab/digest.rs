//! An answer in a few numbers, whatever the order of its rows, so that variants can be compared.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::build::hash_each;
use crate::error::Result;

/// Floats are added in no fixed order, so they agree only this far.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Debug, Default)]
pub struct Digest {
    pub rows: usize,
    /// The sum of the rows' hashes, which leave finite floats out.
    exact: u64,
    /// For each column, the sum of its floats, each weighted by its row's hash, and of their magnitudes.
    floats: Vec<(f64, f64)>,
}

impl Digest {
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let (mut hashes, mut floats) = (vec![0_u64; batch.num_rows()], Vec::new());
        for (at, column) in batch.columns().iter().enumerate() {
            let mut mix = |row: usize, word: u64| {
                hashes[row] = xxh3_64_with_seed(&word.to_le_bytes(), hashes[row] ^ at as u64);
            };
            if !column.data_type().is_floating() {
                hash_each(column, mix)?;
                continue;
            }
            let column = cast(column, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
            for (row, float) in column.iter().enumerate().filter_map(|(row, float)| Some((row, float?))) {
                mix(row, if float.is_infinite() { float.to_bits() } else { float.is_nan().into() });
            }
            floats.push(column);
        }
        self.floats.resize(floats.len(), (0.0, 0.0));
        for ((sum, magnitude), column) in self.floats.iter_mut().zip(floats) {
            for (float, &hash) in column.iter().zip(&hashes) {
                let weighted =
                    float.filter(|float| float.is_finite()).unwrap_or(0.0) * (hash as f64 / u64::MAX as f64);
                (*sum, *magnitude) = (*sum + weighted, *magnitude + weighted.abs());
            }
        }
        self.exact = hashes.into_iter().fold(self.exact, u64::wrapping_add);
        self.rows += batch.num_rows();
        Ok(())
    }

    pub fn agrees(&self, other: &Self) -> bool {
        let near = |(own, other): (&(f64, f64), &(f64, f64))| {
            own.0 == other.0 || (own.0 - other.0).abs() <= TOLERANCE * own.1.max(1.0)
        };
        (self.rows, self.exact) == (other.rows, other.exact)
            && self.floats.iter().zip(&other.floats).all(near)
    }
}
