//! Which dimensions follow from which in the data, and the hierarchies and derived dimensions that makes.
//!
//! The counts are estimates, which is safe: a hierarchy only chooses what is stored, and a dimension is
//! derived only through its own join's key.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::build::Estimate;
use crate::model::{CuboidId, Definition, name};
use crate::store::LoggedQuery;

/// One dimension settles another if the pair has at most this many times its values.
const NEARLY: f64 = 1.025;
/// A dimension that is asked for is derived only if its key has at most this many times its values.
const CLOSE_TO_KEY: u64 = 4;

pub struct Dependencies {
    /// For each dimension, the others that its value settles.
    pub settles: Vec<CuboidId>,
    values: Vec<u64>,
}

impl Dependencies {
    /// Those among `stored`, given a survey of all their pairs. Nothing is said to follow from a
    /// dimension that is nearly unique.
    pub fn of(Estimate { schema, sizes, .. }: &Estimate, stored: &[String]) -> Self {
        let surveyed = Vec::from_iter(stored.iter().map(|own| schema.dimension(own).unwrap_or_default()));
        let cells = |a: usize, b: usize| {
            schema
                .cuboid(CuboidId::of([surveyed[a], surveyed[b]]))
                .map_or(f64::MAX, |at| sizes.cuboids[at].size.cells as f64)
        };
        let settles = |a: usize| {
            let follows =
                |&b: &usize| b != a && cells(a, b) <= (cells(a, a) * NEARLY).min(sizes.rows as f64 / 2.0);
            CuboidId::of((0..stored.len()).filter(follows))
        };
        Self {
            settles: (0..stored.len()).map(settles).collect(),
            values: surveyed.iter().map(|&at| schema.cardinalities[at]).collect(),
        }
    }

    /// With the dimensions that add no cell to it.
    pub fn closure(&self, id: CuboidId) -> CuboidId {
        id.dimensions().fold(id, |all, at| all | self.settles[at])
    }

    /// Chains in which each dimension is settled by the next. None is in two.
    pub fn hierarchies(&self) -> Vec<Vec<usize>> {
        let (mut free, mut chains) =
            (Vec::from_iter((0..self.values.len()).filter(|&at| self.values[at] > 1)), Vec::new());
        free.sort_by_key(|&at| Reverse(self.values[at]));
        while !free.is_empty() {
            let mut chain = vec![free.remove(0)];
            while let Some(next) = free.iter().position(|&at| self.settles[chain[0]].has(at)) {
                chain.insert(0, free.remove(next));
            }
            chains.extend((chain.len() > 1).then_some(chain));
        }
        chains
    }

    pub fn describe(&self, chains: &[Vec<usize>], stored: &[String]) -> Vec<String> {
        let describe = |chain: &Vec<usize>| {
            let names =
                Vec::from_iter(chain.iter().map(|&at| format!("{} ({})", stored[at], self.values[at])));
            format!(
                "{} is a hierarchy in the data, so a cuboid with one of them has the coarser too.",
                names.join(" > ")
            )
        };
        chains.iter().map(describe).collect()
    }
}

/// The dimensions that are not in `stored`, each with the positions there of those that it is found through.
pub fn hosts(survey: &Estimate, stored: &[String]) -> HashMap<String, CuboidId> {
    let schema = &survey.schema;
    let position = |&host: &usize| stored.iter().position(|own| *own == schema.dimensions[host].name);
    let each = schema.dimensions.iter().enumerate().filter(|(_, own)| !stored.contains(&own.name));
    let through = each.map(|(at, own)| (own, survey.hosts.get(at).unwrap_or(&own.hosts)));
    through
        .map(|(own, hosts)| (name::fold(&own.name), CuboidId::of(hosts.iter().filter_map(position))))
        .collect()
}

/// Derives the dimensions that their join's key gives, unless queries would then read many more cells.
pub fn derive(
    definition: &mut Definition,
    survey: &Estimate,
    logged: &[LoggedQuery],
    reasons: &mut Vec<String>,
) {
    let (schema, values) = (&survey.schema, &survey.schema.cardinalities);
    let keys = CuboidId::of(
        survey.hosts.iter().chain(schema.dimensions.iter().map(|own| &own.hosts)).flatten().copied(),
    );
    for (at, (own, hosts)) in schema.stored().iter().zip(&survey.hosts).enumerate() {
        let is_own = |other: &String| name::same(name::last(other), &own.name);
        let asks = |query: &LoggedQuery| {
            query.by.iter().chain(query.filters.iter().map(|filter| &filter.dimension)).any(is_own)
        };
        let (asked, is_time) = (
            logged.is_empty() || logged.iter().any(asks),
            definition.segments.iter().any(|rules| is_own(&rules.column)),
        );
        let close = hosts.iter().fold(1_u64, |all, &host| all.saturating_mul(values[host]))
            <= CLOSE_TO_KEY * values[at];
        if hosts.is_empty() || keys.has(at) || is_time || own.grain.is_some() || asked && !close {
            continue;
        }
        definition.rowkey.encodings.retain(|(other, _)| !is_own(other));
        definition.dimensions[own.declared].derived = true;
        let key =
            Vec::from_iter(hosts.iter().map(|&host| schema.dimensions[host].name.as_str())).join(" and ");
        let why = if close { "has few more values" } else { "is stored anyway, and no query asked for it" };
        reasons.push(format!("{} is derived: it follows from {key}, which {why}.", own.name));
    }
}
