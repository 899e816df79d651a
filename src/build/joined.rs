//! One batch of fact rows, joined to the lookup tables.

use datafusion::arrow::array::{ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::take;

use super::lookups::{Lookups, PerRow};
use super::probed::key_numbers;
use super::star::{FACT, Star};
use crate::cells::REPEATED;
use crate::error::{Error, Place, Result};
use crate::expr::{Bound, ColumnRef};
use crate::model::Value;
use crate::source::Batch;
use crate::speed::gather;

/// The rows of a batch that are still in, each with its row of every table joined so far.
pub struct Joined<'a> {
    star: &'a Star,
    lookups: &'a Lookups,
    batch: &'a Batch<'a>,
    /// `None` keeps them all.
    pub kept: Option<Vec<u32>>,
    pub matches: Vec<Vec<u32>>,
    /// The matches of all rows, once some are out.
    tried: Option<Vec<Vec<u32>>>,
    /// For each join, the rows that found no match, with their keys unless those hold a NULL.
    pub misses: Vec<Vec<(u32, Option<u64>)>>,
}

impl<'a> Joined<'a> {
    /// The rows that the joins and the filter leave.
    pub fn new(star: &'a Star, lookups: &'a Lookups, batch: &'a Batch<'a>) -> Result<Self> {
        let mut rows =
            Self { star, lookups, batch, kept: None, matches: Vec::new(), tried: None, misses: Vec::new() };
        rows.join()?;
        for (filter, known) in star.filters.iter().zip(&lookups.filters) {
            let met = rows.values(filter, known.as_ref()).within(|| "filter")?;
            let met = met.as_boolean_opt().into_iter().flatten();
            rows.keep((0..).zip(met).filter(|&(_, met)| met == Some(true)).map(|(row, _)| row).collect());
        }
        Ok(rows)
    }

    pub fn len(&self) -> usize {
        self.kept.as_ref().map_or(self.batch.rows, Vec::len)
    }

    pub fn place(&self, row: usize) -> String {
        self.batch.place(self.kept.as_ref().map_or(row, |kept| kept[row] as usize))
    }

    /// Each join's match for every row of the batch.
    pub fn tried(&self) -> &[Vec<u32>] {
        self.tried.as_ref().unwrap_or(&self.matches)
    }

    fn keep(&mut self, rows: Vec<u32>) {
        if rows.len() < self.len() {
            let fewer = self.matches.iter().map(|matches| gather(matches, &rows)).collect();
            self.tried.get_or_insert(std::mem::replace(&mut self.matches, fewer));
            self.kept = Some(self.kept.as_ref().map_or_else(|| rows.clone(), |kept| gather(kept, &rows)));
        }
    }

    /// Every row tries every join, so that a join's count of unmatched rows does not depend on the others.
    fn join(&mut self) -> Result<()> {
        let mut dropped = vec![false; self.len()];
        for (at, join) in self.star.joins.iter().enumerate() {
            let keys = join.probes.iter().map(|probe| self.values(probe, None));
            let keys: Vec<_> = keys
                .collect::<Result<_>>()
                .and_then(|keys| join.sought(keys))
                .within(|| format!("join to `{}`", join.role))?;
            let mut matches = match &self.lookups.matches[at] {
                Some(PerRow { table, known }) => gather(known, &self.matches[table - 1]),
                None => self.lookups.indexes[at].probe(&keys, self.len())?,
            };
            let none = self.lookups.tables[at].rows as u32;
            let missed =
                Vec::from_iter((0..).zip(&matches).filter(|&(_, &row)| row >= none).map(|(row, _)| row));
            for &row in &missed {
                let (found, dropped) = (&mut matches[row as usize], &mut dropped[row as usize]);
                if std::mem::replace(found, none) == REPEATED && !*dropped {
                    return Err(self.repeated_key(at, row as usize)?);
                }
                *dropped |= join.inner;
            }
            let keys: Vec<_> = keys.iter().map(|key| taken(key, &missed)).collect::<Result<_>>()?;
            self.misses.push(missed.into_iter().zip(key_numbers(&keys)?).collect());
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

    pub fn values(&self, bound: &Bound, known: Option<&PerRow<ArrayRef>>) -> Result<ArrayRef> {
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
