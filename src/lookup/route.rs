//! Chooses the stored cuboid that is cheapest to read.

use smallvec::SmallVec;

use super::scan::Read;
use super::{Part, Reader, Sets};
use crate::model::CuboidId;

/// Reaching a key range costs about as much as reading this many cells.
const SEEK_CELLS: f64 = 256.0;

/// How a filter narrows one dimension.
#[derive(Clone, Copy)]
pub struct Narrowing {
    /// The part of its values that remain.
    pub share: f64,
    pub ranges: f64,
}

/// Roughly the cells that it takes to read a cuboid, given each rowkey column's number of values.
#[inline]
pub fn read_cost(
    mut cells: f64,
    shards: f64,
    columns: impl Iterator<Item = (f64, Option<Narrowing>)>,
) -> f64 {
    // Seeking can stop after any column: `prefixes` key ranges are sought, and `cells` read.
    let (mut prefixes, mut cost) = (shards, cells + SEEK_CELLS);
    for (values, narrowing) in columns {
        let Narrowing { share, ranges } = narrowing.unwrap_or(Narrowing { share: 1.0, ranges: 1.0 });
        cells *= share;
        cost = cost.min(prefixes * ranges * SEEK_CELLS + cells);
        prefixes *= (values * share).max(1.0);
    }
    cost
}

impl Reader {
    /// The cost of a read, and each segment's share of it. A segment that needs the same columns as
    /// the one before it is read in the same way.
    pub(super) fn routed<'a, 's>(
        &self,
        by: &[usize],
        targets: &'s [(Part<'a>, Sets)],
    ) -> (f64, SmallVec<[Read<'a, 's>; 1]>) {
        let (mut cost, mut reads, mut last) = (0.0, SmallVec::new(), None);
        for &(part, ref sets) in targets {
            let needed = self.schema().holding(by.iter().copied().chain(sets.dimensions()));
            let suits = |&(then, (_, cuboid)): &(_, (f64, usize))| {
                then == needed && part.info.cuboids[cuboid].shards > 0 && part.info.range.start > i64::MIN
            };
            let (own, cuboid) =
                last.filter(suits).map_or_else(|| part.cheapest(needed, sets), |(_, route)| route);
            // The segment of the rows without a time says little about the others.
            last = (part.info.range.start > i64::MIN).then_some((needed, (own, cuboid)));
            cost += own;
            reads.push(Read { part, cuboid, sets });
        }
        (cost, reads)
    }
}

impl Part<'_> {
    pub(super) fn cheapest(self, needed: CuboidId, sets: &Sets) -> (f64, usize) {
        self.route(needed, |dimension| {
            let (codes, all) = (sets.set(dimension)?, self.stored(dimension));
            let share = (codes.size() / all.codes().size()).max(1.0 / (all.values() + 1) as f64);
            Some(Narrowing { share, ranges: codes.ranges().len() as f64 })
        })
    }

    /// The cost and the position of the cheapest cuboid that holds `needed`. The base cuboid always does.
    pub(super) fn route(
        self,
        needed: CuboidId,
        narrowing: impl Fn(usize) -> Option<Narrowing>,
    ) -> (f64, usize) {
        let narrowings: Vec<_> = (0..self.info.dimensions.len()).map(narrowing).collect();
        let cuboids = self.schema().cuboids.iter().zip(&self.info.cuboids).enumerate();
        let usable = cuboids.filter(|(_, (cuboid, size))| size.shards > 0 && cuboid.id.covers(needed));
        let costs = usable.map(|(at, (cuboid, size))| {
            let columns = cuboid.columns.iter().map(|&at| (self.stored(at).values() as f64, narrowings[at]));
            (read_cost(size.cells as f64, size.shards.into(), columns), size.cells, at)
        });
        costs
            .min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))
            .map_or((0.0, 0), |(cost, _, at)| (cost, at))
    }
}
