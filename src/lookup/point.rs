//! A lookup that is routed once and then run many times.

use smallvec::{SmallVec, smallvec};

use super::route::Narrowing;
use super::scan::Read;
use super::{Part, Reader, Request, Select};
use crate::codec::Shard;
use crate::error::{Error, Result};
use crate::measure::{Measure, StateValue};
use crate::model::{ColumnType, Datum, TimeRange, Value};

#[derive(Clone, Debug)]
pub struct Point {
    dimensions: Vec<usize>,
    measures: Vec<Measure>,
    cuboid: usize,
    /// Where each dimension's code goes in a rowkey, if one cell of one page has the whole answer.
    places: Option<Vec<usize>>,
    /// Which of the dimensions picks the segment, if there are several.
    time: Option<usize>,
    /// Whether one of them has grains.
    timed: bool,
}

impl Point {
    pub fn new(reader: &Reader, dimensions: Vec<usize>, measures: Vec<Measure>) -> Self {
        let (schema, segments) = (reader.schema(), &reader.catalog().segments);
        let timed = dimensions.iter().any(|&at| schema.dimensions[at].grain.is_some());
        let Some(part) = (0..segments.len()).max_by_key(|&at| segments[at].rows).map(|at| reader.part(at))
        else {
            return Self { dimensions, measures, cuboid: schema.base(), places: None, time: None, timed };
        };
        let id = schema.holding(dimensions.iter().copied());
        let one_value = |dimension| {
            let share = 1.0 / (part.stored(dimension).values() + 1) as f64;
            id.has(dimension).then_some(Narrowing { share, ranges: 1.0 })
        };
        let segmenting = schema.segmenting.filter(|_| segments.len() > 1);
        let time =
            segmenting.and_then(|by| dimensions.iter().position(|&dimension| dimension == by.dimension));
        let in_page = measures.iter().all(|measure| !schema.states[measure.state].kind.is_sketch());
        let stored = schema.cuboid(id);
        let places = stored.filter(|_| in_page && (time.is_some() || segments.len() == 1)).and_then(|at| {
            let place = |wanted: &usize| {
                let column = part.cuboid(at).state.columns.iter().find(|(dimension, _)| dimension == wanted);
                column.map(|(_, limbs)| limbs.start)
            };
            dimensions.iter().map(place).collect()
        });
        Self {
            cuboid: stored.unwrap_or_else(|| part.route(id, one_value).1),
            dimensions,
            measures,
            places,
            time,
            timed,
        }
    }

    /// The one segment that can have a cell with these values.
    #[inline]
    fn part<'a>(&self, reader: &'a Reader, values: &[Value<'_>]) -> Option<Part<'a>> {
        let Some(time) = self.time else { return Some(reader.part(0)) };
        let kind = &reader.schema().dimensions[self.dimensions[time]].kind;
        let ticks = kind.floor(&values[time]).ok()?.and_then(|(datum, _)| datum.number());
        let second = ticks
            .zip(reader.schema().segmenting)
            .map_or(TimeRange::UNDATED.start, |(ticks, by)| by.second(kind, ticks));
        TimeRange::find(&reader.catalog().segments, second, |segment| segment.range).map(|at| reader.part(at))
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
        let Some((places, part)) =
            self.places.as_ref().and_then(|places| Some((places, self.part(reader, values)?)))
        else {
            return self.total(reader, &values.iter().cloned().map(Select::Is).collect::<Vec<_>>());
        };
        if let Some(count) = reader.usage.sample() {
            reader.usage.point(reader.schema().cuboids[self.cuboid].id, &self.dimensions, count);
        }
        let cuboid = part.cuboid(self.cuboid);
        let mut key = match cuboid.state.layout.limbs() {
            limbs @ ..=16 => SmallVec::from_buf_and_len([0; 16], limbs),
            limbs => smallvec![0; limbs],
        };
        let (mut shard, mut possible) = (Shard(0), true);
        for ((&at, &place), value) in self.dimensions.iter().zip(places).zip(values) {
            let dimension = part.stored(at);
            // Each arm has its own copy, since a datum that passes through memory stalls the processor.
            let code = &mut key[place..];
            possible &= match (dimension.kind(), value) {
                (ColumnType::Text, Value::Text(text)) => dimension.write_code(Datum::Text(text), code)?,
                (ColumnType::Integer, &Value::Integer(number)) => {
                    dimension.write_code(Datum::Number(number), code)?
                }
                _ => match dimension.datum(value)? {
                    Some((datum, exact)) => exact && dimension.write_code(datum, code)?,
                    None => true,
                },
            };
            if reader.schema().shard_by == Some(at) {
                shard = cuboid.shard_of(dimension.datum(value)?.map(|(datum, _)| datum));
            }
        }
        let page = if possible { cuboid.page_of(shard, &key)? } else { None };
        let Some((page, row)) = page.as_ref().and_then(|page| Some((page, page.find(&key)?))) else {
            return Ok(None);
        };
        Ok(Some(self.finish(
            #[inline(always)]
            |state| page.state(reader.states[state], row),
        )))
    }

    /// The measures of all the chosen cells together.
    pub fn total(&self, reader: &Reader, selects: &[Select<'_>]) -> Result<Option<Vec<Value<'static>>>> {
        self.check_arity(selects.len())?;
        let pairs = || self.dimensions.iter().copied().zip(selects);
        let targets = reader.targets(|part, sets, wanted| {
            pairs()
                .filter(|&(at, _)| wanted(Some(at)))
                .try_for_each(|(at, select)| sets.select(part, at, select))
        })?;
        let targets = if self.timed { reader.covered(&[], targets)? } else { targets };
        let reads = match &targets[..] {
            [] => {
                return pairs()
                    .try_for_each(|(at, select)| select.check(&reader.schema().dimensions[at]))
                    .map(|()| None);
            }
            &[(part, ref sets)] if !self.timed => [Read { part, cuboid: self.cuboid, sets }].into(),
            several => reader.routed(&[], several).1,
        };
        let answer = reader.read(&reads, Request { by: &[], measures: &self.measures })?;
        if let Some(count) = reader.usage.sample() {
            reader.usage.range(&reads, &[], count, answer.stats().cells);
        }
        Ok(answer.matched.then(|| self.finish(|state| answer.lane(state).get(0))))
    }

    /// A loop, since an iterator's adapters may be compiled apart from it, and then each state is a call.
    #[inline(always)]
    fn finish<'a>(&self, state: impl Fn(usize) -> StateValue<'a> + Copy) -> Vec<Value<'static>> {
        let mut values = Vec::with_capacity(self.measures.len());
        for measure in &self.measures {
            values.push(measure.value(state));
        }
        values
    }
}
