//! A dimension's code, and sets of them.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

/// The limbs of one encoded value. Codes of one dimension compare as their values do, and
/// NULL's is all zeros.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Vec<u32>", into = "Vec<u32>")]
pub struct Code(pub SmallVec<[u32; 2]>);

impl Code {
    pub fn null(limbs: usize) -> Self {
        Self(smallvec![0; limbs])
    }

    pub fn of(limb: u32) -> Self {
        Self(SmallVec::from_buf_and_len([limb, 0], 1))
    }

    pub fn next(mut self) -> Option<Self> {
        step(&mut self.0, u32::overflowing_add).then_some(self)
    }

    pub fn previous(mut self) -> Option<Self> {
        step(&mut self.0, u32::overflowing_sub).then_some(self)
    }

    /// The code as a number, roughly, for estimating how much a range holds.
    fn position(&self) -> f64 {
        self.0.iter().fold(0.0, |high, &limb| high * 2_f64.powi(32) + f64::from(limb))
    }
}

/// Moves by one, with carry. False if that ran off the end.
fn step(limbs: &mut [u32], by: impl Fn(u32, u32) -> (u32, bool)) -> bool {
    limbs.iter_mut().rev().any(|limb| {
        let carry;
        (*limb, carry) = by(*limb, 1);
        !carry
    })
}

impl From<Vec<u32>> for Code {
    fn from(limbs: Vec<u32>) -> Self {
        Self(limbs.into())
    }
}

impl From<Code> for Vec<u32> {
    fn from(code: Code) -> Self {
        code.0.into_vec()
    }
}

/// A set of one dimension's codes, as sorted, disjoint, inclusive ranges.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(Code, Code)>", into = "Vec<(Code, Code)>")]
pub struct CodeSet(SmallVec<[(Code, Code); 1]>);

impl CodeSet {
    /// The codes from `low` to `high`; empty if either is missing or they cross.
    pub fn between(low: Option<Code>, high: Option<Code>) -> Self {
        Self(low.zip(high).filter(|(low, high)| low <= high).into_iter().collect())
    }

    pub fn only(code: Code) -> Self {
        Self(SmallVec::from_buf([(code.clone(), code)]))
    }

    pub fn ranges(&self) -> &[(Code, Code)] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The least and the greatest code.
    pub fn hull(&self) -> Option<(&Code, &Code)> {
        Some((&self.0.first()?.0, &self.0.last()?.1))
    }

    /// Roughly how many codes it holds.
    pub fn size(&self) -> f64 {
        self.0.iter().map(|(low, high)| (high.position() - low.position()).max(0.0) + 1.0).sum()
    }

    /// The ranges that end at or after `code`.
    #[inline]
    pub fn ranges_from(&self, code: &[u32]) -> &[(Code, Code)] {
        &self.0[self.0.partition_point(|(_, high)| *high.0 < *code)..]
    }

    #[inline]
    pub fn contains(&self, code: &[u32]) -> bool {
        self.ranges_from(code).first().is_some_and(|(low, _)| *low.0 <= *code)
    }

    /// Raises `code` to the least member above it. False, with `code` spoilt, if there is none.
    pub fn advance(&self, code: &mut [u32]) -> bool {
        if !step(code, u32::overflowing_add) {
            return false;
        }
        let Some((low, _)) = self.ranges_from(code).first() else { return false };
        if *code < *low.0 {
            code.copy_from_slice(&low.0);
        }
        true
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let (mut ours, mut theirs, mut both) = (self.ranges(), other.ranges(), SmallVec::new());
        while let ([a, after_a @ ..], [b, after_b @ ..]) = (ours, theirs) {
            let (low, high) = ((&a.0).max(&b.0), (&a.1).min(&b.1));
            if low <= high {
                both.push((low.clone(), high.clone()));
            }
            if a.1 < b.1 { ours = after_a } else { theirs = after_b }
        }
        Self(both)
    }

    pub fn union(sets: impl IntoIterator<Item = Self>) -> Self {
        sets.into_iter().flat_map(|set| set.0).collect()
    }

    /// The members that are not in `other`.
    pub fn without(&self, other: &Self) -> Self {
        let Some((low, high)) = self.hull() else { return Self::default() };
        let starts =
            [Some(low.clone())].into_iter().chain(other.0.iter().map(|range| range.1.clone().next()));
        let ends = other.0.iter().map(|range| range.0.clone().previous()).chain([Some(high.clone())]);
        self.intersection(&Self::union(starts.zip(ends).map(|(low, high)| Self::between(low, high))))
    }
}

impl FromIterator<(Code, Code)> for CodeSet {
    fn from_iter<I: IntoIterator<Item = (Code, Code)>>(ranges: I) -> Self {
        let mut ranges: SmallVec<[_; 1]> = ranges.into_iter().collect();
        ranges.sort();
        ranges.dedup_by(|(low, high), (_, end)| {
            let touches = end.clone().next().is_none_or(|after| *low <= after);
            if touches && high > end {
                std::mem::swap(high, end);
            }
            touches
        });
        Self(ranges)
    }
}

impl From<Vec<(Code, Code)>> for CodeSet {
    fn from(ranges: Vec<(Code, Code)>) -> Self {
        ranges.into_iter().collect()
    }
}

impl From<CodeSet> for Vec<(Code, Code)> {
    fn from(set: CodeSet) -> Self {
        set.0.into_vec()
    }
}
