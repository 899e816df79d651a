//! Which cuboids an aggregation group asks for: all of them, or a sample where they are too many.

use std::collections::{BTreeMap, BTreeSet};

use super::CuboidId;
use crate::error::{Error, Result};

pub const MAX_CUBOIDS: usize = 32_768;
/// The size of a sample.
const DRAWS: usize = 1024;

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

    pub fn contains(&self, cuboid: CuboidId) -> bool {
        let held = self.units.iter().filter_map(|unit| unit.iter().rfind(|&&part| cuboid.covers(part)));
        held.clone().count() <= self.most_units
            && held.fold(self.mandatory, |all, &part| all | part) == cuboid
    }

    /// At `[n][k]`, how many ways there are to take at most k of the first n units.
    fn ways(&self) -> Vec<Vec<f64>> {
        let mut ways = vec![vec![1.0; self.most_units.min(self.units.len()) + 1]];
        for (before, unit) in self.units.iter().enumerate() {
            let taking = [0.0].iter().chain(&ways[before]).map(|ways| ways * unit.len() as f64);
            ways.push(ways[before].iter().zip(taking).map(|(leaving, taking)| leaving + taking).collect());
        }
        ways
    }

    /// Any one of its cuboids, each as likely as another.
    fn draw(&self, ways: &[Vec<f64>], random: &mut fastrand::Rng) -> CuboidId {
        let (mut cuboid, mut room) = (self.mandatory, ways[0].len() - 1);
        for (before, unit) in self.units.iter().enumerate().rev() {
            if random.f64() * ways[before + 1][room] >= ways[before][room] {
                (cuboid, room) = (cuboid | unit[random.usize(..unit.len())], room - 1);
            }
        }
        cuboid
    }
}

/// Some of the groups' cuboids, each with how many it stands for. One that several groups have is drawn
/// more often, and so counts for less (Karp and Luby's method).
pub fn sample(groups: &[&Rules]) -> BTreeMap<CuboidId, f64> {
    let (mut random, mut drawn) = (fastrand::Rng::with_seed(1), BTreeMap::new());
    let ways = Vec::from_iter(groups.iter().map(|group| group.ways()));
    let count = |ways: &Vec<Vec<f64>>| ways[ways.len() - 1][ways[0].len() - 1];
    let total: f64 = ways.iter().map(count).sum();
    for (group, ways) in groups.iter().zip(&ways) {
        let draws = (count(ways) / total * DRAWS as f64).ceil();
        for _ in 0..draws as usize {
            let cuboid = group.draw(ways, &mut random);
            let having = groups.iter().filter(|group| group.contains(cuboid)).count();
            *drawn.entry(cuboid).or_default() += count(ways) / draws / having as f64;
        }
    }
    drawn
}

pub fn check_count(cuboids: usize) -> Result<()> {
    if cuboids <= MAX_CUBOIDS {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "this gives more than {MAX_CUBOIDS} cuboids; split the dimensions among several smaller \
         [[groups]], or give the group mandatory, hierarchies, joints or max_dimensions; \
         `estimate` sizes it as it is"
    )))
}
