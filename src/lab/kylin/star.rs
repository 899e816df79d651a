//! A Kylin model's tables and joins, and the several ways in which its metadata names a column.

use std::path::{Path, PathBuf};

use super::metadata::{self, Model};
use crate::error::{Error, Place, Result};
use crate::lab::proposal::{portable, quoted};
use crate::model::{ColumnType, Definition, Join, JoinType, Table, name};

/// Kylin's own reading of a `decimal` without a size.
const BARE_DECIMAL: &str = "decimal(19,4)";
const TYPED_SUFFIXES: [&str; 2] = ["parquet", "orc"];

/// The fact table, and then each join's, with its alias.
pub struct Star<'a>(Vec<(String, &'a metadata::Table)>);

/// A column, by its table's position and its own.
pub type Column = (usize, usize);

fn full_name(table: &metadata::Table) -> String {
    name::fold(&format!(
        "{}.{}",
        if table.database.is_empty() { "default" } else { &table.database },
        table.name
    ))
}

/// A table in the default database goes by its bare name.
fn sql_name(table: &metadata::Table) -> String {
    full_name(table).trim_start_matches("default.").to_owned()
}

fn is_named(table: &metadata::Table, written: &str) -> bool {
    name::same(written, &full_name(table)) || name::same(written, &table.name)
}

