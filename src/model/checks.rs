//! What is wrong with a definition's names, tables and numbers, whatever its cuboids.

use super::{CuboidId, Definition, check_url, name};
use crate::error::{Error, Place, Result};

pub fn check_range(key: &str, value: u32, most: u32) -> Result<()> {
    if (1..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(format!("{key} is {value}, and must be from 1 to {most}")))
}

pub fn check_names(definition: &Definition, dimensions: &[String], stored: usize) -> Result<()> {
    let refuse = |message: String| Err(Error::invalid(message));
    for (name, table) in &definition.tables {
        table.paths().try_for_each(check_url).within(|| format!("table `{name}`"))?;
    }
    if !name::fits_cube(&definition.name) {
        return refuse(format!("name: `{}` must be 1 to 128 letters, digits, `_` or `-`", definition.name));
    }
    if stored > CuboidId::MAX_DIMENSIONS {
        return refuse(format!(
            "dimensions: there are {stored}, and a cube holds at most {}",
            CuboidId::MAX_DIMENSIONS
        ));
    }
    if definition.measures.is_empty() {
        return refuse("measures: a cube needs at least one, such as rows = \"count(*)\"".into());
    }
    let columns = dimensions
        .iter()
        .chain(definition.measures.iter().chain(&definition.expressions).map(|(name, _)| name))
        .map(String::as_str);
    if let Some(twice) = name::repeated(columns) {
        return refuse(format!(
            "two dimensions, measures or expressions are named `{twice}`; rename one, \
             as in {{ name = \"other\", expr = \"table.{twice}\" }}"
        ));
    }
    if let Some(twice) = name::repeated(definition.tables.iter().map(|(name, _)| name.as_str())) {
        return refuse(format!("tables: two are named `{twice}`"));
    }
    let joined = |table: &str| definition.joins.iter().any(|join| name::same(&join.table, table));
    if let Some((lookup, _)) = definition.tables.iter().find(|(name, table)| table.expires && joined(name)) {
        return refuse(format!(
            "tables: `{lookup}` is a lookup table, and only a fact table's files can expire"
        ));
    }
    if let Some(join) =
        definition.joins.iter().find(|join| join.as_of.is_some() && definition.snapshot(join).is_none())
    {
        return refuse(format!(
            "joins: `as_of` needs table `{}` to have `snapshot`, the column that dates its copies",
            join.table
        ));
    }
    if definition.table(&definition.fact).is_some_and(|table| table.snapshot.is_some())
        && !joined(&definition.fact)
    {
        return refuse(format!(
            "tables: `{}` is the fact table, and only a lookup table takes `snapshot`",
            definition.fact
        ));
    }
    match name::repeated(definition.roles()) {
        Some(twice) => refuse(format!("joins: `{twice}` is used twice; give each role its own `as`")),
        None => Ok(()),
    }
}
