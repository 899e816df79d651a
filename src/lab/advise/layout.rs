//! The rowkey: its order, its encodings and its shards.

use indicatif::HumanCount;
use rayon::prelude::*;

use super::cost::{Costs, SHARDS};
use super::demand::Demand;
use crate::build::Estimate;
use crate::model::{ColumnType, Definition, Encoding, name};

/// A change must bring the mean cost down to this share, since the costs are only a model's.
const BETTER_ORDER: f64 = 0.995;
const BETTER_SHARDED: f64 = 0.9;
/// The most other orders that the search starts from.
const MOST_STARTS: usize = 6;
/// With fewer values for each shard, the shards come out uneven.
const VALUES_PER_SHARD: f64 = 64.0;
/// A smaller dictionary costs too little to give up.
const LARGE_DICTIONARY: u64 = 1 << 16;

/// The order that costs least, found by moving one dimension at a time, from the order so far and from
/// each filtered dimension in the lead.
pub fn order(costs: &Costs<'_>, cuboids: &[usize], demands: &[Demand]) -> Vec<usize> {
    let first = if costs.order.is_empty() { &costs.estimate.schema.rowkey } else { &costs.order };
    let filtered = Vec::from_iter(demands.iter().filter(|demand| !demand.filters.is_empty()));
    // The order seldom changes which cuboid answers.
    let routed = Vec::from_iter(filtered.iter().map(|demand| (costs.cheapest(cuboids, demand).0, *demand)));
    let total = |order: Vec<usize>| {
        let costs = Costs { order, ..costs.clone() };
        let each =
            routed.iter().filter_map(|&(cuboid, demand)| Some(demand.weight * costs.of(cuboid, demand)?));
        (each.sum::<f64>(), costs.order)
    };
    let is_filtered =
        |&at: &usize| filtered.iter().flat_map(|demand| &demand.filters).any(|&(own, _)| own == at);
    let movable = Vec::from_iter(first.iter().copied().filter(is_filtered));
    let moved = |order: &[usize], dimension: usize, to: usize| {
        let mut order = Vec::from_iter(order.iter().copied().filter(|&own| own != dimension));
        order.insert(to, dimension);
        order
    };
    let improved = |start: Vec<usize>| {
        let mut best = total(start);
        loop {
            let moves = movable
                .par_iter()
                .flat_map_iter(|&dimension| (0..first.len()).map(move |to| (dimension, to)));
            let next = moves
                .map(|(dimension, to)| total(moved(&best.1, dimension, to)))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            match next.filter(|next| next.0 < BETTER_ORDER * best.0) {
                Some(next) => best = next,
                None => return best,
            }
        }
    };
    let others = movable.iter().take(MOST_STARTS).map(|&dimension| improved(moved(first, dimension, 0)));
    others
        .fold(improved(first.clone()), |best, next| if next.0 < BETTER_ORDER * best.0 { next } else { best })
        .1
}

/// The dimension, if any, whose shards spare more reading than their seeks cost.
pub fn shard_by(costs: &Costs<'_>, cuboids: &[usize], demands: &[Demand]) -> Option<usize> {
    let mean = |shard_by| Costs { shard_by, ..costs.clone() }.mean(cuboids, demands);
    let varied = (0..costs.order.len()).filter(|&at| costs.values(at) >= VALUES_PER_SHARD * SHARDS);
    let best = varied.map(|at| (at, mean(Some(at)))).min_by(|a, b| a.1.total_cmp(&b.1));
    best.filter(|&(_, sharded)| sharded < BETTER_SHARDED * mean(None)).map(|(at, _)| at)
}

pub fn describe(costs: &Costs<'_>, cuboids: &[usize], demands: &[Demand]) -> [String; 2] {
    let (schema, own) = (&costs.estimate.schema, costs.mean(cuboids, demands));
    let gain = |other: Costs<'_>| other.mean(cuboids, demands) / own.max(1.0);
    let order = match costs.order == schema.rowkey {
        true => {
            "The rowkey goes from most values to fewest: no other order serves the filters better.".to_owned()
        }
        false => format!(
            "The rowkey leads with {}, for the filters. From most values to fewest, a query would cost {:.2} times as much.",
            schema.dimensions[costs.order[0]].name,
            gain(Costs { order: schema.rowkey.clone(), ..costs.clone() }),
        ),
    };
    let shards = match costs.shard_by {
        Some(at) => format!(
            "ShardBy is {}: it has many values, and an equality on it reads one shard. Without, a query would cost {:.2} times as much.",
            schema.dimensions[at].name,
            gain(Costs { shard_by: None, ..costs.clone() }),
        ),
        None => "Shards would spare these queries no reading.".to_owned(),
    };
    [order, shards]
}

/// A dictionary for values that lie far apart, and none for many numbers that lie close.
pub fn encodings(definition: &mut Definition, survey: &Estimate, reasons: &mut Vec<String>) {
    let cells = survey.sizes.cuboids[survey.schema.base()].size.cells;
    for ((own, &values), &spread) in
        survey.schema.stored().iter().zip(&survey.schema.cardinalities).zip(&survey.spreads)
    {
        let (encoding, why) = match own.encoding {
            _ if definition.dimensions[own.declared].derived => continue,
            Encoding::Dict
                if own.kind == ColumnType::Integer && values >= LARGE_DICTIONARY && spread <= 4.0 =>
            {
                (Encoding::Integer(8), "lie close together, so they pack as well without a dictionary")
            }
            Encoding::Dict | Encoding::Date | Encoding::Boolean => continue,
            _ if spread > 16.0 && values <= cells / 4 => {
                (Encoding::Dict, "lie far apart, and their ranks pack better")
            }
            _ => continue,
        };
        let is_own = |other: &str| name::same(name::last(other), &own.name);
        definition.rowkey.encodings.retain(|(other, _)| !is_own(other));
        definition.rowkey.encodings.push((own.name.clone(), encoding));
        reasons.push(format!(
            "{} is encoded as {encoding}, not {}: its {} values {why}.",
            own.name,
            own.encoding,
            HumanCount(values)
        ));
    }
}
