//! One dimension of a segment: its values to codes and back, whatever its encoding.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;

use super::reader::loaded;
use super::{Cache, Part};
use crate::codec::dictionary::{self, BLOCK_VALUES, DIRECTORY};
use crate::codec::{Code, CodeSet, Coder, ValueSet, rowkey};
use crate::error::{Place, Result};
use crate::model::{ColumnType, Datum, Value, Values, to_array};
use crate::store::{DimensionCodes, StoredDimension};

pub(super) struct DimensionState {
    kind: ColumnType,
    coder: Option<Coder>,
    blocks: usize,
    first_cache_key: u64,
    /// A dictionary of one block stays in memory. The blocks of a larger one go through the cache.
    only_block: OnceLock<Arc<ValueSet>>,
    directory: OnceLock<Values>,
}

impl DimensionState {
    pub fn new(stored: &StoredDimension, codes: &DimensionCodes, cache: &Cache) -> Self {
        let blocks = (codes.values as usize).div_ceil(BLOCK_VALUES);
        Self {
            kind: stored.kind.clone(),
            coder: stored.coder(),
            blocks,
            first_cache_key: cache.reserve(blocks),
            only_block: OnceLock::new(),
            directory: OnceLock::new(),
        }
    }

    /// One whose sorted dictionary is in memory already, as one block of any size.
    pub fn whole(stored: &StoredDimension, values: Values) -> Self {
        let (kind, only_block) = (stored.kind.clone(), Arc::new(ValueSet::of(values)).into());
        Self { kind, coder: None, blocks: 1, first_cache_key: 0, only_block, directory: OnceLock::new() }
    }
}

#[derive(Clone, Copy)]
pub struct Dimension<'a> {
    pub(super) part: Part<'a>,
    pub(super) at: usize,
    pub(super) state: &'a DimensionState,
    pub info: &'a DimensionCodes,
}

impl<'a> Dimension<'a> {
    pub fn kind(self) -> &'a ColumnType {
        &self.state.kind
    }

    pub fn limbs(self) -> usize {
        self.state.coder.map_or(1, |coder| coder.width().div_ceil(4))
    }

    pub fn has_dictionary(self) -> bool {
        self.state.coder.is_none()
    }

    /// A set that holds the code of every cell.
    pub fn codes(self) -> &'a CodeSet {
        &self.info.codes
    }

    /// How many values it has, not counting NULL.
    pub fn values(self) -> u64 {
        self.info.values
    }

    pub fn null(self) -> Code {
        Code::null(self.limbs())
    }

    /// See `ColumnType::floor`.
    #[inline(always)]
    pub fn datum<'v>(self, value: &'v Value<'_>) -> Result<Option<(Datum<'v>, bool)>> {
        match self.state.kind.floor(value) {
            Ok(floor) => Ok(floor),
            failed => failed.within(|| &self.part.schema().dimensions[self.at].name),
        }
    }

    /// Writes the code of exactly this datum at the start of `limbs`. False if it has none.
    #[inline(always)]
    pub fn write_code(self, datum: Datum<'_>, limbs: &mut [u32]) -> Result<bool> {
        if let Some(block) = self.state.only_block.get() {
            return Ok(block.find(datum).map(|code| limbs[0] = code).is_some());
        }
        let (code, exact) = self.floor(datum)?;
        limbs.iter_mut().zip(&code.0).for_each(|(limb, code)| *limb = *code);
        Ok(exact)
    }

    /// The greatest code whose value is not above `datum`, NULL's if there is none, and whether
    /// its value is `datum`.
    pub fn floor(self, datum: Datum<'_>) -> Result<(Code, bool)> {
        match self.info.ends.zip(datum.number()) {
            Some(((least, _), number)) if number <= least => {
                return Ok((Code::of((number == least).into()), number == least));
            }
            Some(((_, greatest), number)) if number >= greatest => {
                return Ok((Code::of(self.values() as u32), number == greatest));
            }
            _ => {}
        }
        let number = match (self.state.coder, self.state.blocks) {
            (Some(coder), _) => return Ok(coder.floor(datum)),
            (None, 0) => return Ok((Code::of(0), false)),
            (None, 1) => 0,
            _ => {
                let directory = loaded(&self.state.directory, || self.read(DIRECTORY))?;
                directory.partition_point(|first| first <= datum).saturating_sub(1)
            }
        };
        let block = self.block(number)?;
        let found = block.find(datum);
        let rank = found.unwrap_or_else(|| block.values().partition_point(|value| value < datum) as u32);
        Ok((Code::of((number * BLOCK_VALUES) as u32 + rank), found.is_some()))
    }

    /// One block of its dictionary, read anew.
    pub fn read(self, block: u32) -> Result<Values> {
        dictionary::decode(&self.part.segment()?.get(&rowkey::dictionary_key(self.at, block))?)
    }

    fn block(self, number: usize) -> Result<Arc<ValueSet>> {
        let load = || self.read(number as u32).map(ValueSet::of);
        match self.state.blocks {
            1 => loaded(&self.state.only_block, || load().map(Arc::new)).cloned(),
            _ => self.part.reader.cache.values(self.state.first_cache_key + number as u64, load),
        }
    }

    /// The values of these codes, if there are no more than `most` and each stands for a value.
    pub fn listed(self, codes: &CodeSet, most: usize) -> Result<Option<ArrayRef>> {
        let run = |(low, high): &'_ (Code, Code)| {
            let high = high.clone();
            std::iter::successors(Some(low.clone()), move |code| {
                code.clone().next().filter(|next| *next <= high)
            })
        };
        let members: Vec<Code> = codes.ranges().iter().flat_map(run).take(most + 1).collect();
        if members.len() > most {
            return Ok(None);
        }
        let limbs: Vec<Vec<u32>> =
            (0..self.limbs()).map(|at| members.iter().map(|code| code.0[at]).collect()).collect();
        match self.decode(&limbs.iter().map(Vec::as_slice).collect::<Vec<_>>(), members.len()) {
            // Between two texts' codes lie codes of no text.
            Err(_) if !self.has_dictionary() => Ok(None),
            values => values.map(Some),
        }
    }

    /// The values of `len` codes, given as one column per limb.
    pub fn decode(self, limbs: &[&[u32]], len: usize) -> Result<ArrayRef> {
        if let Some(coder) = self.state.coder {
            return coder.decode(self.kind(), limbs, len);
        }
        // Copying whole values by position is quicker, once they are asked for many times each.
        if len as u64 > 4 * (self.values() + 1) {
            let every: Vec<u32> = (0..=self.values() as u32).collect();
            return Ok(take(
                &self.decode(&[&every], every.len())?,
                &UInt32Array::from(limbs[0].to_vec()),
                None,
            )?);
        }
        if self.state.blocks == 1 {
            let block = self.block(0)?;
            let value = |&code: &u32| Some(block.values().get((code as usize).checked_sub(1)?));
            return to_array(self.kind(), limbs[0].iter().map(value));
        }
        let mut blocks = vec![None; self.state.blocks];
        let places = limbs[0]
            .iter()
            .map(|&code| (code as usize).checked_sub(1).map(|at| (at / BLOCK_VALUES, at % BLOCK_VALUES)));
        for (number, _) in places.clone().flatten() {
            if blocks[number].is_none() {
                blocks[number] = Some(self.block(number)?);
            }
        }
        let value =
            |(number, at): (usize, usize)| blocks[number].as_ref().map(|block| block.values().get(at));
        to_array(self.kind(), places.map(|place| place.and_then(value)))
    }
}
