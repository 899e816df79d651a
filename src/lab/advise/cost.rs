//! What a query would cost on a cuboid that is not built, in cells, as the router reckons it.

use smallvec::SmallVec;

use super::demand::Demand;
use super::dependencies::Dependencies;
use crate::build::Estimate;
use crate::lookup::{Narrowing, read_cost};
use crate::store::LoggedFilter;

/// Adding up a cell costs about as much as passing over this many.
const ADDING: f64 = 6.0;
pub const SHARDS: f64 = 4.0;

#[derive(Clone)]
pub struct Costs<'a> {
    pub estimate: &'a Estimate,
    pub pairs: &'a Dependencies,
    /// The rowkey order. Empty takes each cuboid's own.
    pub order: Vec<usize>,
    pub shard_by: Option<usize>,
}

impl<'a> Costs<'a> {
    pub fn new(estimate: &'a Estimate, pairs: &'a Dependencies) -> Self {
        Self { estimate, pairs, order: Vec::new(), shard_by: estimate.schema.shard_by }
    }

    pub fn values(&self, dimension: usize) -> f64 {
        self.estimate.schema.cardinalities[dimension].max(1) as f64
    }

    /// `None` if the cuboid at this position cannot answer.
    pub fn of(&self, cuboid: usize, demand: &Demand) -> Option<f64> {
        let (layout, settles) = (&self.estimate.schema.cuboids[cuboid], &self.pairs.settles);
        let mut cells =
            layout.id.covers(demand.needed).then(|| self.estimate.sizes.cuboids[cuboid].size.cells as f64)?;
        let narrowing = |(at, filter): &(usize, LoggedFilter)| {
            let ranges = filter.ranges as f64;
            let share = filter.one_in.map_or(ranges / self.values(*at), |one_in| 1.0 / one_in as f64);
            (*at, Narrowing { share: share.min(1.0), ranges })
        };
        let mut filters = SmallVec::<[_; 8]>::from_iter(demand.filters.iter().map(narrowing));
        let selected = cells * filters.iter().map(|(_, own)| own.share).product::<f64>();
        let page = f64::from(self.estimate.schema.cells_per_page);
        let sharded = self.shard_by.filter(|&at| layout.id.has(at) && cells >= SHARDS * page);
        let mut shards = if sharded.is_some() { SHARDS } else { 1.0 };
        let is_key = |&(at, ref filter): &(usize, LoggedFilter)| {
            Some(at) == sharded && (filter.ranges, filter.one_in) == (1, None)
        };
        if let Some(at) = demand.filters.iter().position(is_key) {
            (cells, shards, filters[at].1.share) =
                (cells / SHARDS, 1.0, (filters[at].1.share * SHARDS).min(1.0));
        }
        let order = if self.order.is_empty() { &layout.columns } else { &self.order };
        let mut before = SmallVec::<[usize; 16]>::new();
        let columns = order.iter().filter(|&&at| layout.id.has(at)).map(|&at| {
            // Under a dimension that settles it a column has one value, and under one that it settles a share of them.
            let coarser =
                before.iter().filter(|&&other| settles[at].has(other)).map(|&other| self.values(other));
            let settled = before.iter().any(|&other| settles[other].has(at));
            let values = if settled { 1.0 } else { (self.values(at) / coarser.fold(1.0, f64::max)).max(1.0) };
            before.push(at);
            // Pages are passed over for a filter on a later column that this one settles, as for one on this.
            let own = filters.iter().position(|&(other, _)| other == at);
            let own = own.or_else(|| filters.iter().position(|&(other, _)| settles[at].has(other)));
            let own = own.map(|own| filters.remove(own)).map(|(other, own)| Narrowing {
                ranges: if other == at { own.ranges } else { values * own.share }.max(1.0),
                ..own
            });
            (values, own)
        });
        Some(read_cost(cells, shards, columns) + ADDING * selected)
    }

    /// The cheapest of `cuboids` for a query, with its cost. They include the base cuboid.
    pub fn cheapest(&self, cuboids: &[usize], demand: &Demand) -> (usize, f64) {
        let each = cuboids.iter().filter_map(|&at| Some((at, self.of(at, demand)?)));
        each.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
    }

    /// The mean cost of a query.
    pub fn mean(&self, cuboids: &[usize], demands: &[Demand]) -> f64 {
        let total = demands.iter().map(|demand| demand.weight * self.cheapest(cuboids, demand).1);
        total.sum::<f64>() / demands.iter().map(|demand| demand.weight).sum::<f64>().max(f64::MIN_POSITIVE)
    }
}
