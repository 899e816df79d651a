//! A first definition for some files: the fact table, its joins, dimensions and measures.

use std::path::{Path, PathBuf};

use indicatif::{DecimalBytes, HumanCount};

use super::profile::Profile;
use super::proposal::{Proposal, fresh_name, portable, quoted};
use crate::api::CubeStats;
use crate::build::{BuildOptions, estimate};
use crate::error::{Error, Result};
use crate::model::{ColumnType, Definition, Dimension, Group, Join, Table, name};
use crate::source::{Source, SourceTable, Weight};

/// The values that are kept of a fact table's column, and of a lookup table's, whose key has them all.
const FACT_VALUES: usize = 100_000;
const LOOKUP_VALUES: usize = 8 << 20;
const MOST_DIMENSION_VALUES: usize = 1000;
const MOST_DIMENSIONS: usize = 10;
/// Past this many dimensions, only cuboids of up to three are stored.
const FULL_LATTICE: usize = 6;
const MOST_MEASURES: usize = 16;
const DIGITS: &str = "[0-9]*";
const NULL_WORDS: [&str; 9] = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "-"];
/// Words in the names of numbers that point to something, and of others that are no amounts.
const KEY_WORDS: [&str; 8] = ["id", "sk", "key", "fk", "code", "no", "nr", "number"];
const LABEL_WORDS: [&str; 15] = [
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "hour",
    "zip",
    "type",
    "status",
    "flag",
    "level",
    "lat",
    "lon",
    "latitude",
    "longitude",
];

struct Guessed {
    name: String,
    table: Table,
    rows: u64,
    columns: Vec<Profile>,
}

/// Guesses a cube from files, folders or globs. The largest is the fact table.
pub fn guess(paths: &[PathBuf]) -> Result<Proposal> {
    let (mut notes, mut sources) = (Vec::new(), Vec::<Source>::new());
    for (stem, path) in tables(paths)? {
        let name = fresh_name(&stem, sources.iter().map(|source| &source.name));
        sources.push(Source::new(&name, path.as_str().into(), Path::new(""), Vec::new()));
    }
    let rows: Vec<u64> = sources.iter().map(|source| Ok(source.surveyed()?.rows)).collect::<Result<_>>()?;
    let fact = (0..rows.len())
        .rev()
        .max_by_key(|&at| rows[at])
        .ok_or_else(|| Error::invalid("name at least one file"))?;
    sources[..=fact].rotate_right(1);
    let limits = [FACT_VALUES].into_iter().chain(std::iter::repeat(LOOKUP_VALUES));
    let all: Vec<_> = sources
        .iter()
        .zip(limits)
        .map(|(source, most)| profiled(source, most, &mut notes))
        .collect::<Result<_>>()?;

    let mut definition = Definition {
        name: format!("{}_cube", all[0].name),
        fact: all[0].name.clone(),
        ..Definition::default()
    };
    let (roles, keys) = join(&all, &mut definition, &mut notes);
    let used = all.iter().filter(|table| roles.iter().any(|(_, own)| own.name == table.name));
    definition.tables = used.map(|own| (own.name.clone(), own.table.clone())).collect();
    definition.dimensions = dimensions(&roles, &keys);
    if definition.dimensions.len() > FULL_LATTICE {
        definition.groups.push(Group { max_dimensions: Some(3), ..Group::default() });
    }
    let amounts = all[0].columns.iter().filter(|own| is_amount(own) && !keys.contains(&(0, &own.name)));
    let sums = amounts
        .take(MOST_MEASURES)
        .map(|own| (format!("total_{}", own.name), format!("sum({})", quoted(&own.name))));
    for (title, sql) in [("rows".to_owned(), "count(*)".to_owned())].into_iter().chain(sums) {
        let taken = definition
            .measures
            .iter()
            .map(|(own, _)| own)
            .chain(definition.dimensions.iter().map(|own| &own.name));
        definition.measures.push((fresh_name(&title, taken), sql));
    }
    let stats = CubeStats::estimated(&estimate(&definition, &BuildOptions::default())?);
    let (rows, bytes) = (HumanCount(stats.rows), DecimalBytes(stats.bytes));
    notes.push(format!("It will hold {rows} rows in {} cuboids, in about {bytes}.", stats.cuboid_count));
    Ok(Proposal { definition, notes: vec![("Guessed from the files".to_owned(), notes)] })
}

