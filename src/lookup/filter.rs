//! Which rows a read takes, in terms of values, and which segments can have any.

use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::split_conjunction_owned;
use smallvec::SmallVec;

use super::{Part, Reader, Select, Sets};
use crate::codec::Code;
use crate::error::Result;
use crate::expr::parse;
use crate::model::{Datum, Value, values_of};

const MOST_DESCRIBED: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Filter<'a> {
    selects: Vec<(usize, Select<'a>)>,
    /// Each with the one dimension that it reads, if there is just one.
    conditions: Vec<(Option<usize>, Expr)>,
    /// How many of those, from the first, spare the last segment. That then has a range's uneven edges.
    pub sparing: usize,
}

/// The segments to read, each with the codes to take from it.
pub(super) type Targets<'a> = SmallVec<[(Part<'a>, Sets); 1]>;

impl<'a> Filter<'a> {
    pub fn select(&mut self, reader: &Reader, dimension: usize, select: Select<'a>) -> Result<()> {
        select.check(&reader.schema().dimensions[dimension])?;
        self.selects.push((dimension, select));
        Ok(())
    }

    /// Adds a SQL condition on the cube's dimensions.
    pub fn sql(&mut self, reader: &Reader, condition: &str) -> Result<()> {
        self.condition(reader, reader.scope()?.bind(parse::expression(condition)?)?.condition()?.expr)
    }

    /// Adds a condition that is bound in the reader's scope.
    pub fn condition(&mut self, reader: &Reader, condition: Expr) -> Result<()> {
        for part in split_conjunction_owned(condition) {
            let only = match Vec::from_iter(part.column_refs())[..] {
                [column] => Some(reader.scope()?.locate(column)?.column),
                _ => None,
            };
            self.conditions.push((only, part));
        }
        Ok(())
    }

    pub(super) fn targets<'r>(&self, reader: &'r Reader) -> Result<Targets<'r>> {
        let mut targets = self.targets_from(reader, 0)?;
        if self.sparing > 0 {
            let is_last = |(part, _): &(Part<'_>, Sets)| {
                reader.catalog().segments.last().is_some_and(|last| last.id == part.info.id)
            };
            targets.retain(|target| !is_last(target));
            targets.extend(self.targets_from(reader, self.sparing)?.into_iter().filter(is_last));
        }
        Ok(targets)
    }

    fn targets_from<'r>(&self, reader: &'r Reader, first: usize) -> Result<Targets<'r>> {
        reader.targets(|part, sets, wanted| {
            let mut selects = self.selects.iter().filter(|(dimension, _)| wanted(Some(*dimension)));
            selects.try_for_each(|(dimension, select)| sets.select(part, *dimension, select))?;
            let mut conditions = self.conditions[first..].iter().filter(|(only, _)| wanted(*only));
            conditions.try_for_each(|(_, condition)| sets.condition(part, condition))
        })
    }

    /// For each of a cuboid's `dimensions`, the ranges of values that a read `by` some sought there, in
    /// words, unless it took all.
    pub fn describe(&self, reader: &Reader, by: &[usize], dimensions: &[usize]) -> Vec<Option<String>> {
        let all = self.targets(reader).and_then(|targets| reader.covered(by, targets)).unwrap_or_default();
        let own = reader
            .routed(by, &all)
            .1
            .into_iter()
            .filter(|read| reader.schema().cuboids[read.cuboid].columns == dimensions);
        let mut targets = Targets::from_iter(own.map(|read| (read.part, read.sets.clone())));
        if let (true, Some(part)) = (targets.is_empty(), reader.parts().next()) {
            let none = self
                .selects
                .iter()
                .map(|(at, _)| *at)
                .chain(self.conditions.iter().filter_map(|(at, _)| *at));
            targets.push((
                part,
                Sets { sets: none.map(|at| (at, Default::default())).collect(), ..Sets::default() },
            ));
        }
        let describe = |&at: &usize| {
            targets.iter().find_map(|(_, sets)| sets.set(at))?;
            let mut ranges = Vec::new();
            for (part, sets) in &targets {
                // A bound that lies between two texts' codes is no text.
                let value = |code: &Code| {
                    let values = part.stored(at).decode(&Vec::from_iter(code.0.chunks(1)), 1);
                    let values = values.and_then(|values| Value::from_array(&values));
                    values.map_or_else(|_| "…".to_owned(), |values| values[0].to_string())
                };
                for (low, high) in sets.set(at).unwrap_or_else(|| part.stored(at).codes()).ranges() {
                    let high = &last_period(part.stored(at), high);
                    let range =
                        if low == high { value(low) } else { format!("{} to {}", value(low), value(high)) };
                    if ranges.len() > MOST_DESCRIBED {
                        ranges[MOST_DESCRIBED] = "more".to_owned();
                        break;
                    }
                    ranges.extend((!ranges.contains(&range)).then_some(range));
                }
            }
            Some(format!("[{}]", ranges.join(", ")))
        };
        dimensions.iter().map(describe).collect()
    }
}

/// A range of a grain's codes ends with the start of its last period.
fn last_period(dimension: super::dimension::Dimension<'_>, code: &Code) -> Code {
    let (kind, floor) = (dimension.kind(), || {
        let (grain, zone) = dimension.part.schema().dimensions[dimension.at].grain?;
        let values = values_of(&dimension.decode(&Vec::from_iter(code.0.chunks(1)), 1).ok()?).ok()?;
        zone.of(dimension.kind()).period(grain, dimension.kind().second(values.iter().next()?.number()?))
    });
    floor()
        .and_then(|period| dimension.floor(Datum::Number(kind.ticks(period.start))).ok())
        .map_or(code.clone(), |(code, _)| code)
}

impl Reader {
    /// `narrow` adds to a segment's sets those conditions whose one dimension it is told is wanted.
    /// Conditions on time come first, so that most segments are passed over without being opened.
    pub(super) fn targets(
        &self,
        narrow: impl Fn(Part<'_>, &mut Sets, &dyn Fn(Option<usize>) -> bool) -> Result<()>,
    ) -> Result<Targets<'_>> {
        let (segments, mut targets) = (&self.catalog().segments, Targets::new());
        let time =
            self.schema().segmenting.map(|segmenting| segmenting.dimension).filter(|_| segments.len() > 1);
        let on_time = |only: Option<usize>| only.is_some() && only == time;
        // Without a dictionary, a time has the same code in every segment.
        let (common, mut shared) =
            (time.filter(|&at| self.schema().dimensions[at].coder().is_some()), Sets::default());
        if common.is_some() {
            narrow(Part { all_times: true, ..self.part(0) }, &mut shared, &on_time)?;
        }
        for (at, segment) in segments.iter().enumerate() {
            let mut sets = Sets { sets: Vec::new(), residuals: shared.residuals.clone() };
            match shared.sets.first() {
                Some((time, codes)) => match codes.intersection(&segment.dimensions[*time].codes) {
                    codes if codes.is_empty() => continue,
                    codes => sets.restrict(self.part(at), *time, codes)?,
                },
                None if common != time => narrow(self.part(at), &mut sets, &on_time)?,
                None => {}
            }
            narrow(self.part(at), &mut sets, &|only| !on_time(only))?;
            if !sets.is_empty() {
                targets.push((self.part(at), sets));
            }
        }
        Ok(targets)
    }
}
