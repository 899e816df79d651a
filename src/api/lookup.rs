//! Prepared lookups: one cell, many cells, or the total of a range.

use std::sync::Arc;

use arc_swap::ArcSwap;
use datafusion::arrow::array::RecordBatch;
use rayon::prelude::*;

use super::Cube;
use super::cube::{find_dimensions, find_measures, names};
use super::scan::batch_of;
use crate::error::{Error, Result};
use crate::lookup::{Point, Reader, Select};
use crate::measure::Measure;
use crate::model::Value;

/// The fewest keys that are worth handing to another thread.
const KEYS_PER_TASK: usize = 512;

/// The values of a lookup's measures, in its order.
pub type Cell = Vec<Value<'static>>;

/// A lookup by some dimensions, routed once for each version of its cube. It can be shared among threads.
///
#[doc = include_str!("example.md")]
/// let lookup = store.cube("sales")?.lookup(["day", "city"])?;
/// let cells = lookup.get_many(&[[Value::Date(19_844), "Bern".into()], [Value::Date(19_844), "Graz".into()]])?;
/// assert_eq!(cells, [Some(vec![Value::Decimal(150, 2)]), None]);
/// let second = lookup.total(&[Select::is("2024-05-02"), Select::All])?;
/// assert_eq!(second, Some(vec![Value::Decimal(625, 2)]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Lookup {
    cube: Cube,
    dimensions: Vec<String>,
    measures: Vec<String>,
    /// With the version that it was routed for.
    point: Arc<ArcSwap<(u64, Point)>>,
}

fn routed(reader: &Reader, dimensions: &[String], measures: &[String]) -> Result<Arc<(u64, Point)>> {
    let point = Point::new(reader, find_dimensions(reader, dimensions)?, find_measures(reader, measures)?);
    Ok(Arc::new((reader.catalog().version, point)))
}

impl Lookup {
    pub(super) fn new(cube: Cube, dimensions: Vec<String>, measures: Vec<String>) -> Result<Self> {
        let point = Arc::new(ArcSwap::new(routed(&*cube.reader()?, &dimensions, &measures)?));
        Ok(Self { cube, dimensions, measures, point })
    }

    #[inline]
    fn with<T>(&self, work: impl FnOnce(&Reader, &Point) -> Result<T>) -> Result<T> {
        let (current, mut point) = (self.cube.live.current()?, self.point.load());
        if point.0 != current.reader.catalog().version {
            let anew = routed(&current.reader, &self.dimensions, &self.measures)?;
            self.point.store(anew.clone());
            point = arc_swap::Guard::from_inner(anew);
        }
        work(&current.reader, &point.1)
    }

    /// The same lookup for just these measures, in this order.
    pub fn measures(&self, measures: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::new(self.cube.clone(), self.dimensions.clone(), names(measures))
    }

    /// The cell with one value for each dimension, or `None` if no row has them.
    pub fn get(&self, key: &[Value<'_>]) -> Result<Option<Cell>> {
        self.with(|reader, point| point.get(reader, key))
    }

    /// [`get`](Self::get) for each key, in order and from one version. A long list is shared among threads.
    pub fn get_many<'a>(&self, keys: &[impl AsRef<[Value<'a>]> + Sync]) -> Result<Vec<Option<Cell>>> {
        self.with(|reader, point| {
            keys.par_iter().with_min_len(KEYS_PER_TASK).map(|key| point.get(reader, key.as_ref())).collect()
        })
    }

    /// The measures of all rows within one choice for each dimension, or `None` if there are none.
    pub fn total(&self, range: &[Select<'_>]) -> Result<Option<Cell>> {
        self.with(|reader, point| point.total(reader, range))
    }

    /// This lookup's cells as the rows of an Arrow batch.
    pub fn to_batch(&self, cells: &[Cell]) -> Result<RecordBatch> {
        let measures = self.with(|_, point| Ok(point.measures().to_vec()))?;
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
