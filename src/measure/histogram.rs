//! Percentiles from counts in logarithmic buckets, as in DDSketch.
//!
//! A bucket is a float rounded to eight significant bits, so it lies within 2⁻⁸ of its values, and
//! whole numbers up to 256 are their own buckets.

use crate::model::order_of;

const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 8;

/// The bucket's own value, in the order of floats.
pub fn bucket(value: f64) -> i64 {
    let order = order_of(value) as i64;
    let kept = |magnitude: i64| magnitude >> DROPPED_BITS << DROPPED_BITS;
    let nearest = kept(order.abs() + (1 << (DROPPED_BITS - 1)));
    // The greatest finite values would round up to infinity.
    order.signum() * if f64::from_bits(nearest as u64).is_finite() { nearest } else { kept(order.abs()) }
}

/// A bucket as a small number, and back.
pub fn index(bucket: i64) -> i64 {
    bucket >> DROPPED_BITS
}

pub fn at_index(index: i64) -> i64 {
    index << DROPPED_BITS
}

/// The first of the sorted `buckets` at which `fraction` of the values have been reached.
pub fn percentile(buckets: &[(i64, u64)], fraction: f64) -> Option<i128> {
    let (total, mut reached) = (buckets.iter().map(|&(_, count)| count).sum::<u64>() as f64, 0);
    let found = buckets.iter().find(|&&(_, count)| {
        reached += count;
        reached as f64 / total >= fraction
    });
    found.map(|&(bucket, _)| bucket.into())
}
