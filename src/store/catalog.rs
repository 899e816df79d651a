//! What a cube's catalog says.
//!
//! bincode writes fields by position, so any change to these types is a change of format.

use serde::{Deserialize, Serialize};

use super::{CuboidLayout, Schema};
use crate::codec::{Code, CodeSet};
use crate::model::{CuboidId, TimeRange};
use crate::speed::add_up;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub name: String,
    /// Greater than that of every earlier catalog of this cube.
    pub version: u64,
    /// As TOML, which a later release can read whatever keys it has gained.
    pub definition: String,
    /// The folder that the definition's paths start from: absolute, then relative to the store.
    pub folders: [String; 2],
    /// The fact table first.
    pub sources: Vec<SourceInfo>,
    pub schema: Schema,
    /// In order of time.
    pub segments: Vec<SegmentInfo>,
    /// Retention has dropped the dated rows before this second.
    pub horizon: Option<i64>,
    /// For each state, the values that have been given ids, in the order that they were.
    pub id_maps: Vec<Vec<BlobId>>,
    /// The lookup keys of the rows that are in no segment, with each join's digest of them.
    pub left_out: Option<(BlobId, Vec<u64>)>,
    pub derived: Option<DerivedInfo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceInfo {
    pub table: String,
    /// Each column's name and Arrow type.
    pub columns: Vec<(String, String)>,
    /// What its files have shown of their types, so that a build need weigh only the new ones.
    pub survey: Vec<u8>,
    pub files: Vec<FileRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileRecord {
    pub fingerprint: Fingerprint,
    pub presence: Presence,
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Relative to the definition's folder, unless the definition gave it in full.
    pub path: String,
    pub bytes: u64,
    /// Changes with the file: its time, or the hash of an object's ETag.
    pub stamp: i128,
    /// Of its partition values and its decompressed bytes, once they have been read.
    pub hash: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Presence {
    Present,
    /// It is gone, and its rows are kept.
    Expired,
    /// It has expired, and a later file has its name or its content.
    Succeeded,
}

/// What became of a fact file's rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub read: u64,
    /// The start of each period that has some, in order, and how many.
    pub periods: Vec<(i64, u64)>,
    /// How many were dropped after the joins were tried.
    pub left_out: u64,
    /// For each join, how many of those found no match.
    pub unmatched: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SegmentId(pub u64);

/// A checksummed file beside the segments, for what is too large for the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlobId(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DerivedInfo {
    pub blob: BlobId,
    /// Of the blob's content.
    pub hash: u64,
    /// For each join, a derived dimension that is NULL for just the rows without a match.
    pub witnesses: Vec<Option<usize>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentInfo {
    pub id: SegmentId,
    pub range: TimeRange,
    /// The fact rows in it.
    pub rows: u64,
    /// The size of its files, and of its SST files alone.
    pub bytes: (u64, u64),
    /// In the definition's order.
    pub joins: Vec<JoinStats>,
    /// For each state that is an exact sum, the total of its magnitudes.
    pub magnitudes: Vec<u64>,
    /// In the schema's order.
    pub dimensions: Vec<DimensionCodes>,
    /// In the schema's order.
    pub cuboids: Vec<CuboidSize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinStats {
    /// The fact rows that found no match.
    pub unmatched: u64,
    /// The dimensions that are NULL for just those rows.
    pub witnesses: CuboidId,
    /// For each of the segment's lists of the keys sought, a hash of what they found.
    pub digests: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DimensionCodes {
    /// How many values it has, not counting NULL. Without a dictionary this may be too high.
    pub values: u64,
    /// From its least value's code to its greatest's, and NULL's if it has that.
    pub codes: CodeSet,
    /// The ends of a dictionary of numbers, so that a segment can be passed over unopened.
    pub ends: Option<(i128, i128)>,
    pub dictionary_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CuboidSize {
    pub cells: u64,
    /// Of its keys and values, before block compression.
    pub bytes: u64,
    /// Of those, the rowkeys, the key columns and the page indexes.
    pub key_bytes: u64,
    /// The cells of its fullest shard.
    pub fullest_shard: u64,
    /// Zero if the segment lacks this cuboid, as one made for a single query does.
    pub shards: u16,
}

impl CuboidSize {
    pub fn add_shard(&mut self, shard: Self) {
        self.add_pages(shard);
        self.fullest_shard = self.fullest_shard.max(shard.cells);
        self.shards += 1;
    }

    pub fn add_pages(&mut self, more: Self) {
        self.cells += more.cells;
        self.bytes += more.bytes;
        self.key_bytes += more.key_bytes;
    }
}

impl Catalog {
    /// One that has nothing but a schema.
    pub fn of(schema: Schema) -> Self {
        let (name, version, definition, folders, sources, segments, horizon, id_maps, left_out, derived) =
            Default::default();
        Self {
            name,
            version,
            definition,
            folders,
            sources,
            schema,
            segments,
            horizon,
            id_maps,
            left_out,
            derived,
        }
    }

    /// Whether its lists fit one another, as every reader assumes. A checksum vouches only for its bytes.
    pub(super) fn is_sound(&self) -> bool {
        let Schema { dimensions, states, measures, cardinalities, rowkey, cuboids, .. } = &self.schema;
        let (stored, within) = (rowkey.len(), |list: &[usize]| list.iter().all(|&at| at < rowkey.len()));
        let fits = |segment: &SegmentInfo| {
            (segment.dimensions.len(), segment.cuboids.len(), segment.magnitudes.len())
                == (stored, cuboids.len(), states.len())
        };
        let named = |cuboid: &CuboidLayout| {
            within(&cuboid.columns) && CuboidId::of(cuboid.columns.iter().copied()) == cuboid.id
        };
        stored <= dimensions.len().min(63)
            && (cardinalities.len(), self.id_maps.len()) == (stored, states.len())
            && within(rowkey)
            && dimensions.iter().all(|dimension| within(&dimension.hosts))
            && self
                .schema
                .shard_by
                .into_iter()
                .chain(self.schema.segmenting.map(|by| by.dimension))
                .all(|at| at < stored)
            && measures
                .iter()
                .all(|measure| measure.nulls.into_iter().chain([measure.state]).all(|at| at < states.len()))
            && cuboids.last().is_some_and(|base| base.columns.len() == stored)
            && cuboids.iter().all(named)
            && !self.sources.is_empty()
            && self.segments.iter().all(fits)
    }

    pub(super) fn blobs(&mut self) -> impl Iterator<Item = &mut BlobId> {
        let single = self.left_out.iter_mut().map(|(blob, _)| blob);
        self.id_maps
            .iter_mut()
            .flatten()
            .chain(single)
            .chain(self.derived.iter_mut().map(|info| &mut info.blob))
    }

    /// The numbers of its segments and its blobs.
    pub(super) fn parts(mut self) -> Vec<u64> {
        let segments = Vec::from_iter(self.segments.iter().map(|segment| segment.id.0));
        self.blobs().map(|blob| blob.0).chain(segments).collect()
    }

    /// The fact table's files.
    pub fn facts(&self) -> &[FileRecord] {
        &self.sources[0].files
    }

    /// The rows that found no match in a join, whether or not they were kept.
    pub fn unmatched(&self, join: usize) -> u64 {
        let left_out = self.facts().iter().filter_map(|file| file.tally.unmatched.get(join));
        left_out.chain(self.segments.iter().map(|segment| &segment.joins[join].unmatched)).sum()
    }
}

impl SegmentInfo {
    /// One of which only the cells are known yet.
    pub fn new(
        id: SegmentId,
        magnitudes: Vec<u64>,
        dimensions: Vec<DimensionCodes>,
        cuboids: Vec<CuboidSize>,
    ) -> Self {
        Self {
            id,
            range: TimeRange::UNDATED,
            rows: 0,
            bytes: (0, 0),
            joins: Vec::new(),
            magnitudes,
            dimensions,
            cuboids,
        }
    }
}

impl DimensionCodes {
    /// `hull` has the codes of its least and its greatest value.
    pub fn new(values: u64, null: Code, has_null: bool, hull: Option<(Code, Code)>) -> Self {
        let codes = has_null.then(|| (null.clone(), null)).into_iter().chain(hull).collect();
        Self { values, codes, ends: None, dictionary_bytes: 0 }
    }

    pub fn has_null(&self) -> bool {
        self.codes.hull().is_some_and(|(least, _)| least.0.iter().all(|&limb| limb == 0))
    }
}

impl Tally {
    pub fn absorb(&mut self, other: Self) {
        (self.read, self.left_out) = (self.read + other.read, self.left_out + other.left_out);
        self.unmatched.resize(other.unmatched.len(), 0);
        self.unmatched.iter_mut().zip(other.unmatched).for_each(|(own, more)| *own += more);
        self.periods.extend(other.periods);
        add_up(&mut self.periods);
    }

    /// Its rows in a range of whole periods.
    pub fn rows_in(&self, range: TimeRange) -> u64 {
        let from = self.periods.partition_point(|&(start, _)| start < range.start);
        self.periods[from..].iter().take_while(|&&(start, _)| start < range.end).map(|&(_, rows)| rows).sum()
    }

    /// Whether retention has dropped all its rows.
    pub fn is_retired(&self, horizon: Option<i64>) -> bool {
        let retired =
            |&(start, _): &(i64, u64)| horizon.is_some_and(|end| TimeRange::before(end).contains(start));
        !self.periods.is_empty() && self.periods.iter().all(retired)
    }
}
