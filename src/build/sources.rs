//! The tables that a definition names, each with what the last build saw of it.

use std::sync::Arc;

use super::BuildOptions;
use super::star::Star;
use crate::error::{Place, Result};
use crate::expr::parse;
use crate::model::{Definition, Design, name};
use crate::source::Source;
use crate::store::{Catalog, SourceInfo, Version};

/// Each table in use once, the fact table first.
pub fn sources(
    definition: &Definition,
    options: &BuildOptions,
    earlier: Option<&Catalog>,
) -> Result<Vec<Arc<Source>>> {
    let given = options.tables.iter().map(|(name, _)| name.as_str());
    let known: Vec<&str> = given.chain(definition.tables.iter().map(|(name, _)| name.as_str())).collect();
    let mut used = vec![name::position("table", &definition.fact, known.iter().copied()).within(|| "fact")?];
    for join in &definition.joins {
        let at = name::position("table", &join.table, known.iter().copied()).within(|| "joins")?;
        used.extend((!used.contains(&at)).then_some(at));
    }
    let (expected, toml) = (expected_names(definition), definition.to_toml()?);
    let read_alike = !options.rebuild && earlier.is_some_and(|catalog| catalog.definition == toml);
    let source = |(nth, &at): (usize, &usize)| {
        let Some(listed) = at.checked_sub(options.tables.len()) else {
            return Source::in_memory(known[at], options.tables[at].1.clone()).map(Arc::new);
        };
        let mut built = earlier.into_iter().flat_map(|catalog| &catalog.sources);
        let built = if nth == 0 {
            built.next()
        } else {
            built.skip(1).find(|built| name::same(&built.table, known[at]))
        };
        let source =
            Source::new(known[at], definition.tables[listed].1.clone(), &definition.folder, expected.clone())
                .through(options.cluster.clone());
        Ok(Arc::new(source.since(built.filter(|built| !was_in_memory(built)).cloned(), read_alike)))
    };
    used.iter().enumerate().map(source).collect()
}

/// Fails if a definition does not bind to these tables.
pub fn check_binds(definition: &Definition, sources: &[Arc<Source>]) -> Result<()> {
    Star::bind(definition, &Design::sampled(definition)?, sources).map(drop)
}

/// The tables of a built cube, whose definition this is.
pub fn sources_as_built(version: &Version, definition: &Definition) -> Vec<Arc<Source>> {
    let (folder, expected) = (version.source_folder(), expected_names(definition));
    let source = |built: &SourceInfo| {
        let table =
            definition.table(&built.table).filter(|_| !was_in_memory(built)).cloned().unwrap_or_default();
        Arc::new(
            Source::new(&name::fold(&built.table), table, &folder, expected.clone())
                .since(Some(built.clone()), true),
        )
    };
    version.catalog.sources.iter().map(source).collect()
}

pub fn was_in_memory(built: &SourceInfo) -> bool {
    built.files.iter().any(|file| file.fingerprint.path.is_empty())
}

/// The names that a definition uses for columns, by which a header is told from a title above it.
fn expected_names(definition: &Definition) -> Vec<String> {
    let plain = definition
        .dimensions
        .iter()
        .filter(|dimension| dimension.expr.is_none())
        .map(|dimension| dimension.name.clone());
    let sql = (definition.dimensions.iter().filter_map(|dimension| dimension.expr.as_ref()))
        .chain(&definition.filter)
        .chain(definition.joins.iter().flat_map(|join| [&join.on].into_iter().chain(&join.as_of)))
        .chain(definition.measures.iter().map(|(_, sql)| sql));
    let mut names: Vec<String> = sql
        .filter_map(|sql| parse::expression(sql).ok())
        .flat_map(|sql| parse::names(&sql))
        .filter_map(|mut parts| Some(parts.pop()?.value))
        .chain(plain)
        .collect();
    names.sort();
    names.dedup();
    names
}
