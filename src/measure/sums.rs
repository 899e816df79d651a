//! Exact sums, in 64 bits while that is provably enough.

use std::ops::Range;

use super::Targets;
use crate::error::{Error, Result};
use crate::speed::vectorised;

const LONG_RUN: u32 = 128;

/// A column of exact sums.
#[derive(Clone, Debug)]
pub enum Sums {
    /// All are zero, as most counts of NULLs stay. These take no memory.
    Zeros(Vec<()>),
    /// `bound` is at least the total of the values' magnitudes and fits an `i64`, so no sum of
    /// any of them can overflow, and the additions need no check.
    Narrow {
        values: Vec<i64>,
        bound: u64,
    },
    Wide(Vec<i128>),
}

impl Sums {
    pub fn zeros(len: usize) -> Self {
        Self::Zeros(vec![(); len])
    }

    pub fn of(values: Vec<i64>) -> Self {
        let magnitude = values.iter().fold(0, |all, value| all | value.unsigned_abs());
        match magnitude.checked_mul(values.len() as u64).filter(|&bound| bound <= i64::MAX as u64) {
            Some(bound) => Self::Narrow { values, bound },
            None => Self::of_wide(values.into_iter().map(i128::from).collect()),
        }
    }

    pub fn of_wide(values: Vec<i128>) -> Self {
        let bound = values.iter().fold(0_u128, |total, value| total.saturating_add(value.unsigned_abs()));
        match i64::try_from(bound) {
            Ok(bound) => {
                Self::Narrow { values: values.iter().map(|&v| v as i64).collect(), bound: bound as u64 }
            }
            Err(_) => Self::Wide(values),
        }
    }

    #[inline]
    pub fn get(&self, at: usize) -> i128 {
        match self {
            Self::Zeros(_) => 0,
            Self::Narrow { values, .. } => values[at].into(),
            Self::Wide(values) => values[at],
        }
    }

    /// The total of the values' magnitudes, which no sum of some of them can pass. It saturates.
    pub fn magnitude(&self) -> u64 {
        match self {
            Self::Zeros(_) => 0,
            Self::Narrow { values, .. } => values.iter().map(|value| value.unsigned_abs()).sum(),
            Self::Wide(values) => values.iter().fold(0, |total: u64, value| {
                total.saturating_add(value.unsigned_abs().try_into().unwrap_or(u64::MAX))
            }),
        }
    }

    /// Makes room for additions whose magnitudes total `more`, in 64 bits if they fit.
    #[inline]
    fn reserve(&mut self, more: u128) {
        if let (Self::Zeros(zeros), 1..) = (&*self, more) {
            *self = Self::Narrow { values: vec![0; zeros.len()], bound: 0 };
        }
        if let Self::Narrow { values, bound } = self {
            match i64::try_from(more.saturating_add((*bound).into())) {
                Ok(total) => *bound = total as u64,
                Err(_) => *self = Self::Wide(values.iter().map(|&value| value.into()).collect()),
            }
        }
    }

    fn bound(&self) -> u128 {
        match self {
            Self::Zeros(_) => 0,
            Self::Narrow { bound, .. } => (*bound).into(),
            Self::Wide(_) => u128::MAX,
        }
    }

    pub fn absorb(&mut self, other: &Self, targets: Targets<'_>) -> Result<()> {
        self.reserve(other.bound());
        match (self, other) {
            (Self::Zeros(_), _) | (_, Self::Zeros(_) | Self::Narrow { bound: 0, .. }) => Ok(()),
            (Self::Narrow { values: totals, .. }, Self::Narrow { values, .. }) => {
                targets.merge(totals, values, |total, value| *total += value);
                Ok(())
            }
            (Self::Wide(totals), Self::Narrow { values, .. }) => {
                add_checked(totals, values, targets, i128::from)
            }
            (Self::Wide(totals), Self::Wide(values)) => add_checked(totals, values, targets, i128::from),
            (Self::Narrow { .. }, Self::Wide(_)) => unreachable!("reserve has widened the totals"),
        }
    }

