//! Prepared lookups: one cell, many cells, or the total of a range.

use datafusion::arrow::array::RecordBatch;
use rayon::prelude::*;

use super::Cube;
use super::cube::names;
use super::scan::batch_of;
use crate::error::{Error, Result};
use crate::lookup::{Point, Select};
use crate::measure::Measure;
use crate::model::Value;

/// The fewest keys that are worth handing to another thread.
const KEYS_PER_TASK: usize = 512;

/// The values of a lookup's measures, in its order.
pub type Cell = Vec<Value<'static>>;

/// A lookup by some dimensions, routed once. It can be shared among threads.
#[derive(Clone)]
pub struct Lookup {
    cube: Cube,
    point: Point,
}

impl Lookup {
    pub(super) fn new(cube: Cube, dimensions: Vec<usize>, measures: Vec<Measure>) -> Self {
        Self { point: Point::new(&cube.0, dimensions, measures), cube }
    }

    /// The same lookup for just these measures, in this order.
    pub fn measures(&self, measures: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Ok(Self::new(
            self.cube.clone(),
            self.point.dimensions().to_vec(),
            self.cube.find_measures(&names(measures))?,
        ))
    }

    /// The cell with one value for each dimension, or `None` if no row has them.
    pub fn get(&self, key: &[Value<'_>]) -> Result<Option<Cell>> {
        self.point.get(&self.cube.0, key)
    }

    /// [`get`](Self::get) for each key, in order. A long list is shared among threads.
    pub fn get_many<'a>(&self, keys: &[impl AsRef<[Value<'a>]> + Sync]) -> Result<Vec<Option<Cell>>> {
        keys.par_iter().with_min_len(KEYS_PER_TASK).map(|key| self.get(key.as_ref())).collect()
    }

    /// The measures of all rows within one choice for each dimension, or `None` if there are none.
    pub fn total(&self, range: &[Select<'_>]) -> Result<Option<Cell>> {
        self.point.total(&self.cube.0, range)
    }

    /// This lookup's cells as the rows of an Arrow batch.
    pub fn to_batch(&self, cells: &[Cell]) -> Result<RecordBatch> {
        let measures = self.point.measures();
        if cells.iter().any(|cell| cell.len() != measures.len()) {
            return Err(Error::invalid(format!(
                "each of this lookup's cells has {} measures",
                measures.len()
            )));
        }
        let column = |(at, measure): (usize, &Measure)| {
            Ok((measure.name.clone(), measure.result.array(cells.iter().map(|cell| &cell[at]))?))
        };
        batch_of(measures.iter().enumerate().map(column).collect::<Result<_>>()?, cells.len())
    }
}