/// Each table's name and path. Files whose names differ only in their digits are one table.
fn tables(paths: &[PathBuf]) -> Result<Vec<(String, String)>> {
    let mut tables: Vec<(PathBuf, Vec<&PathBuf>)> = Vec::new();
    for path in paths {
        let own = path.file_name().unwrap_or_default().to_string_lossy();
        let own = Vec::from_iter(own.chars());
        let parts = own.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|part| match part[0] {
            '0'..='9' => DIGITS.to_owned(),
            _ => glob::Pattern::escape(&String::from_iter(part)),
        });
        let pattern = path.with_file_name(String::from_iter(parts));
        match tables.iter_mut().find(|(known, _)| *known == pattern && path.is_file()) {
            Some((_, files)) => files.extend((!files.contains(&path)).then_some(path)),
            None => tables.push((pattern, vec![path])),
        }
    }
    let named = |(pattern, files): (PathBuf, Vec<&PathBuf>)| {
        let path = if let [only] = files[..] { only } else { &pattern };
        let absolute = std::path::absolute(path.to_string_lossy().replace(DIGITS, ""))?;
        let mut stems = absolute
            .iter()
            .rev()
            .map(|part| part.to_string_lossy().split('.').next().unwrap_or_default().to_owned());
        Ok((stems.find(|stem| stem.contains(char::is_alphabetic)).unwrap_or_default(), portable(path)?))
    };
    tables.into_iter().map(named).collect()
}

/// A word such as `NA` among numbers is taken for NULL.
fn profiled(source: &Source, most: usize, notes: &mut Vec<String>) -> Result<Guessed> {
    let (name, mut table, mut read) = (source.name.clone(), source.table.clone(), source.whole()?.clone());
    let anew = |table: Table| Source::new(&name, table, Path::new(""), Vec::new()).whole().cloned();
    let doubtful = |read: &SourceTable, least: Weight| {
        let doubts = (0..read.schema().fields().len()).filter_map(|at| Some((at, read.doubt(at)?.clone())));
        Vec::from_iter(doubts.filter(|(_, doubt)| doubt.weight >= least))
    };
    if table.path.contains(DIGITS) {
        notes.push(format!("{name} is all {} files that match its pattern.", source.changes()?.files.len()));
    }
    let mixed = Vec::from_iter(
        doubtful(&read, Weight::Mixed).into_iter().map(|(at, _)| read.schema().field(at).name().clone()),
    );
    if !mixed.is_empty() {
        let types = mixed.iter().map(|column| (column.clone(), "string".to_owned())).collect();
        let as_text = Profile::all(&*anew(Table { types, ..table.clone() })?, FACT_VALUES)?;
        let among =
            |word: &&str| as_text.iter().any(|column| mixed.contains(&column.name) && column.has(word));
        table.nulls = NULL_WORDS.into_iter().filter(among).map(str::to_owned).collect();
    }
    if !table.nulls.is_empty() {
        notes.push(format!(
            "{name} has {} among numbers or dates, so that is NULL in all its columns.",
            table.nulls.join(" and ")
        ));
        read = anew(table.clone())?;
    }
    notes.extend(
        doubtful(&read, Weight::Mixed).into_iter().map(|(_, doubt)| format!("In {name}, {}.", doubt.message)),
    );
    Ok(Guessed { rows: read.rows, columns: Profile::all(&read, most)?, name, table })
}

fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, next) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        spaced.extend((before.is_lowercase() && next.is_uppercase()).then_some(' '));
        spaced.extend(next.to_lowercase());
    }
    spaced
        .split(|next: char| !next.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

fn is_named(column: &Profile, list: &[&str]) -> bool {
    words(&column.name)
        .iter()
        .any(|word| list.contains(&word.as_str()) || word.ends_with("key") && list == KEY_WORDS)
}

fn is_amount(column: &Profile) -> bool {
    let is_number = column.kind.is_float() || column.kind.exact_scale().is_some();
    is_number && !is_named(column, &KEY_WORDS) && !is_named(column, &LABEL_WORDS)
}

/// How well a column fits as the foreign key to a table's key, if it can be one. Small numbers lie
/// within any list of ids, so for numbers the names must agree too.
fn fit(probe: &Profile, table: &Guessed, key: &Profile) -> Option<f64> {
    let meaningful = |name: &str| {
        words(name).into_iter().filter(|word| word.len() > 2 && !KEY_WORDS.contains(&word.as_str()))
    };
    let theirs = Vec::from_iter(meaningful(&key.name).chain(meaningful(&table.name)));
    let alike =
        |own: &str, other: &str| own.contains(other.trim_end_matches(['s', 'e', 'i'])) || other.contains(own);
    let named = meaningful(&probe.name).any(|own| theirs.iter().any(|other| alike(&own, other)))
        || name::same(&probe.name, &key.name) && !(name::same(&key.name, "id") && probe.is_unique());
    let possible = match probe.kind {
        ColumnType::Integer => named && (is_named(probe, &KEY_WORDS) || !is_named(key, &KEY_WORDS)),
        ColumnType::Text | ColumnType::Date => true,
        _ => false,
    };
    let within = (possible && probe.kind == key.kind && key.is_unique()).then(|| probe.within(key))?;
    (within >= if named { 0.5 } else { 0.9 }).then(|| f64::from(named) + within + key.within(probe))
}

type Roles<'a> = Vec<(String, &'a Guessed)>;
/// Columns, each by its role's position and its name.
type Columns<'a> = Vec<(usize, &'a String)>;

