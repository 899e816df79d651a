//! A cube definition as the user wrote it. `design` checks it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::toml_form::{self, pairs};
use super::{Age, Encoding, Fact, Grain, Zone};
use crate::error::{Error, Result};

/// A cube definition. docs/definition.md describes every key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Definition {
    /// The cube's name in its store.
    pub name: String,
    /// The table whose rows are aggregated.
    pub fact: String,
    /// A SQL condition that joined rows must meet.
    pub filter: Option<String>,
    /// The zone of its grains, segments and ranges of time. The default is UTC.
    pub timezone: Option<Zone>,
    /// The dimensions, in the order that gives cuboids their ids.
    #[serde(deserialize_with = "toml_form::list")]
    pub dimensions: Vec<Dimension>,
    /// Cuboids to store besides those of the groups.
    pub cuboids: Option<Vec<Vec<String>>>,
    /// Where each table's files are.
    #[serde(default, deserialize_with = "toml_form::short_pairs", serialize_with = "pairs::serialize")]
    pub tables: Vec<(String, Table)>,
    /// The lookup tables, in join order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joins: Vec<Join>,
    /// Each measure's name and SQL aggregate.
    #[serde(with = "pairs")]
    pub measures: Vec<(String, String)>,
    /// Names for SQL over its dimensions, measures and columns, to use in CUBE SELECT.
    #[serde(default, with = "pairs", skip_serializing_if = "Vec::is_empty")]
    pub expressions: Vec<(String, String)>,
    /// Named paths to drill down, each from the coarsest dimension to the finest.
    #[serde(default, with = "pairs", skip_serializing_if = "Vec::is_empty")]
    pub hierarchies: Vec<(String, Vec<String>)>,
    /// More fact tables: the same facts at other grains, or other facts with measures of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
    /// The aggregation groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Group>,
    /// Column order, encodings and shards.
    #[serde(default)]
    pub rowkey: Rowkey,
    /// Page size and compression.
    #[serde(default)]
    pub storage: Storage,
    /// How the cube is cut by time.
    pub segments: Option<Segments>,
    /// The folder that relative paths start from.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Definition {
    /// Parses a definition whose paths are relative to the working directory.
    pub fn parse(toml: &str) -> Result<Self> {
        toml_form::parse(toml)
    }

    /// The names that qualify columns: the fact table's, then each join's.
    pub(crate) fn roles(&self) -> Vec<&str> {
        [self.fact.as_str()].into_iter().chain(self.joins.iter().map(Join::role)).collect()
    }

    pub(crate) fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|(own, _)| super::name::same(own, name)).map(|(_, table)| table)
    }

    pub(crate) fn zone(&self) -> Zone {
        self.timezone.unwrap_or(Zone::UTC)
    }

    /// The column that dates the copies in a join's table, if it has such.
    pub(crate) fn snapshot(&self, join: &Join) -> Option<&str> {
        self.table(&join.table)?.snapshot.as_deref()
    }

    /// A join's equalities, with the one that picks a copy of its table.
    pub(crate) fn condition(&self, join: &Join) -> String {
        let Some(column) = self.snapshot(join) else { return join.on.clone() };
        let (own, table) = (join.column(column), super::name::fold(&join.table).replace('\'', "''"));
        match &join.as_of {
            Some(time) => {
                format!("{} and {own} = snapshot_at({time}, '{table}', '{}')", join.on, self.zone())
            }
            None => format!("{} and {own} = latest_snapshot({own}, '{table}')", join.on),
        }
    }

    /// The definition as TOML.
    pub fn to_toml(&self) -> Result<String> {
        toml::Table::try_from(self).map(toml_form::write).map_err(Error::invalid)
    }
}

/// A column, or a named expression, to group by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Dimension {
    /// Its name, which without `expr` is also its column.
    pub name: String,
    /// The SQL expression that computes it.
    pub expr: Option<String>,
    /// Whether it is left out of the cuboids, and found through its join's foreign key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub derived: bool,
    /// For a date or a timestamp, the units that it is stored in. Its name then means the finest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grains: Vec<Grain>,
}

impl From<&str> for Dimension {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }
}

