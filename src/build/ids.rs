//! The ids that exact distinct counts keep in their bitmaps, which hold across a cube's segments.
//!
//! A number from 0 to 2³¹ - 1 is its own id. Any other value takes the next id from 2³¹ on.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use parking_lot::Mutex;

use super::carry::Carry;
use super::star::Star;
use crate::codec::ValueSet;
use crate::error::{Error, Result};
use crate::model::{Values, for_each_datum};
use crate::store::{BlobId, Draft, Version};

pub const FIRST_MAPPED: u32 = 1 << 31;
/// Past this many blobs, a map is written again as one.
const MOST_BLOBS: usize = 16;

#[derive(Default)]
pub struct IdMap<'a> {
    stored: Option<(&'a Version, &'a [BlobId])>,
    /// Loaded when a value first needs it, with how many values it had then.
    values: Mutex<Option<(ValueSet, usize)>>,
}

impl<'a> IdMap<'a> {
    /// One for each state, which goes on from the stored one if there is any.
    pub fn all(star: &Star, earlier: Option<(&'a Version, &Carry)>) -> Vec<Self> {
        let stored = |at: usize| {
            let (version, (state, _)) = earlier.map(|(version, carry)| (version, carry.states[at]))?;
            Some((version, &version.catalog.id_maps[state][..]))
        };
        (0..star.states.len()).map(|at| Self { stored: stored(at), values: Mutex::default() }).collect()
    }

    fn load(&self) -> Result<(ValueSet, usize)> {
        let mut all = Values::default();
        if let Some((version, blobs)) = self.stored {
            for &blob in blobs {
                version.blob::<Values>(blob)?.iter().for_each(|datum| all.push(datum));
            }
        }
        let len = all.len();
        Ok((ValueSet::of(all), len))
    }

    /// Each value's id, and NULL for NULL.
    pub fn ids(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let (mut ids, mut unmapped) = (vec![-1; values.len()], false);
        for_each_datum(values, |row, datum| match datum.number() {
            Some(number) if (0..FIRST_MAPPED.into()).contains(&number) => ids[row] = number as i64,
            _ => unmapped = true,
        })?;
        if unmapped {
            self.with_room(values.len(), |map| {
                for_each_datum(values, |row, datum| {
                    if ids[row] < 0 {
                        ids[row] = (FIRST_MAPPED + (map.insert(datum) - 1)).into();
                    }
                })
            })??;
        }
        Ok(Arc::new(Int64Array::new(ids.into(), values.logical_nulls())))
    }

    fn with_room<T>(&self, more: usize, work: impl FnOnce(&mut ValueSet) -> T) -> Result<T> {
        let mut loaded = self.values.lock();
        let (map, _) = match &mut *loaded {
            Some(map) => map,
            none => none.insert(self.load()?),
        };
        if map.values().len() + more > FIRST_MAPPED as usize {
            return Err(Error::data("it has more than 2³¹ distinct values; use approx_count_distinct"));
        }
        Ok(work(map))
    }

    /// One that has given ids to these values, in order.
    pub fn of(values: Values) -> Self {
        Self { stored: None, values: Mutex::new(Some((ValueSet::of(values), 0))) }
    }

    /// The ids of values that are not their own.
    pub fn ids_of(&self, values: &Values) -> Result<Vec<u32>> {
        match values.len() {
            0 => Ok(Vec::new()),
            more => self.with_room(more, |map| {
                values.iter().map(|datum| FIRST_MAPPED + (map.insert(datum) - 1)).collect()
            }),
        }
    }

    /// The values to which it has given these ids.
    pub fn values_of(&self, ids: impl Iterator<Item = u32>) -> Values {
        let loaded = self.values.lock();
        ids.filter_map(|id| Some(loaded.as_ref()?.0.values().get((id - FIRST_MAPPED) as usize))).collect()
    }

    /// All its values, or none if none has been asked for.
    pub fn values(&self) -> Values {
        self.values.lock().as_ref().map(|(map, _)| map.values().clone()).unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.values.lock().as_ref().map_or(0, |(map, _)| map.values().len())
    }

    pub fn heap_bytes(&self) -> usize {
        self.values.lock().as_ref().map_or(0, |(map, _)| map.heap_bytes())
    }

    /// Writes the new values, frees them all, and gives the map's blobs.
    pub fn save(&self, draft: &Draft) -> Result<Vec<BlobId>> {
        let mut blobs = self.stored.map_or(Vec::new(), |(_, blobs)| blobs.to_vec());
        match self.values.lock().take() {
            Some((map, known)) if map.values().len() == known => {}
            Some((map, _)) if blobs.len() >= MOST_BLOBS => blobs = vec![draft.blob(map.values())?],
            Some((map, known)) => {
                blobs.push(draft.blob(&Values::from_iter(map.values().iter().skip(known)))?)
            }
            None => {}
        }
        Ok(blobs)
    }
}
