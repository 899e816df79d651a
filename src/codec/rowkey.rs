//! The keys of a segment: rowkeys, and after them the keys of all that is no page.

use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::model::{CuboidId, Datum};

/// A rowkey's cuboid id and shard.
pub const PREFIX_BYTES: usize = 10;
const DICTIONARY_TAG: u8 = 0x80;
const INDEX_TAG: u8 = 0x81;
/// The key of the list of lookup keys that a segment's rows sought.
pub const PROBED_KEY: &[u8] = &[0x82];
const SKETCH_TAG: u8 = 0x83;
/// With smaller pages, an index of their keys would be a large part of the cuboid.
const INDEXED_FROM: u32 = 64;

pub type Key = SmallVec<[u8; 48]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard(pub u16);

impl Shard {
    /// The shard of a value, not of its code, so that it is the same in every segment.
    #[inline]
    pub fn of(value: Option<Datum<'_>>, shards: u16) -> Self {
        Self((value.map_or(0, Datum::stable_hash) % u64::from(shards)) as u16)
    }
}

/// How one cuboid's limbs become key bytes.
#[derive(Clone, Debug)]
pub struct KeyLayout {
    cuboid: CuboidId,
    limb_bytes: Vec<u8>,
}

impl KeyLayout {
    /// `widths` are the bytes of each column's codes, in rowkey order.
    pub fn new(cuboid: CuboidId, widths: impl IntoIterator<Item = usize>) -> Self {
        let limbs = |width: usize| {
            (0..width.div_ceil(4)).map(move |at| if at == 0 { (width - 1) as u8 % 4 + 1 } else { 4 })
        };
        Self { cuboid, limb_bytes: widths.into_iter().flat_map(limbs).collect() }
    }

    pub fn limbs(&self) -> usize {
        self.limb_bytes.len()
    }

    pub fn key_bytes(&self) -> usize {
        PREFIX_BYTES + self.limb_bytes.iter().map(|&bytes| usize::from(bytes)).sum::<usize>()
    }

    /// What every rowkey of a shard starts with.
    pub fn prefix(&self, shard: Shard) -> Key {
        self.cuboid.0.to_be_bytes().into_iter().chain(shard.0.to_be_bytes()).collect()
    }

    pub fn key(&self, shard: Shard, limbs: impl IntoIterator<Item = u32>) -> Key {
        let mut key = self.prefix(shard);
        for (limb, &bytes) in limbs.into_iter().zip(&self.limb_bytes) {
            key.extend_from_slice(&limb.to_be_bytes()[4 - usize::from(bytes)..]);
        }
        key
    }

    /// A rowkey without its cuboid id and shard, as a page index holds it.
    pub fn columns(key: &[u8]) -> &[u8] {
        key.get(PREFIX_BYTES..).unwrap_or_default()
    }

    /// Appends the limbs of the rowkeys' columns that follow one another in `columns`.
    pub fn read_limbs(&self, mut columns: &[u8], limbs: &mut Vec<u32>) -> Result<()> {
        for &bytes in self.limb_bytes.iter().cycle() {
            let Some(limb) = columns.split_off(..usize::from(bytes)) else { break };
            limbs.push(limb.iter().fold(0, |high, &byte| high << 8 | u32::from(byte)));
        }
        let whole = columns.is_empty() && limbs.len().is_multiple_of(self.limbs());
        whole.then_some(()).ok_or_else(|| Error::damaged("a rowkey"))
    }

    /// The key of a shard's page index: the columns of each page's key, one after another.
    pub fn index_key(&self, shard: Shard) -> Key {
        [INDEX_TAG].into_iter().chain(self.prefix(shard)).collect()
    }
}

/// Whether cuboids with pages of this size have page indexes.
pub fn is_indexed(cells_per_page: u32) -> bool {
    cells_per_page >= INDEXED_FROM
}

/// The key of the chunk of one state's sketches that starts at `row` of the page with this rowkey.
pub fn sketch_key(page: &[u8], state: usize, row: usize) -> Key {
    let place = [(state as u16).to_be_bytes(), (row as u16).to_be_bytes()];
    [SKETCH_TAG].iter().chain(page).chain(place.as_flattened()).copied().collect()
}

pub fn dictionary_key(dimension: usize, block: u32) -> Key {
    [DICTIONARY_TAG, dimension as u8].into_iter().chain(block.to_be_bytes()).collect()
}
