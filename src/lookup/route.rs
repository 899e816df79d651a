//! Chooses the stored cuboid that is cheapest to read.

use super::Reader;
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

impl Reader {
    /// The cost and the position of the cheapest cuboid that holds `needed`. The base cuboid always does.
    pub(super) fn route(
        &self,
        needed: CuboidId,
        narrowing: impl Fn(usize) -> Option<Narrowing>,
    ) -> (f64, usize) {
        let narrowings: Vec<_> = (0..self.schema().dimensions.len()).map(narrowing).collect();
        let cuboids = self.schema().cuboids.iter().zip(&self.info().cuboids).enumerate();
        let costs =
            cuboids.filter(|(_, (cuboid, _))| cuboid.id.covers(needed)).map(|(at, (cuboid, size))| {
                // Seeking can stop after any column: `prefixes` key ranges are sought, and `cells` read.
                let (mut prefixes, mut cells) = (f64::from(size.shards), size.cells as f64);
                let mut cost = cells + SEEK_CELLS;
                for &dimension in &cuboid.columns {
                    let Narrowing { share, ranges } =
                        narrowings[dimension].unwrap_or(Narrowing { share: 1.0, ranges: 1.0 });
                    cells *= share;
                    cost = cost.min(prefixes * ranges * SEEK_CELLS + cells);
                    prefixes *= (self.dimension(dimension).values() as f64 * share).max(1.0);
                }
                (cost, size.cells, at)
            });
        costs
            .min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))
            .map_or((0.0, 0), |(cost, _, at)| (cost, at))
    }
}
