//! Joins, filters and aggregates the fact rows to the base cuboid's cells.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::{ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::take;

use super::join::REPEATED;
use super::lookups::{Coded, Lookups, PerRow};
use super::star::{FACT, Star};
use super::{BuildOptions, Stage};
use crate::cells::{Aggregator, Partial};
use crate::codec::ValueSet;
use crate::error::{Error, Place, Result};
use crate::expr::{Bound, ColumnRef};
use crate::measure::Lane;
use crate::model::{Value, for_each_datum};
use crate::source::{Batch, Reading};
use crate::store::JoinStats;

pub struct Base {
    /// Its key columns are the dimensions, as declared. A key may be in several cells.
    pub partial: Partial,
    pub rows: u64,
    pub joins: Vec<JoinStats>,
}

pub fn aggregate(star: &Star, options: &BuildOptions) -> Result<Base> {
    let (lookups, facts) = (Lookups::load(star)?, &star.tables[FACT].1);
    let (columns, done) = (star.columns_of(FACT), AtomicU64::new(0));
    let threads = facts.read(
        Reading { columns: &columns, filter: star.fact_filter.as_ref() },
        || Thread::new(star),
        |thread, batch| {
            thread.add(Joined { star, lookups: &lookups, batch, kept: None, matches: Vec::new() })?;
            let read = batch.rows_read as u64;
            options.report(Stage::Rows, done.fetch_add(read, Ordering::Relaxed) + read, facts.rows);
            Ok(())
        },
    )?;
    let rows = threads.iter().map(|thread| thread.rows).sum();
    let stats = |join: usize| {
        let marks_misses = |coded: &Option<PerRow<Coded>>| {
            coded.as_ref().is_some_and(|PerRow { table, known: (codes, _) }| {
                *table == join + 1 && codes.iter().position(|&code| code == 0) == Some(codes.len() - 1)
            })
        };
        JoinStats {
            unmatched: threads.iter().map(|thread| thread.unmatched[join]).sum(),
            witness: lookups.codes.iter().position(marks_misses),
        }
    };
    let joins = (0..star.joins.len()).map(stats).collect();
    let partial = |thread: Thread| {
        let dictionary = |(own, shared): (ValueSet, &Option<PerRow<Coded>>)| {
            shared.as_ref().map_or_else(|| Arc::new(own.into_values()), |shared| shared.known.1.clone())
        };
        Partial {
            dictionaries: thread.dictionaries.into_iter().zip(&lookups.codes).map(dictionary).collect(),
            cells: thread.cells.finish(),
        }
    };
    Ok(Base { partial: Partial::merge(threads.into_iter().map(partial).collect())?, rows, joins })
}

/// What one thread has aggregated.
struct Thread {
    /// Used by the dimensions that are coded row by row.
    dictionaries: Vec<ValueSet>,
    cells: Aggregator,
    rows: u64,
    unmatched: Vec<u64>,
}

impl Thread {
    fn new(star: &Star) -> Self {
        Self {
            dictionaries: vec![ValueSet::default(); star.dimensions.len()],
            cells: Aggregator::hashed(star.dimensions.len(), star.states.iter().map(|(state, _)| state.kind)),
            rows: 0,
            unmatched: vec![0; star.joins.len()],
        }
    }

    fn add(&mut self, mut rows: Joined<'_>) -> Result<()> {
        let Joined { star, lookups, .. } = rows;
        rows.join(&mut self.unmatched)?;
        for (filter, known) in star.filters.iter().zip(&lookups.filters) {
            let met = rows.values(filter, known.as_ref()).within(|| "filter")?;
            let met = met.as_boolean_opt().into_iter().flatten();
            rows.keep((0..).zip(met).filter(|&(_, met)| met == Some(true)).map(|(row, _)| row).collect());
        }
        let codes: Vec<Vec<u32>> =
            (0..star.dimensions.len()).map(|at| self.codes(&rows, at)).collect::<Result<_>>()?;
        let arguments = star.arguments.iter().zip(&lookups.arguments);
        let arguments = arguments.map(|((name, bound), known)| {
            rows.values(bound, known.as_ref()).within(|| format!("measure `{name}`"))
        });
        let arguments: Vec<ArrayRef> = arguments.collect::<Result<_>>()?;

        let (targets, lanes) =
            self.cells.place(&codes.iter().map(Vec::as_slice).collect::<Vec<_>>(), rows.len())?;
        for (lane, (state, argument)) in lanes.iter_mut().zip(&star.states) {
            let states = argument
                .map_or_else(|| Ok(Lane::ones(rows.len())), |at| Lane::of_rows(state.kind, &arguments[at]))?;
            lane.absorb(&states, targets).within(|| &state.argument)?;
        }
        self.rows += rows.len() as u64;
        Ok(())
    }