    /// Adds `base + offset` for each offset, as they come out of a page, and spoils them. No offset
    /// exceeds `span`.
    pub fn absorb_offsets(
        &mut self,
        base: i128,
        span: u32,
        offsets: &mut [u32],
        targets: Targets<'_>,
    ) -> Result<()> {
        let magnitude = base.unsigned_abs().saturating_add(span.into());
        self.reserve(magnitude.saturating_mul(offsets.len() as u128));
        match (self, targets) {
            (Self::Zeros(_), _) => {}
            (Self::Wide(totals), _) => {
                return add_checked(totals, offsets, targets, |offset| base + i128::from(offset));
            }
            (Self::Narrow { values, .. }, Targets::Runs(runs)) => {
                add_runs(values, base as i64, span, offsets, runs)
            }
            (Self::Narrow { values, .. }, Targets::Each(_)) => {
                targets.merge(values, offsets, |total, &offset| *total += base as i64 + i64::from(offset));
            }
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Zeros(zeros) => zeros.len(),
            Self::Narrow { values, .. } => values.len(),
            Self::Wide(values) => values.len(),
        }
    }

    pub fn extend(&mut self, other: &Self, rows: Range<usize>) {
        self.reserve(other.bound());
        match (self, other) {
            (Self::Zeros(zeros), _) => zeros.resize(zeros.len() + rows.len(), ()),
            (Self::Narrow { values, .. }, Self::Zeros(_)) => values.resize(values.len() + rows.len(), 0),
            (Self::Wide(values), Self::Zeros(_)) => values.resize(values.len() + rows.len(), 0),
            (Self::Narrow { values, .. }, Self::Narrow { values: more, .. }) => values.extend(&more[rows]),
            (Self::Wide(values), Self::Narrow { values: more, .. }) => {
                values.extend(more[rows].iter().map(|&v| i128::from(v)))
            }
            (Self::Wide(values), Self::Wide(more)) => values.extend(&more[rows]),
            (Self::Narrow { .. }, Self::Wide(_)) => unreachable!("reserve has widened the values"),
        }
    }
}

fn add_runs(totals: &mut [i64], base: i64, span: u32, offsets: &mut [u32], runs: &[(u32, u32)]) {
    let starts = [0].into_iter().chain(runs.iter().map(|&(_, end)| end));
    let longest = runs.iter().zip(starts.clone()).map(|(&(_, end), start)| end - start).max().unwrap_or(0);
    // A loop per short run would be mispredicted at each end. Running totals need one loop, and
    // may wrap so long as no run's own total does.
    let running = longest < LONG_RUN && span.checked_mul(longest).is_some();
    if running {
        offsets.iter_mut().fold(0_u32, |total, offset| {
            *offset = total.wrapping_add(*offset);
            *offset
        });
    }
    vectorised(
        #[inline(always)]
        || {
            for (&(slot, end), start) in runs.iter().zip(starts) {
                let before = |row: u32| row.checked_sub(1).map_or(0, |last| offsets[last as usize]);
                let sum = match running {
                    true => before(end).wrapping_sub(before(start)).into(),
                    false => offsets[start as usize..end as usize]
                        .iter()
                        .map(|&offset| i64::from(offset))
                        .sum::<i64>(),
                };
                totals[slot as usize] += base * i64::from(end - start) + sum;
            }
        },
    );
}

fn add_checked<V: Copy>(
    totals: &mut [i128],
    values: &[V],
    targets: Targets<'_>,
    widen: impl Fn(V) -> i128,
) -> Result<()> {
    let mut overflowed = false;
    targets.merge(totals, values, |total, &value| {
        let (sum, overflow) = total.overflowing_add(widen(value));
        (*total, overflowed) = (sum, overflowed | overflow);
    });
    if overflowed { Err(overflow()) } else { Ok(()) }
}

pub(super) fn overflow() -> Error {
    Error::data("overflow: a sum has more than 38 digits")
}
