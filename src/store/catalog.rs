//! What a cube's catalog says, and its bytes.
//!
//! bincode writes fields by position, so any change to these types is a change of format.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::codec::{Code, CodeSet, Coder, KeyLayout, dictionary, record};
use crate::error::{Error, Result};
use crate::measure::{Measure, State};
use crate::model::{ColumnType, CuboidId, Datum, Encoding, name};

const MAGIC: &[u8; 6] = b"CUBEKV";
const FORMAT_VERSION: u16 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Catalog {
    pub name: String,
    /// Greater than that of every earlier catalog of this cube.
    pub version: u64,
    /// As TOML, which a later release can read whatever keys it has gained.
    pub definition: String,
    /// The folder that the definition's paths start from: absolute, then relative to the store.
    pub folders: [String; 2],
    pub sources: Vec<SourceInfo>,
    pub schema: Schema,
    pub segments: Vec<SegmentInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceInfo {
    pub table: String,
    /// Each column's name and Arrow type.
    pub columns: Vec<(String, String)>,
    pub files: Vec<Fingerprint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Relative to the definition's folder, unless the definition gave it in full.
    pub path: String,
    pub bytes: u64,
    /// Nanoseconds since 1970.
    pub modified: i128,
    /// The XXH3-64 of its bytes, once a build has read them.
    pub hash: Option<u64>,
}

/// What all of a cube's segments have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub dimensions: Vec<StoredDimension>,
    pub states: Vec<State>,
    pub measures: Vec<Measure>,
    pub rowkey: Vec<usize>,
    /// In order of id.
    pub cuboids: Vec<CuboidLayout>,
    pub shard_by: Option<usize>,
    pub cells_per_page: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredDimension {
    pub name: String,
    pub kind: ColumnType,
    pub encoding: Encoding,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CuboidLayout {
    pub id: CuboidId,
    /// Its dimensions, in rowkey order.
    pub columns: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SegmentId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SegmentInfo {
    pub id: SegmentId,
    /// The fact rows in it.
    pub rows: u64,
    /// The size of its files.
    pub bytes: u64,
    /// In the definition's order.
    pub joins: Vec<JoinStats>,
    /// In the schema's order.
    pub dimensions: Vec<DimensionCodes>,
    /// In the schema's order.
    pub cuboids: Vec<CuboidSize>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JoinStats {
    /// The fact rows that found no match.
    pub unmatched: u64,
    /// A dimension that is NULL for just those rows.
    pub witness: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DimensionCodes {
    /// How many values it has, not counting NULL.
    pub values: u64,
    /// From its least value's code to its greatest's, and NULL's if it has that.
    pub codes: CodeSet,
    pub dictionary_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CuboidSize {
    pub cells: u64,
    /// Of its keys and values, before block compression.
    pub bytes: u64,
    pub shards: u16,
}

impl Catalog {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = [&MAGIC[..], &FORMAT_VERSION.to_be_bytes()].concat();
        record::write(self, &mut bytes);
        bytes.extend(xxh3_64(&bytes).to_be_bytes());
        bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::damaged("the catalog");
        let checked =
            bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body) == u64::from_be_bytes(**sum));
        let (format, body) = checked
            .and_then(|(body, _)| body.strip_prefix(MAGIC)?.split_first_chunk())
            .ok_or_else(damaged)?;
        match u16::from_be_bytes(*format) {
            FORMAT_VERSION => record::read(body).map(|(catalog, _)| catalog).ok_or_else(damaged),
            other => Err(Error::invalid(format!(
                "the cube has format {other}, and this cubekv reads format {FORMAT_VERSION}; use a newer cubekv"
            ))),
        }
    }
}

impl Schema {
    pub fn dimension(&self, name: &str) -> Result<usize> {
        name::position("dimension", name, self.dimensions.iter().map(|dimension| dimension.name.as_str()))
    }

    pub fn measure(&self, name: &str) -> Result<usize> {
        name::position("measure", name, self.measures.iter().map(|measure| measure.name.as_str()))
    }

    /// The position of a stored cuboid.
    pub fn cuboid(&self, id: CuboidId) -> Option<usize> {
        self.cuboids.binary_search_by_key(&id, |cuboid| cuboid.id).ok()
    }

    pub fn key_layout(&self, cuboid: &CuboidLayout, codes: &[DimensionCodes]) -> KeyLayout {
        let width = |&dimension: &usize| {
            let coder = self.dimensions[dimension].coder();
            coder.map_or_else(|| dictionary::width(codes[dimension].values), Coder::width)
        };
        KeyLayout::new(cuboid.id, cuboid.columns.iter().map(width))
    }
}

impl StoredDimension {
    /// `None` if it has a dictionary.
    pub fn coder(&self) -> Option<Coder> {
        Coder::new(self.encoding, &self.kind)
    }

    /// The code of a value under `coder`, which must hold it unchanged.
    pub fn code(&self, coder: Coder, datum: Datum<'_>) -> Result<Code> {
        let (code, exact) = coder.floor(datum);
        exact.then_some(code).ok_or_else(|| {
            let (name, value, encoding) = (&self.name, self.kind.value(datum), self.encoding);
            Error::data(format!(
                "dimension `{name}`: `{value}` does not fit {encoding}; choose a wider encoding, or dict"
            ))
        })
    }
}
