//! The schema of a bound definition.

use super::star::Star;
use crate::measure::Function;
use crate::model::{ColumnType, Design};
use crate::store::{Catalog, CuboidLayout, Schema};

pub fn schema(star: &Star, design: &Design, cardinalities: Vec<u64>) -> Schema {
    let rowkey = design.rowkey(&cardinalities);
    Schema {
        dimensions: star
            .dimensions
            .iter()
            .chain(&star.derived)
            .map(|(dimension, _)| dimension.clone())
            .collect(),
        states: star.states.iter().map(|(state, _)| state.clone()).collect(),
        measures: star.measures.clone(),
        cuboids: design
            .cuboids
            .iter()
            .map(|&id| CuboidLayout { id, columns: design.columns(id, &rowkey) })
            .collect(),
        cardinalities,
        rowkey,
        shard_by: design.shard_by,
        shards: design.shards,
        cells_per_page: design.cells_per_page,
        compression: design.compression,
        segmenting: design.segmenting,
    }
}

/// A sum of integers that can pass 64 bits is given as a decimal, so that no read overflows.
pub fn widen_sums(catalog: &mut Catalog) {
    for measure in &mut catalog.schema.measures {
        let magnitude: u128 =
            catalog.segments.iter().map(|segment| u128::from(segment.magnitudes[measure.state])).sum();
        if measure.function == Function::Sum
            && measure.result == ColumnType::Integer
            && i64::try_from(magnitude).is_err()
        {
            measure.result = ColumnType::Decimal { precision: ColumnType::MAX_DIGITS, scale: 0 };
        }
    }
}
