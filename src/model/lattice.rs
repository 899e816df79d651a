//! Which cuboids an aggregation group asks for.

use std::collections::BTreeSet;

use super::CuboidId;
use crate::error::{Error, Result};

pub const MAX_CUBOIDS: usize = 32_768;

/// An aggregation group with its names resolved.
#[derive(Clone, Debug)]
pub struct Rules {
    mandatory: CuboidId,
    /// For each plain dimension, joint or hierarchy, the non-empty sets of it that a cuboid may hold.
    units: Vec<Vec<CuboidId>>,
    most_units: usize,
}

impl Rules {
    /// The lists must be disjoint, and lie inside `includes`.
    pub fn new(
        includes: &[usize],
        mandatory: &[usize],
        hierarchies: &[Vec<usize>],
        joints: &[Vec<usize>],
        max_dimensions: Option<usize>,
    ) -> Self {
        let of = |dimensions: &[usize]| CuboidId::of(dimensions.iter().copied());
        let ruled = of(mandatory) | of(&hierarchies.concat()) | of(&joints.concat());
        let plain = includes.iter().filter(|&&d| !ruled.has(d)).map(|&d| vec![of(&[d])]);
        let runs = hierarchies.iter().map(|h| (1..=h.len()).map(|n| of(&h[..n])).collect());
        let wholes = joints.iter().filter(|j| !j.is_empty()).map(|j| vec![of(j)]);
        Self {
            mandatory: of(mandatory),
            units: plain.chain(runs).chain(wholes).collect(),
            most_units: max_dimensions.unwrap_or(usize::MAX),
        }
    }

    /// The group's cuboids. Stops as soon as there are too many.
    pub fn cuboids(&self) -> Result<BTreeSet<CuboidId>> {
        let mut found = vec![(self.mandatory, 0)];
        for unit in &self.units {
            for at in 0..found.len() {
                let (cuboid, used) = found[at];
                if used < self.most_units {
                    found.extend(unit.iter().map(|&part| (cuboid | part, used + 1)));
                }
            }
            check_count(found.len())?;
        }
        Ok(found.into_iter().map(|(cuboid, _)| cuboid).collect())
    }
}

pub fn check_count(cuboids: usize) -> Result<()> {
    if cuboids <= MAX_CUBOIDS {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "this gives more than {MAX_CUBOIDS} cuboids; split the dimensions among several smaller \
         [[groups]], or give the group mandatory, hierarchies, joints or max_dimensions"
    )))
}
