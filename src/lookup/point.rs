//! A lookup that is routed once and then run many times.

use smallvec::{SmallVec, smallvec};

use super::route::Narrowing;
use super::{Filter, Reader, Request, Select};
use crate::codec::Shard;
use crate::error::{Error, Result};
use crate::measure::{Measure, StateValue};
use crate::model::{CuboidId, Value};

#[derive(Clone, Debug)]
pub struct Point {
    dimensions: Vec<usize>,
    measures: Vec<Measure>,

    cuboid: usize,
    /// Where each dimension's code goes in a rowkey, if the cuboid has no other columns.
    places: Option<Vec<usize>>,
}

impl Point {
    pub fn new(reader: &Reader, dimensions: Vec<usize>, measures: Vec<Measure>) -> Self {
        let id = CuboidId::of(dimensions.iter().copied());
        let one_value = |dimension| {
            id.has(dimension).then(|| Narrowing {
                share: 1.0 / (reader.dimension(dimension).values() + 1) as f64,
                ranges: 1.0,
            })
        };
        let stored = reader.schema().cuboid(id);
        let places = stored.map(|at| {
            let place = |wanted: &usize| {
                reader.cuboid(at).state.columns.iter().find(|(dimension, _)| dimension == wanted)
            };
            dimensions.iter().filter_map(place).map(|(_, limbs)| limbs.start).collect()
        });
        let cuboid = stored.unwrap_or_else(|| reader.route(id, one_value).1);
        Self { dimensions, measures, cuboid, places }
    }

    pub fn dimensions(&self) -> &[usize] {
        &self.dimensions
    }

    pub fn measures(&self) -> &[Measure] {
        &self.measures
    }

    fn check_arity(&self, given: usize) -> Result<()> {
        if given == self.dimensions.len() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the lookup has {} dimensions, and was given {given} values",
            self.dimensions.len()
        )))
    }

    /// The measures of the cell with these values.
    pub fn get(&self, reader: &Reader, values: &[Value<'_>]) -> Result<Option<Vec<Value<'static>>>> {
        self.check_arity(values.len())?;
        let Some(places) = &self.places else {
            return self.total(reader, &values.iter().cloned().map(Select::Is).collect::<Vec<_>>());
        };
        let cuboid = reader.cuboid(self.cuboid);
        let mut key: SmallVec<[u32; 16]> = smallvec![0; cuboid.state.layout.limbs()];
        let (mut shard, mut possible) = (Shard(0), true);
        for ((&at, &place), value) in self.dimensions.iter().zip(places).zip(values) {
            let dimension = reader.dimension(at);
            let Some((datum, exact)) = dimension.datum(value)? else { continue };
            possible &= exact && dimension.write_code(datum, &mut key[place..])?;
            if reader.schema().shard_by == Some(at) {
                shard = cuboid.shard_of(Some(datum));
            }
        }
        let page = if possible { cuboid.page_of(shard, &key)? } else { None };
        let cell = page.as_ref().and_then(|page| Some((page, page.find(&key)?)));
        Ok(cell.map(|(page, row)| self.finish(|state| page.state(reader.states[state], row))))
    }

    /// The measures of all the chosen cells together.
    pub fn total(&self, reader: &Reader, selects: &[Select<'_>]) -> Result<Option<Vec<Value<'static>>>> {
        self.check_arity(selects.len())?;
        let mut filter = Filter::default();
        for (&dimension, select) in self.dimensions.iter().zip(selects) {
            filter.select(reader, dimension, select)?;
        }
        let answer = reader
            .scan_cuboid(self.cuboid, Request { by: &[], measures: &self.measures, filter: &filter })?;
        Ok(answer.matched.then(|| self.finish(|state| answer.lane(state).get(0))))
    }

    #[inline]
    fn finish<'a>(&self, state: impl Fn(usize) -> StateValue<'a>) -> Vec<Value<'static>> {
        let value = |measure: &Measure| {
            measure.finish(&state).map_or(Value::Null, |datum| measure.result.value(datum).into_owned())
        };
        self.measures.iter().map(value).collect()
    }
}
