//! Which rows answer for a cube: those that were built, or those together with what its files now hold.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};

use super::cube_model::CubeModel;
use super::implication::implies;
use super::report::SharedLedger;
use crate::build::{Overlay, Wanted, overlay};
use crate::error::{Error, Result};
use crate::lookup::Reader;
use crate::model::{TimeRange, Value};
use crate::source::{Source, named};
use crate::store::FileRecord;

/// A session's settings for reading.
#[derive(Clone, Copy)]
pub struct Settings {
    pub as_built: bool,
    pub cube_only: bool,
    /// Whether it is a server's.
    pub guarded: bool,
    pub memory_limit: usize,
}

pub struct Cube {
    pub model: Arc<CubeModel>,
    /// Its tables, each with what the build saw of it. The fact table is first.
    pub sources: Vec<Arc<Source>>,
    /// For aggregates, for those that reach past the retention, and for the cube as a table.
    overlays: [OnceLock<Result<Overlay>>; 3],
}

/// What a cube is asked for.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    /// Its fact table's rows that meet these conditions on the dimensions.
    Rows(&'a [Expr]),
    /// Its own cells.
    Cells,
}

impl Cube {
    pub fn new(model: Arc<CubeModel>, sources: Vec<Arc<Source>>) -> Self {
        Self { model, sources, overlays: Default::default() }
    }

    pub fn is_without_sources(&self) -> Result<bool> {
        self.sources.iter().try_fold(true, |all, source| Ok(all && source.is_missing()?))
    }

    fn reaches_past_retention(&self, need: Need<'_>) -> bool {
        let horizon = self.model.reader.catalog().horizon;
        matches!((need, horizon), (Need::Rows(conditions), Some(end)) if self.may_touch(conditions, TimeRange::before(end)))
    }

    /// Why the cube as built does not answer, if it does not.
    pub fn staleness(&self, need: Need<'_>, settings: Settings) -> Result<Option<String>> {
        if settings.as_built || self.is_without_sources()? {
            return Ok(None);
        }
        for source in &self.sources {
            if let Some(why) = source.difference()? {
                return Ok(Some(format!("{why} since it was built")));
            }
        }
        Ok(self
            .reaches_past_retention(need)
            .then(|| "retention has dropped rows that the query may count".to_owned()))
    }

    pub fn reader(&self, need: Need<'_>, settings: Settings, ledger: &SharedLedger) -> Result<Arc<Reader>> {
        let CubeModel { reader, definition, .. } = &*self.model;
        if let Some(path) =
            self.sources.iter().find_map(|source| source.table.spark_path()).filter(|_| !settings.as_built)
        {
            ledger
                .lock()
                .notice(format!("only Spark can see {path}, so cube {} takes it as built", definition.name));
        }
        let Some(why) = self.staleness(need, settings)? else {
            if !settings.as_built && self.is_without_sources()? {
                ledger.lock().notice(format!(
                    "the source files of cube {} cannot be found, so it answers as built",
                    definition.name
                ));
            }
            return Ok(reader.clone());
        };
        let (retired, always) = (self.reaches_past_retention(need), matches!(need, Need::Cells));
        let made = self.overlays[usize::from(retired) + 2 * usize::from(always)].get_or_init(|| {
            let wanted =
                Wanted { retired, always, may_read: !settings.cube_only, memory: settings.memory_limit };
            let made = overlay(
                (reader, definition, &self.sources),
                wanted,
                &format!("{why}; build it again, or ask for --as-built"),
            );
            made.inspect(|made| ledger.lock().report.source_bytes_read += made.read.1)
        });
        let Overlay { reader, holes, read: (files, _) } = made.as_ref().map_err(Error::clone)?;
        let conditions = if let Need::Rows(conditions) = need { conditions } else { &[] };
        if let Some((_, error)) = holes.iter().find(|(range, _)| self.may_touch(conditions, *range)) {
            return Err(error.clone());
        }
        if *files > 0 {
            ledger.lock().notice(format!(
                "reading {files} of the files of `{}` beside cube {}: {why}",
                self.sources[0].name, definition.name
            ));
        }
        Ok(reader.clone())
    }