/// Joins what the fact table points to, then what those point to. Gives the roles, and the joins' columns.
fn join<'a>(
    all: &'a [Guessed],
    definition: &mut Definition,
    notes: &mut Vec<String>,
) -> (Roles<'a>, Columns<'a>) {
    let (mut roles, mut keys, mut at) = (vec![(all[0].name.clone(), &all[0])], Vec::new(), 0);
    while let Some((from, own)) = roles.get(at).cloned() {
        let free = Vec::from_iter(
            all.iter().filter(|table| roles.iter().all(|(_, joined)| joined.name != table.name)),
        );
        let best = |probe: &'a Profile| {
            let candidates = free.iter().flat_map(|&table| table.columns.iter().map(move |key| (table, key)));
            let fits = candidates.filter_map(|(table, key)| Some((fit(probe, table, key)?, table, key)));
            fits.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, table, key)| (probe, table, key))
        };
        let found = Vec::from_iter(
            own.columns.iter().filter(|probe| !keys.contains(&(at, &probe.name))).filter_map(best),
        );
        for &(probe, table, key) in &found {
            let twice = found.iter().filter(|(_, other, _)| other.name == table.name).count() > 1;
            let taken = roles.iter().map(|(role, _)| role).chain(all.iter().map(|table| &table.name));
            let alias = twice.then(|| fresh_name(&format!("{}_{}", probe.name, table.name), taken));
            let role = alias.clone().unwrap_or_else(|| table.name.clone());
            let on = format!(
                "{}.{} = {}.{}",
                quoted(&from),
                quoted(&probe.name),
                quoted(&role),
                quoted(&key.name)
            );
            notes.push(format!("{on}: {:.0}% of the values match.", 100.0 * probe.within(key)));
            definition.joins.push(Join { table: table.name.clone(), alias, on, ..Join::default() });
            keys.extend([(at, &probe.name), (roles.len(), &key.name)]);
            roles.push((role, table));
        }
        at += 1;
    }
    let unjoined = all.iter().filter(|table| roles.iter().all(|(_, joined)| joined.name != table.name));
    notes
        .extend(unjoined.map(|table| {
            format!("{} is left out: no column points to a unique one of its own.", table.name)
        }));
    (roles, keys)
}

/// Dates and columns of few values, from each table in turn.
fn dimensions(roles: &Roles<'_>, keys: &Columns<'_>) -> Vec<Dimension> {
    let mut ranked = Vec::new();
    for (at, (_, table)) in roles.iter().enumerate() {
        let rank = |column: &Profile| {
            let few = (2..=MOST_DIMENSION_VALUES).contains(&column.values.len())
                && !(column.is_unique() && at == 0 && table.rows > 20);
            let (is_key, is_label) = (keys.contains(&(at, &column.name)), is_named(column, &LABEL_WORDS));
            match column.kind {
                _ if is_key && at > 0 => None,
                ColumnType::Date | ColumnType::Timestamp { .. } if at == 0 => Some(0),
                ColumnType::Integer if few && is_label => Some(1),
                ColumnType::Text | ColumnType::Boolean if few => {
                    Some(1 + usize::from(is_named(column, &KEY_WORDS)))
                }
                ColumnType::Integer if few && at == 0 && !is_key && is_named(column, &KEY_WORDS) => Some(3),
                _ => None,
            }
        };
        let mut own = Vec::from_iter(table.columns.iter().filter_map(|column| Some((rank(column)?, column))));
        own.sort_by_key(|&(rank, _)| rank);
        // The fact table takes three turns for each of another's.
        ranked.extend(
            own.into_iter()
                .enumerate()
                .map(|(nth, (_, column))| (if at == 0 { nth / 3 } else { nth }, at, column)),
        );
    }
    ranked.sort_by_key(|&(turn, ..)| turn);
    ranked.truncate(MOST_DIMENSIONS);
    ranked.sort_by_key(|&(_, at, _)| at);
    let mut dimensions: Vec<Dimension> = Vec::new();
    for (_, at, column) in ranked {
        let role = &roles[at].0;
        let namesakes = roles
            .iter()
            .flat_map(|(_, table)| &table.columns)
            .filter(|other| name::same(&other.name, &column.name));
        let (title, sql) = match column.kind {
            ColumnType::Timestamp { .. } => {
                (format!("{}_date", column.name), format!("cast({} as date)", quoted(&column.name)))
            }
            _ if (at == 0 || namesakes.count() == 1) && !column.name.contains('.') => {
                dimensions.push(column.name.as_str().into());
                continue;
            }
            _ => (format!("{role}_{}", column.name), format!("{}.{}", quoted(role), quoted(&column.name))),
        };
        let columns = roles.iter().flat_map(|(_, table)| &table.columns).map(|column| &column.name);
        let name = fresh_name(&title, dimensions.iter().map(|own| &own.name).chain(columns));
        dimensions.push(Dimension { name, expr: Some(sql), ..Dimension::default() });
    }
    dimensions
}