/// A table's files, and how to read them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Table {
    /// A file, a folder or a glob: on disk, or as a URL such as `s3://bucket/orders/`.
    pub path: String,
    /// More such paths, for a table that lies in several places.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// The files' format, where their names do not tell.
    pub format: Option<Format>,
    /// SQL types for columns, in place of the inferred ones.
    #[serde(default, with = "pairs", skip_serializing_if = "Vec::is_empty")]
    pub types: Vec<(String, String)>,
    /// `name type` for each column of files that have no header.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// The character between fields.
    pub delimiter: Option<String>,
    /// The decimal mark, `.` or `,`.
    pub decimal: Option<char>,
    /// Unquoted fields that mean NULL.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nulls: Vec<String>,
    /// The character encoding, where it is not UTF-8.
    pub encoding: Option<String>,
    /// How dates or timestamps are spelled, as in strftime.
    pub date_format: Option<String>,
    /// Whether a file's last row that is labelled as a total is one, and is left out.
    pub total_row: Option<bool>,
    /// Whether its files are deleted in time, leaving the cube as the only record of their rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expires: bool,
    /// For a lookup table that holds dated copies of itself, the column with each copy's date.
    pub snapshot: Option<String>,
}

impl Table {
    /// Whether the two would read one file in the same way.
    pub(crate) fn reads_like(&self, other: &Self) -> bool {
        Self { path: other.path.clone(), also: other.also.clone(), expires: other.expires, ..self.clone() }
            == *other
    }
}

impl From<&str> for Table {
    fn from(path: &str) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }
}

/// A source file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// Delimited text with quoting.
    Csv,
    /// Apache Parquet.
    Parquet,
    /// Apache ORC.
    Orc,
    /// One JSON object per line.
    Json,
    /// Hive's text format.
    Hive,
}

/// A lookup table and the equalities that find its row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Join {
    /// Its name under `[tables]`.
    pub table: String,
    /// Its name in expressions, needed when a table is joined twice.
    #[serde(rename = "as")]
    pub alias: Option<String>,
    /// Equalities, joined by AND.
    pub on: String,
    /// What becomes of a fact row that finds no match.
    #[serde(default, rename = "type")]
    pub kind: JoinType,
    /// For a table of copies, the time whose newest copy a row is joined to. Without it, that is the latest.
    pub as_of: Option<String>,
}

impl Join {
    /// The name that qualifies this table's columns.
    pub fn role(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.table)
    }

    /// One of its table's columns, as SQL.
    pub(crate) fn column(&self, name: &str) -> String {
        [self.role(), name].map(super::name::quoted).join(".")
    }
}

/// What becomes of a fact row that finds no match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JoinType {
    /// It is kept, with NULL in the lookup table's columns.
    #[default]
    Left,
    /// It is left out.
    Inner,
}

/// A family of cuboids, given by rules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Group {
    /// The dimensions that its cuboids draw from; all of them if left out.
    pub includes: Option<Vec<String>>,
    /// Dimensions in every one of its cuboids.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mandatory: Vec<String>,
    /// Lists of which a cuboid holds a leading run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hierarchies: Vec<Vec<String>>,
    /// Lists of which a cuboid holds all or none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub joints: Vec<Vec<String>>,
    /// The most dimensions in a cuboid, a joint or hierarchy counting once and mandatory ones not at all.
    pub max_dimensions: Option<usize>,
    /// Dimensions that lead the rowkeys of its cuboids.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<String>,
}

/// How rowkeys are laid out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rowkey {
    /// Dimensions that come first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<String>,
    /// Dimensions that are often filtered on; they follow the mandatory ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<String>,
    /// Encodings in place of the defaults.
    #[serde(with = "pairs", skip_serializing_if = "Vec::is_empty")]
    pub encodings: Vec<(String, Encoding)>,
    /// The dimension whose hash picks a cell's shard.
    pub shard_by: Option<String>,
    /// How many shards a large cuboid takes.
    pub shards: Option<u16>,
}

/// How a cube is cut by time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Segments {
    /// A dimension of dates or timestamps.
    pub column: String,
    /// The period that a new segment covers, in the cube's time zone.
    pub every: Grain,
    /// The longer period into which old segments are merged.
    pub merge_into: Option<Grain>,
    /// How long after such a period has ended its segments are merged.
    pub merge_after: Option<Age>,
    /// How far back from the newest rows segments are kept.
    pub retention: Option<Age>,
}

/// How cells are stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Storage {
    /// The cells under one RocksDB key.
    pub cells_per_page: Option<u32>,
    /// RocksDB's block compression.
    pub compression: Option<Compression>,
}

/// RocksDB's block compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Blocks are stored as they are.
    None,
    /// LZ4.
    Lz4,
    /// Zstandard.
    Zstd,
}