    fn codes(&mut self, rows: &Joined<'_>, at: usize) -> Result<Vec<u32>> {
        if let Some(PerRow { table, known: (codes, _) }) = &rows.lookups.codes[at] {
            return Ok(gather(codes, &rows.matches[table - 1]));
        }
        let ((dimension, bound), dictionary) = (&rows.star.dimensions[at], &mut self.dictionaries[at]);
        let values = rows.values(bound, None).within(|| format!("dimension `{}`", dimension.name))?;
        let (mut codes, known) = (vec![0; rows.len()], dictionary.values().len());
        for_each_datum(&values, |row, datum| codes[row] = dictionary.insert(datum))?;
        // The encoder would refuse these too, but could not say where they came from.
        if let Some(coder) = dimension.coder() {
            for new in known..dictionary.values().len() {
                let row = || codes.iter().position(|&code| code as usize == new + 1).unwrap_or(0);
                dimension.code(coder, dictionary.values().get(new)).within(|| rows.place(row()))?;
            }
        }
        Ok(codes)
    }
}

fn gather(values: &[u32], rows: &[u32]) -> Vec<u32> {
    rows.iter().map(|&row| values[row as usize]).collect()
}

/// The rows of a batch that are still in, each with its row of every table joined so far.
struct Joined<'a> {
    star: &'a Star,
    lookups: &'a Lookups,
    batch: &'a Batch<'a>,
    /// `None` keeps them all.
    kept: Option<Vec<u32>>,
    matches: Vec<Vec<u32>>,
}

impl Joined<'_> {
    fn len(&self) -> usize {
        self.kept.as_ref().map_or(self.batch.rows, Vec::len)
    }

    fn place(&self, row: usize) -> String {
        self.batch.place(self.kept.as_ref().map_or(row, |kept| kept[row] as usize))
    }

    fn keep(&mut self, rows: Vec<u32>) {
        if rows.len() < self.len() {
            self.matches.iter_mut().for_each(|matches| *matches = gather(matches, &rows));
            self.kept = Some(self.kept.as_ref().map_or_else(|| rows.clone(), |kept| gather(kept, &rows)));
        }
    }

    /// Every row tries every join, so that a join's count of unmatched rows does not depend on the others.
    fn join(&mut self, unmatched: &mut [u64]) -> Result<()> {
        let mut dropped = vec![false; self.len()];
        for (at, join) in self.star.joins.iter().enumerate() {
            let keys = |rows: &Self| -> Result<Vec<_>> {
                join.probes.iter().map(|probe| rows.values(probe, None)).collect()
            };
            let mut matches = match &self.lookups.matches[at] {
                Some(PerRow { table, known }) => gather(known, &self.matches[table - 1]),
                None => self.lookups.indexes[at]
                    .probe(&keys(self).within(|| format!("join to `{}`", join.role))?, self.len())?,
            };
            let none = self.lookups.tables[at].rows as u32;
            unmatched[at] += u64::from(matches.iter().map(|&row| u32::from(row == none)).sum::<u32>());
            if join.inner {
                dropped.iter_mut().zip(&matches).for_each(|(dropped, &row)| *dropped |= row == none);
            }
            if matches.contains(&REPEATED) {
                if let Some(row) = (0..self.len()).find(|&row| matches[row] == REPEATED && !dropped[row]) {
                    return Err(self.repeated_key(at, row)?);
                }
                matches.iter_mut().for_each(|row| *row = none.min(*row));
            }
            self.matches.push(matches);
        }
        self.keep((0..).zip(dropped).filter(|&(_, dropped)| !dropped).map(|(row, _)| row).collect());
        Ok(())
    }

    fn repeated_key(&self, at: usize, row: usize) -> Result<Error> {
        let (join, mut key) = (&self.star.joins[at], Vec::new());
        for probe in &join.probes {
            key.extend(
                Value::from_array(&self.values(probe, None)?.slice(row, 1))?.iter().map(Value::to_string),
            );
        }
        Ok(Error::data(format!(
            "join to `{}`: the key `{}` is in several rows of table `{}`, so {} would count more than once; \
             remove the repeats, or join on more columns",
            join.role,
            key.join(", "),
            self.star.tables[at + 1].0,
            self.place(row),
        )))
    }

    fn column(&self, column: ColumnRef) -> Result<ArrayRef> {
        match (column.table, &self.kept) {
            (FACT, None) => Ok(self.batch.column(column.column).clone()),
            (FACT, Some(kept)) => taken(self.batch.column(column.column), kept),
            (table, _) => taken(self.lookups.tables[table - 1].column(column), &self.matches[table - 1]),
        }
    }

    fn values(&self, bound: &Bound, known: Option<&PerRow<ArrayRef>>) -> Result<ArrayRef> {
        if let Some(PerRow { table, known }) = known {
            return taken(known, &self.matches[table - 1]);
        }
        let result = bound.evaluate(self.len(), |column| self.column(column)).within(|| {
            let fails_within =
                |rows: usize| bound.evaluate(rows, |column| Ok(self.column(column)?.slice(0, rows))).is_err();
            let row = crate::speed::partition_point(0..self.len(), |row| !fails_within(row + 1));
            if row < self.len() { self.place(row) } else { "a row".to_owned() }
        });
        self.star.explain(bound, result)
    }
}

fn taken(values: &ArrayRef, rows: &[u32]) -> Result<ArrayRef> {
    Ok(take(values, &UInt32Array::from(rows.to_vec()), None)?)
}