fn type_name(column: &metadata::Column) -> &str {
    if name::same(&column.datatype, "decimal") { BARE_DECIMAL } else { &column.datatype }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether a file, or one in a folder, says what columns it has.
fn is_typed(path: &Path) -> bool {
    path.extension().is_some_and(|own| TYPED_SUFFIXES.iter().any(|suffix| own.eq_ignore_ascii_case(suffix)))
        || entries(path).any(|own| is_typed(&own))
}

impl<'a> Star<'a> {
    pub fn new(model: &Model, tables: &'a [metadata::Table]) -> Result<Self> {
        let role = |written: &str, alias: Option<&String>| {
            let found = tables.iter().find(|table| is_named(table, written));
            let table = found
                .ok_or_else(|| Error::data(format!("the folder `table` does not describe `{written}`")))?;
            Ok((name::fold(alias.unwrap_or(&table.name)), table))
        };
        let lookups = model.lookups.iter().map(|lookup| role(&lookup.table, lookup.alias.as_ref()));
        [role(&model.fact_table, None)].into_iter().chain(lookups).collect::<Result<_>>().map(Self)
    }

    /// `written` may be bare, or follow an alias or a table's name. A bare one is first sought in the table `near`.
    pub fn column(&self, written: &str, near: usize) -> Result<Column> {
        let (qualifier, bare) = written.rsplit_once('.').unwrap_or(("", written));
        let aliased = self.0.iter().position(|(alias, _)| name::same(alias, qualifier));
        let suits = |&at: &usize| {
            aliased.map_or(qualifier.is_empty() || is_named(self.0[at].1, qualifier), |own| own == at)
        };
        let own = |at: usize| {
            Some((at, self.0[at].1.columns.iter().position(|column| name::same(&column.name, bare))?))
        };
        let found = Vec::from_iter((0..self.0.len()).filter(suits).filter_map(own));
        match found.iter().find(|&&(at, _)| at == near || found.len() == 1) {
            Some(&column) => Ok(column),
            None if found.is_empty() => Err(Error::data(format!("the model has no column `{written}`"))),
            None => Err(Error::data(format!("`{written}` is in several of the model's tables"))),
        }
    }

    pub fn bare(&self, (table, column): Column) -> String {
        name::fold(&self.0[table].1.columns[column].name)
    }

    pub fn alias(&self, (table, _): Column) -> &str {
        &self.0[table].0
    }

    pub fn kind(&self, (table, column): Column) -> ColumnType {
        type_name(&self.0[table].1.columns[column]).parse().unwrap_or(ColumnType::Text)
    }

    /// Whether its bare name means it.
    pub fn is_plain(&self, column: Column) -> bool {
        self.column(&self.bare(column), 0).is_ok_and(|found| found == column)
    }

    fn qualified(&self, column: Column) -> String {
        format!("{}.{}", quoted(self.alias(column)), quoted(&self.bare(column)))
    }

    pub fn sql(&self, column: Column) -> String {
        if self.is_plain(column) { quoted(&self.bare(column)) } else { self.qualified(column) }
    }

    /// Adds the fact table's name and the joins, each after those that it hangs from.
    pub fn join(&self, model: &Model, definition: &mut Definition) -> Result<()> {
        let mut waiting = Vec::new();
        for (at, lookup) in (1..).zip(&model.lookups) {
            let (keys, place) = (&lookup.join, || format!("the join to {}", lookup.table));
            let pairs = keys
                .foreign_key
                .iter()
                .zip(&keys.primary_key)
                .map(|(from, to)| Ok([self.column(from, 0)?, self.column(to, at)?]));
            let pairs: Vec<_> = pairs.collect::<Result<_>>().within(place)?;
            let on = Vec::from_iter(pairs.iter().map(|pair| pair.map(|own| self.qualified(own)).join(" = ")))
                .join(" and ");
            let kind = [JoinType::Left, JoinType::Inner]
                [name::position("type", &keys.kind, ["left", "inner"]).within(place)?];
            let (alias, table) = (self.0[at].0.clone(), sql_name(self.0[at].1));
            waiting.push((
                at,
                pairs,
                Join { alias: (alias != table).then_some(alias), table, on, kind, as_of: None },
            ));
        }
        let mut joined = vec![0];
        while let Some(next) =
            waiting.iter().position(|(_, pairs, _)| pairs.iter().all(|[from, _]| joined.contains(&from.0)))
        {
            let (at, _, join) = waiting.remove(next);
            joined.push(at);
            definition.joins.push(join);
        }
        definition.fact = sql_name(self.0[0].1);
        waiting.first().map_or(Ok(()), |(.., join)| {
            Err(Error::data(format!("no chain of joins leads to {}", join.table)))
        })
    }

    /// Each table's file or folder in `data`, which is named as the table is. `text` has the options for text files.
    pub fn tables(&self, data: &Path, text: &Table, notes: &mut Vec<String>) -> Result<Vec<(String, Table)>> {
        let (mut present, mut all) = (Vec::from_iter(entries(data)), Vec::<(String, Table)>::new());
        present.sort();
        for &(_, table) in &self.0 {
            if all.iter().any(|(known, _)| *known == sql_name(table)) {
                continue;
            }
            let named = |stem: String| {
                present.iter().find(|path| {
                    let own = name::fold(&path.file_name().unwrap_or_default().to_string_lossy());
                    own.strip_prefix(&stem).is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
                })
            };
            let path = named(full_name(table))
                .or_else(|| named(name::fold(&table.name)))
                .cloned()
                .unwrap_or_else(|| {
                    let expected = data.join(full_name(table).to_uppercase() + ".csv");
                    notes.push(format!(
                        "{} is not there. Put the table's rows in it, or change its path.",
                        expected.display()
                    ));
                    expected
                });
            let column = |column: &metadata::Column| {
                let known = type_name(column).parse::<ColumnType>().is_ok();
                notes.extend((!known).then(|| {
                    format!(
                        "{}.{} is a {}, and is read as a string.",
                        table.name, column.name, column.datatype
                    )
                }));
                format!(
                    "{} {}",
                    name::fold(&column.name),
                    if known { name::fold(type_name(column)) } else { "string".into() }
                )
            };
            let options = match is_typed(&path) {
                true => Table::default(),
                false => Table { columns: table.columns.iter().map(column).collect(), ..text.clone() },
            };
            all.push((sql_name(table), Table { path: portable(&path)?, ..options }));
        }
        Ok(all)
    }
}
