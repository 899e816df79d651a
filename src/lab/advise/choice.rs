//! Which cuboids are worth their bytes. As Kylin's Cube Planner does, it takes the best bargain, again and again.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::cost::Costs;
use super::demand::Demand;
use super::dependencies::Dependencies;
use crate::build::Estimate;
use crate::model::CuboidId;

/// The most unions of two shapes that are sized.
const MOST_UNIONS: usize = 1000;
/// A cuboid must bring some query down to this share of its cost.
const WORTHWHILE: f64 = 0.8;

/// Bytes on disk.
pub struct Bytes {
    /// Whatever is stored.
    pub fixed: f64,
    pub each: Vec<f64>,
}

/// Each shape's own cuboid, and those that two of the commonest can share.
pub fn candidates(demands: &[Demand], pairs: &Dependencies) -> BTreeSet<CuboidId> {
    let (mut ranked, mut all) = (Vec::from_iter(demands), BTreeSet::new());
    ranked.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let own = &Vec::from_iter(
        ranked.iter().map(|demand| pairs.closure(demand.needed)).filter(|&id| all.insert(id)),
    );
    let unions = (0..own.len()).flat_map(|at| own[..at].iter().map(move |&other| own[at] | other));
    unions.filter(|&id| all.insert(id)).take(MOST_UNIONS).for_each(drop);
    all
}

pub fn bytes(Estimate { sizes, .. }: &Estimate) -> Bytes {
    let raw = Vec::from_iter(sizes.cuboids.iter().map(|own| own.size.bytes as f64));
    let fixed = (sizes.blob_bytes + sizes.dimensions.iter().map(|&(_, bytes)| bytes).sum::<u64>()) as f64;
    let on_disk = (sizes.bytes as f64 / (fixed + raw.iter().sum::<f64>()).max(1.0)).min(1.1);
    Bytes { fixed: fixed * on_disk, each: raw.into_iter().map(|bytes| bytes * on_disk).collect() }
}

/// The smallest cuboid for each query, and the base cuboid.
pub fn nearest(Estimate { schema, sizes, .. }: &Estimate, demands: &[Demand]) -> Vec<usize> {
    let smallest = |demand: &Demand| {
        let covering = (0..schema.cuboids.len()).filter(|&at| schema.cuboids[at].id.covers(demand.needed));
        covering.min_by_key(|&at| sizes.cuboids[at].size.cells)
    };
    BTreeSet::from_iter(demands.iter().filter_map(smallest).chain([schema.base()])).into_iter().collect()
}

/// The positions of the base cuboid, of `given`, and of the best others that fit in `room`, in order.
pub fn greedy(
    costs: &Costs<'_>,
    demands: &[Demand],
    bytes: &Bytes,
    given: &[usize],
    room: f64,
) -> Vec<usize> {
    let answered = |cuboid: usize| {
        Vec::from_iter(
            demands.iter().enumerate().filter_map(|(at, demand)| Some((at, costs.of(cuboid, demand)?))),
        )
    };
    let (answers, base): (Vec<_>, _) =
        ((0..bytes.each.len()).into_par_iter().map(answered).collect(), costs.estimate.schema.base());
    let mut chosen = BTreeSet::from_iter(given.iter().copied().chain([base]));
    // A later choice can make an earlier one idle, and its bytes are then spent again.
    for _ in 0..3 {
        let mut best = vec![(base, f64::MAX); demands.len()];
        let take = |best: &mut [(usize, f64)], cuboid: usize| {
            for &(at, cost) in &answers[cuboid] {
                best[at] = if cost < best[at].1 { (cuboid, cost) } else { best[at] };
            }
        };
        chosen.iter().for_each(|&cuboid| take(&mut best, cuboid));
        let mut left = room - bytes.fixed - chosen.iter().map(|&at| bytes.each[at]).sum::<f64>();
        loop {
            let bargain = |cuboid: usize| {
                let saved = answers[cuboid]
                    .iter()
                    .map(|&(at, cost)| demands[at].weight * (best[at].1 - cost).max(0.0));
                let worthwhile = answers[cuboid].iter().any(|&(at, cost)| cost < WORTHWHILE * best[at].1);
                worthwhile.then(|| (cuboid, saved.sum::<f64>() / bytes.each[cuboid].max(1.0)))
            };
            let affordable = (0..answers.len()).filter(|&cuboid| bytes.each[cuboid] <= left);
            let Some((cuboid, _)) = affordable.filter_map(bargain).max_by(|a, b| a.1.total_cmp(&b.1)) else {
                break;
            };
            take(&mut best, cuboid);
            left -= bytes.each[cuboid];
        }
        chosen = best.iter().map(|&(cuboid, _)| cuboid).chain(given.iter().copied()).chain([base]).collect();
    }
    chosen.into_iter().collect()
}
