//! Warns, before its cuboids are made, of a new cube that will not fit the disk.

use indicatif::DecimalBytes;

use super::base::Base;
use super::census::{SEGMENT, census_of_chunks};
use super::estimate::of_star;
use super::pile::Pile;
use crate::model::{CuboidId, Definition, Design};
use crate::store::{Schema, Writer};

/// A state seldom takes more in a cell, nor a sketch for a row.
const STATE_BYTES: f64 = 4.0;
const SKETCH_BYTES: f64 = 8.0;

/// An estimate reads the files again, so it is made only if two generous bounds do not fit: first with the
/// most cells that each cuboid could have, and then with a count of them.
pub fn check(writer: &Writer, base: Base<'_>, pile: &Pile, schema: &Schema, definition: &Definition) {
    let free = writer.store.free_bytes().into_iter().chain(base.options.disk).min();
    let Some((warn, free)) = base.options.on_warning.as_ref().zip(free) else { return };
    let periods = pile.periods.values().flatten();
    let chunks = Vec::from_iter(periods.clone().flat_map(|period| &period.chunks));
    let rows = periods.map(|period| period.rows).sum::<u64>() as f64;
    let sketches = schema.states.iter().filter(|state| state.kind.is_sketch()).count() as f64;
    let keys =
        |id: CuboidId| id.dimensions().map(|at| schema.cardinalities[at] as f64 + 1.0).product::<f64>();
    let ids = || schema.cuboids.iter().map(|cuboid| cuboid.id);
    let fits = |cells: &dyn Fn(CuboidId) -> f64| {
        let rest = 64.0 / f64::from(schema.cells_per_page) + schema.states.len() as f64 * STATE_BYTES;
        let bytes = |id| cells(id) * (keys(id).log2() / 8.0 + rest) + rows * sketches * SKETCH_BYTES;
        ids().map(bytes).sum::<f64>() <= free as f64
    };
    let most = chunks.iter().map(|chunk| chunk.cells()).sum::<usize>() as f64;
    let segment = base.star.segmenting.map_or(CuboidId(0), |_| SEGMENT);
    if fits(&|id| most.min(keys(id) * pile.periods.len() as f64))
        || census_of_chunks(base, &chunks, ids().map(|id| id | segment).collect())
            .is_ok_and(|census| fits(&|id| census.cells[&(id | segment)]))
    {
        return;
    }
    // Whatever stops an estimate is the build's to report.
    let estimate = Design::of(definition)
        .and_then(|design| of_star(base.star, base.lookups, definition, &design, base.options));
    if let Some(bytes) = estimate.ok().map(|estimate| estimate.sizes.bytes).filter(|&bytes| bytes > free) {
        warn(format!(
            "the cube will take about {}, and there is room for {}; `estimate` shows its cuboids, and \
             `advise --budget` chooses among them",
            DecimalBytes(bytes),
            DecimalBytes(free),
        ));
    }
}
