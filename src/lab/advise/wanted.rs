//! Adds the measures and the dimensions that missed queries wanted.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use indicatif::HumanCount;

use super::{PLANNED, listed, sized};
use crate::build::{BuildOptions, Estimate, check_binds, sources};
use crate::error::Result;
use crate::lab::proposal::{fresh_name, quoted};
use crate::model::{CuboidId, Definition, Design, Dimension, name};
use crate::source::Source;
use crate::store::LoggedQuery;

/// Adds all that bind, but no dimension with which the base cuboid would pass the budget. The shapes
/// then use the new dimensions' names, and want only the measures that are still missing. Gives the
/// sizes of the base cuboid and of all pairs of dimensions, as one segment.
pub fn add(
    next: &mut Definition,
    logged: &mut [LoggedQuery],
    budget: Option<u64>,
    reasons: &mut Vec<String>,
) -> Result<Estimate> {
    let tables = sources(next, &BuildOptions::default(), None)?;
    measures(next, &tables, logged, reasons)?;
    let mut added = dimensions(next, &tables, logged, reasons)?;
    loop {
        let stored = Design::of(next)?.stored_names();
        let pairs = (0..stored.len()).flat_map(|a| (0..=a).map(move |b| CuboidId::of([a, b])));
        let survey = sized(&Definition { cuboids: listed(&stored, pairs), segments: None, ..next.clone() })?;
        let (schema, base) = (&survey.schema, survey.sizes.cuboids[survey.schema.base()].size.bytes);
        let position = |own: &str| schema.dimension(own).unwrap_or_default();
        added.sort_by_key(|(own, _)| schema.cardinalities[position(own)]);
        let Some((dropped, _)) =
            added.pop_if(|_| budget.is_some_and(|budget| base as f64 > budget as f64 * PLANNED))
        else {
            reasons.extend(
                added
                    .iter()
                    .map(|(own, count)| format!("The dimension {own} is added: {count} queries wanted it.")),
            );
            return Ok(survey);
        };
        let values = HumanCount(schema.cardinalities[position(&dropped)]);
        reasons.push(format!(
            "Queries wanted the dimension {dropped}, but its {values} values do not fit the budget."
        ));
        next.dimensions.remove(schema.dimensions[position(&dropped)].declared);
    }
}

/// With how many queries wanted each, the most wanted first.
fn counted(logged: &[LoggedQuery], list: fn(&LoggedQuery) -> &Vec<String>) -> Vec<(String, u64)> {
    let mut counts = BTreeMap::<_, u64>::new();
    logged.iter().for_each(|query| {
        list(query).iter().for_each(|own| *counts.entry(own.clone()).or_default() += query.count)
    });
    let mut all = Vec::from_iter(counts);
    all.sort_by_key(|&(_, count)| Reverse(count));
    all
}

fn fresh(definition: &Definition, title: &str) -> Result<String> {
    let dimensions = Design::of(definition)?.dimensions;
    Ok(fresh_name(
        title,
        dimensions.iter().map(|(own, _)| own).chain(definition.measures.iter().map(|(own, _)| own)),
    ))
}

fn measures(
    definition: &mut Definition,
    tables: &[Arc<Source>],
    logged: &mut [LoggedQuery],
    reasons: &mut Vec<String>,
) -> Result<()> {
    for (sql, count) in counted(logged, |query| &query.wanted_measures) {
        if !definition.measures.iter().any(|(_, own)| name::same(own, &sql)) {
            let mut wider = definition.clone();
            wider.measures.push((fresh(definition, &sql)?, sql.clone()));
            if let Err(error) = check_binds(&wider, tables) {
                reasons.push(match sql.contains('?') {
                    true => format!(
                        "{count} queries wanted {sql}. The log keeps no constants, so add it by hand."
                    ),
                    false => format!("{count} queries wanted {sql}, which cannot be added: {error}."),
                });
                continue;
            }
            reasons.push(format!("The measure {sql} is added: {count} queries wanted it."));
            *definition = wider;
        }
        logged.iter_mut().for_each(|query| query.wanted_measures.retain(|own| *own != sql));
    }
    Ok(())
}

/// Gives each new one, with the queries that wanted it.
fn dimensions(
    definition: &mut Definition,
    tables: &[Arc<Source>],
    logged: &mut [LoggedQuery],
    reasons: &mut Vec<String>,
) -> Result<Vec<(String, u64)>> {
    let mut added = Vec::new();
    for (column, count) in counted(logged, |query| &query.wanted_dimensions) {
        let (role, bare) =
            column.rsplit_once('.').map_or((None, &*column), |(role, bare)| (Some(role), bare));
        let sql = Vec::from_iter(role.into_iter().chain([bare]).map(quoted)).join(".");
        // The log may be older than the definition.
        let is_it = |own: &Dimension| {
            own.expr.as_ref().map_or(name::same(&own.name, &column), |expr| name::same(expr, &sql))
        };
        let known =
            Design::of(definition)?.dimensions.into_iter().find(|&(_, at)| is_it(&definition.dimensions[at]));
        let title = known.as_ref().map_or(fresh(definition, bare)?, |(own, _)| own.clone());
        if known.is_none() {
            let mut wider = definition.clone();
            wider.dimensions.push(match title == bare {
                true => column.as_str().into(),
                false => Dimension { name: title.clone(), expr: Some(sql), ..Dimension::default() },
            });
            if let Err(error) = check_binds(&wider, tables) {
                reasons.push(format!(
                    "{count} queries wanted the dimension {column}, which cannot be added: {error}."
                ));
                continue;
            }
            added.push((title.clone(), count));
            *definition = wider;
        }
        for query in logged.iter_mut().filter(|query| query.wanted_dimensions.contains(&column)) {
            let uses =
                query.by.iter_mut().chain(query.filters.iter_mut().map(|filter| &mut filter.dimension));
            uses.filter(|own| **own == column).for_each(|own| own.clone_from(&title));
        }
    }
    Ok(added)
}
