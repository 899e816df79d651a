//! Warns, before its cuboids are made, of a new cube that will not fit the disk.

use indicatif::DecimalBytes;

use super::base::Base;
use super::estimate::of_star;
use super::pile::{Chunk, Pile};
use crate::model::{Definition, Design};
use crate::store::{Schema, Writer};

/// A state seldom takes more in a cell, nor a sketch for a row.
const STATE_BYTES: f64 = 4.0;
const SKETCH_BYTES: f64 = 8.0;

/// An estimate reads the files again, so it is made only if a generous bound does not fit.
pub fn check(writer: &Writer, base: Base<'_>, pile: &Pile, schema: &Schema, definition: &Definition) {
    let free = writer.store.free_bytes().into_iter().chain(base.options.disk).min();
    let Some((warn, free)) = base.options.on_warning.as_ref().zip(free) else { return };
    let periods = pile.periods.values().flatten();
    let cells = periods.clone().flat_map(|period| &period.chunks).map(Chunk::cells).sum::<usize>() as f64;
    let rows = periods.map(|period| period.rows).sum::<u64>() as f64;
    let sketches = schema.states.iter().filter(|state| state.kind.is_sketch()).count() as f64;
    let bounds = schema.cuboids.iter().map(|cuboid| {
        let values = cuboid.columns.iter().map(|&at| schema.cardinalities[at] as f64 + 1.0);
        let key = values.clone().map(f64::log2).sum::<f64>() / 8.0 + 64.0 / f64::from(schema.cells_per_page);
        let possible = values.product::<f64>() * pile.periods.len() as f64;
        cells.min(possible) * (key + schema.states.len() as f64 * STATE_BYTES)
            + rows * sketches * SKETCH_BYTES
    });
    if bounds.sum::<f64>() <= free as f64 {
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
