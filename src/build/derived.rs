//! Copies the lookup columns that derived dimensions are found in.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::lookups::{Lookups, coded, marks_misses};
use super::star::Star;
use crate::codec::record;
use crate::error::{Place, Result};
use crate::lookup::DerivedTable;
use crate::model::{Value, Values};
use crate::speed::gather;
use crate::store::{DerivedInfo, Draft};

/// Writes the copies, unless there are none or `earlier` has just these.
pub fn save(
    star: &Star,
    lookups: &Lookups,
    draft: &Draft,
    earlier: Option<&DerivedInfo>,
) -> Result<Option<DerivedInfo>> {
    let (mut tables, mut witnesses) = (Vec::new(), vec![None; star.joins.len()]);
    for (at, (join, table)) in star.joins.iter().zip(&lookups.tables).enumerate() {
        let own = (star.dimensions.len()..)
            .zip(&star.derived)
            .filter(|(_, (_, bound))| bound.only_table() == Some(at + 1));
        let Some((_, (first, _))) = own.clone().next() else { continue };
        let keys = join.keys.iter().map(|key| Value::from_array(&table.evaluate(key, table.rows)?));
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        // A key that its host's type cannot hold is no row's.
        let held = |row: usize| {
            let each = first
                .hosts
                .iter()
                .zip(&keys)
                .map(|(&host, values)| star.dimensions[host].0.kind.floor(&values[row]));
            each.map(|floor| floor.ok()?.filter(|&(_, exact)| exact).map(|(datum, _)| datum))
                .collect::<Option<Vec<_>>>()
        };
        let (mut rows, mut copy) =
            (Vec::new(), DerivedTable { keys: vec![Values::default(); keys.len()], columns: Vec::new() });
        for (row, key) in (0..table.rows).filter_map(|row| Some((row as u32, held(row)?))) {
            rows.push(row);
            copy.keys.iter_mut().zip(key).for_each(|(values, datum)| values.push(datum));
        }
        rows.push(table.rows as u32);
        for (position, (dimension, bound)) in own {
            let values = star.explain(bound, table.evaluate(bound, table.rows + 1));
            let (codes, values) = coded(&values.within(|| format!("dimension `{}`", dimension.name))?)?;
            witnesses[at] = witnesses[at].or(marks_misses(&codes).then_some(position));
            copy.columns.push((position, Arc::unwrap_or_clone(values), gather(&codes, &rows)));
        }
        tables.push(copy);
    }
    let mut bytes = Vec::new();
    record::write(&tables, &mut bytes);
    let hash = xxh3_64(&bytes);
    let blob = || {
        earlier
            .filter(|earlier| earlier.hash == hash)
            .map_or_else(|| draft.blob(&tables), |same| Ok(same.blob))
    };
    (!tables.is_empty()).then(|| Ok(DerivedInfo { blob: blob()?, hash, witnesses })).transpose()
}
