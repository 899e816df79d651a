//! A set of dimensions as a bit mask.

use std::fmt;
use std::ops::BitOr;

use serde::{Deserialize, Serialize};

/// A cuboid's set of dimensions: bit i is the i-th declared dimension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CuboidId(pub u64);

impl CuboidId {
    /// The top bit is left free for the keys that are not cells.
    pub(crate) const MAX_DIMENSIONS: usize = 63;

    /// The cuboid of these dimensions.
    pub fn of(dimensions: impl IntoIterator<Item = usize>) -> Self {
        Self(dimensions.into_iter().fold(0, |mask, dimension| mask | 1 << dimension))
    }

    /// Whether it holds this dimension.
    pub fn has(self, dimension: usize) -> bool {
        self.0 >> dimension & 1 == 1
    }

    /// Whether it holds every dimension of `other`, and so can be rolled up to it.
    pub fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    /// Its dimensions, in declared order.
    pub fn dimensions(self) -> impl Iterator<Item = usize> {
        (0..self.0.checked_ilog2().map_or(0, |top| top as usize + 1)).filter(move |&d| self.has(d))
    }
}

impl BitOr for CuboidId {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for CuboidId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