    /// The names of those of `owner`'s files that may have had rows that meet these conditions on this
    /// cube's dimensions.
    pub fn files_within(
        &self,
        conditions: &[Expr],
        owner: &CubeModel,
        mut files: Vec<&FileRecord>,
    ) -> Option<String> {
        let (ours, theirs) = (self.model.reader.schema(), owner.reader.schema());
        let (own, other) = (&self.model.definition, &owner.definition);
        let alike = (&own.joins, own.zone()) == (&other.joins, other.zone());
        let time = theirs.segmenting.filter(|_| alike).and_then(|by| {
            Some((
                ours.dimensions.iter().position(|own| own.sql == theirs.dimensions[by.dimension].sql)?,
                by.every,
            ))
        });
        let touched = |files: &[&FileRecord]| {
            let Some((time, every)) = time else { return true };
            let starts = files.iter().flat_map(|file| &file.tally.periods).map(|&(start, _)| start);
            let dated = starts.clone().filter(|&start| start != TimeRange::UNDATED.start);
            let hull = dated.clone().min().zip(dated.max().and_then(|last| every.period(last)));
            let undated =
                starts.min().filter(|&start| start == TimeRange::UNDATED.start).map(|_| TimeRange::UNDATED);
            // Of a row that was left out, the time is not known.
            files
                .iter()
                .any(|file| file.tally.periods.iter().map(|&(_, rows)| rows).sum::<u64>() < file.tally.read)
                || hull
                    .map(|(start, last)| TimeRange { start, ..last })
                    .into_iter()
                    .chain(undated)
                    .any(|range| !self.avoids(conditions, time, range).unwrap_or(false))
        };
        let any = touched(&files);
        files.retain(|file| any && touched(&[file]));
        (!files.is_empty()).then(|| named(files))
    }

    /// False only if it is provable that no row in a range of the segment column meets the conditions.
    fn may_touch(&self, conditions: &[Expr], range: TimeRange) -> bool {
        let segmenting = self.model.reader.schema().segmenting;
        !segmenting.is_some_and(|by| self.avoids(conditions, by.dimension, range).unwrap_or(false))
    }

    fn avoids(&self, conditions: &[Expr], dimension: usize, range: TimeRange) -> Result<bool> {
        let (reader, second) = (&self.model.reader, 1_000_000_000);
        let (scope, kind) = (reader.scope()?, &reader.schema().dimensions[dimension].kind);
        let zone = self.model.definition.zone().of(kind);
        let instant = |wall: i64| i128::from(zone.instant(wall)) * second;
        let time = |nanos| -> Result<Expr> {
            Ok(lit(ScalarValue::try_from_array(&kind.array([&Value::Timestamp(nanos)].into_iter())?, 0)?))
        };
        let column = || scope.column(dimension);
        let mut outside = match range {
            TimeRange::UNDATED => column().is_not_null(),
            _ => column().is_null().or(column().gt(time(instant(range.end) - 1)?)),
        };
        if range.ends().is_some() {
            outside = outside.or(column().lt(time(instant(range.start))?));
        }
        Ok(implies(conditions, &outside, scope))
    }

    /// The expired files of another cube of its fact table whose rows it does not have.
    pub fn lacks(&self, other: &Self) -> Result<Vec<FileRecord>> {
        let (ours, theirs) = (&self.sources[0], &other.sources[0]);
        if std::ptr::eq(self, other) || ours.name != theirs.name {
            return Ok(Vec::new());
        }
        let mut held = HashMap::<_, usize>::new();
        ours.expired()?.for_each(|file| *held.entry(file.fingerprint.hash).or_default() += 1);
        let lacked = |file: &&FileRecord| {
            let left = held.entry(file.fingerprint.hash).or_default();
            std::mem::replace(left, left.saturating_sub(1)) == 0
        };
        Ok(theirs.expired()?.filter(lacked).cloned().collect())
    }
}
