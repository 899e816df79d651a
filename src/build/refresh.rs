//! Works out which segments are out of date, and aggregates just the files that they and new rows need.
//!
//! A build, a dry run and a query over changed files all start here.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::base::Base;
use super::files::Files;
use super::pile::{LEFT_OUT, Pile};
use super::spark::Driver;
use super::star::FACT;
use crate::codec::record;
use crate::error::{Error, Result};
use crate::lookup::Reader;
use crate::model::{Definition, TimeRange};
use crate::source::named;
use crate::store::{BlobId, Draft, SegmentInfo, Tally};

const KEEP_HISTORY: &str = "undo that change, or say --keep-history to leave those rows as they are";

pub struct Refresh<'a> {
    pub base: Base<'a>,
    /// With this, the files are aggregated on a cluster.
    pub driver: Option<Driver<'a>>,
    /// The stored cube, if its segments can be used.
    earlier: Option<&'a Reader>,
    pub files: Files,
    /// The stored segments, with their joins' digests brought up to date.
    pub segments: Vec<SegmentInfo>,
    /// The segments, or periods without one, that must be made from their files, and why.
    pub stale: BTreeMap<TimeRange, String>,
    /// The files that may now have rows where they had none.
    suspects: BTreeSet<usize>,
    pub horizon: Option<i64>,
    pub pile: Pile,
    pub rows_read: u64,
}

impl<'a> Refresh<'a> {
    pub fn new(base: Base<'a>, earlier: Option<&'a Reader>, files: Files, horizon: Option<i64>) -> Self {
        let segments = earlier.map_or(Vec::new(), |reader| reader.catalog().segments.clone());
        let (stale, suspects, pile) = Default::default();
        let mut refresh = Self {
            base,
            driver: None,
            earlier,
            files,
            segments,
            stale,
            suspects,
            horizon,
            pile,
            rows_read: 0,
        };
        for (tally, why) in std::mem::take(&mut refresh.files.removed) {
            tally.periods.iter().for_each(|&(start, _)| refresh.mark(start, &why));
        }
        refresh
    }

    /// The segment, stored or not, of the period that starts here.
    pub fn range_of(&self, start: i64) -> TimeRange {
        let stored =
            TimeRange::find(&self.segments, start, |segment| segment.range).map(|at| self.segments[at].range);
        stored.or_else(|| self.base.star.segmenting?.every.period(start)).unwrap_or(TimeRange::UNDATED)
    }

    /// The segments, stored or not, for which rows have been read.
    pub fn piled(&self) -> impl Iterator<Item = TimeRange> {
        self.pile.periods.keys().filter(|&&start| start != LEFT_OUT).map(|&start| self.range_of(start))
    }

    pub fn is_retired(&self, start: i64) -> bool {
        self.horizon.is_some_and(|horizon| TimeRange::before(horizon).contains(start))
    }

    pub fn mark(&mut self, start: i64, why: &str) {
        if !self.is_retired(start) {
            self.stale.entry(self.range_of(start)).or_insert_with(|| why.to_owned());
        }
    }

    /// The start of each period in which a file has rows, perhaps many times.
    pub fn starts(&self) -> impl Iterator<Item = i64> {
        self.files.kept.iter().flat_map(|file| &file.record.tally.periods).map(|&(start, _)| start)
    }

    /// Moves the horizon back, so that the rows that it passes are read again.
    pub fn revive(&mut self, horizon: Option<i64>) {
        let retired = BTreeSet::from_iter(self.starts().filter(|&start| self.is_retired(start)));
        self.horizon = horizon;
        retired.into_iter().for_each(|start| self.mark(start, "retention had dropped its rows"));
    }

    /// Whether a changed lookup table can move rows from one period to another.
    fn time_is_joined(&self) -> bool {
        self.base.star.time().is_some_and(|time| time.columns.iter().any(|column| column.table != FACT))
    }

    /// Marks what changed lookup tables, or changed options of the tables since `before`, have altered.
    pub fn check_tables(&mut self, before: &Definition) -> Result<()> {
        let (Some(reader), Base { star, lookups, options, .. }) = (self.earlier, self.base) else {
            return Ok(());
        };
        let mut changes = Vec::new();
        for (at, source) in star.sources.iter().enumerate() {
            let alike = before.table(&source.name).is_some_and(|table| table.reads_like(&source.table));
            let options = (!alike).then(|| format!("the options of table `{}` have changed", source.name));
            changes.push(if at == FACT { options } else { options.or(source.difference()?) });
        }
        if changes.iter().all(Option::is_none) {
            return Ok(());
        }
        let (reread, joins) =
            (&changes[FACT], changes[1..].iter().enumerate().filter(|(_, why)| why.is_some()));
        let check = |(at, segment): (usize, &mut SegmentInfo)| {
            let (mut probed, mut why) = (reader.part(at).probed()?, reread.clone());
            for (join, change) in joins.clone() {
                let lists = std::mem::take(&mut probed[join]).into_iter().map(record::from_gaps);
                let digests = Vec::from_iter(lists.map(|keys| lookups.findings[join].digest(&keys, false)));
                if std::mem::replace(&mut segment.joins[join].digests, digests.clone()) != digests {
                    why = why.or(change.clone());
                }
            }
            Ok(why.map(|why| (segment.range, why)))
        };
        let altered: Vec<_> = self.segments.par_iter_mut().enumerate().map(check).collect::<Result<_>>()?;
        for (range, why) in altered.into_iter().flatten() {
            match self.files.expired_in(range) {
                None => self.mark(range.start, &why),
                Some(_) if options.keep_history => {}
                Some(names) => {
                    return Err(Error::data(format!(
                        "{why}, which alters the rows of the expired {names}; {KEEP_HISTORY}"
                    )));
                }
            }
        }
        let (keys, stored) = (self.left_out_keys()?, reader.catalog().left_out.as_ref());
        let differs = |join: usize| {
            stored
                .is_some_and(|(_, digests)| lookups.findings[join].digest(&keys[join], true) != digests[join])
        };
        let Some(why) =
            reread.as_ref().or(joins.filter(|&(join, _)| differs(join)).find_map(|(_, why)| why.as_ref()))
        else {
            return Ok(());
        };
        let unplaced = |tally: &Tally| {
            reread.is_some()
                || tally.left_out > 0
                || self.time_is_joined() && tally.periods.iter().any(|&(start, _)| self.is_retired(start))
        };
        let lost = named(
            self.files.expired().filter(|file| unplaced(&file.tally) && !file.tally.is_retired(self.horizon)),
        );
        if !lost.is_empty() && !options.keep_history {
            return Err(Error::data(format!(
                "{why}, which may bring in rows of the expired {lost}; {KEEP_HISTORY}"
            )));
        }
        self.suspects =
            (0..self.files.kept.len()).filter(|&at| unplaced(&self.files.kept[at].record.tally)).collect();
        Ok(())
    }

    fn left_out_keys(&self) -> Result<Vec<Vec<u64>>> {
        let stored =
            self.earlier.and_then(|reader| Some(reader.version.blob(reader.catalog().left_out.as_ref()?.0)));
        let lists = stored.unwrap_or_else(|| Ok(vec![Vec::new(); self.base.star.joins.len()]))?;
        Ok(lists.into_iter().map(record::from_gaps).collect())
    }

    /// The stale ranges that cannot be made again, each with why.
    pub fn holes(&self) -> impl Iterator<Item = (TimeRange, Error)> {
        self.stale.iter().filter_map(|(&range, why)| {
            let (names, rows) =
                (self.files.expired_in(range)?, self.base.star.segmenting.map(|_| range.to_string()));
            let rows = rows.unwrap_or_else(|| "the cube's rows".to_owned());
            let message = format!("{why}, so {rows} must be read again, and that needs the expired {names}");
            Some((range, Error::data(message)))
        })
    }

    /// The known files that the stale ranges need, and the new ones.
    pub fn wanted(&self, new: bool) -> Vec<usize> {
        let feeds = |tally: &Tally| tally.periods.iter().any(|&(start, _)| self.is_stale(start));
        let wanted = |&at: &usize| {
            let file = &self.files.kept[at];
            file.listed.is_some()
                && file.new == new
                && (new || self.suspects.contains(&at) || feeds(&file.record.tally))
        };
        (0..self.files.kept.len()).filter(wanted).collect()
    }

    pub fn is_stale(&self, start: i64) -> bool {
        let later = TimeRange { start, end: i64::MAX };
        self.stale.range(..=later).next_back().is_some_and(|(range, _)| range.contains(start))
    }

    /// Adds some files to the pile, and gives the tallies that they had.
    fn aggregate(&mut self, files: &[usize]) -> Result<Vec<Tally>> {
        let listed = Vec::from_iter(files.iter().filter_map(|&at| self.files.kept[at].listed));
        let base = Base { budget: self.base.budget.less(3 * self.pile.heap_bytes()), ..self.base };
        let (pile, counted) = match self.driver {
            Some(driver) => driver.aggregate(base, &listed)?,
            None => {
                let (pile, tallies) =
                    base.aggregate(&*base.star.sources[FACT].select(&listed)?, files.len())?;
                (pile, tallies.into_iter().map(|tally| (tally, None)).collect())
            }
        };
        self.pile.absorb(pile);
        let record = |(&at, (tally, hash)): (&usize, (Tally, Option<u64>))| {
            let record = &mut self.files.kept[at].record;
            record.fingerprint.hash = record.fingerprint.hash.or(hash);
            self.rows_read += tally.read;
            std::mem::replace(&mut record.tally, tally)
        };
        Ok(files.iter().zip(counted).map(record).collect())
    }

    /// Piles up the known files' rows in the stale ranges.
    ///
    /// The rows of a segment that is not stale have not moved. So if a file has as many rows there as
    /// it had, none have come in either.
    pub fn read_stale(&mut self) -> Result<()> {
        let mut read = BTreeSet::new();
        loop {
            let unread = Vec::from_iter(self.wanted(false).into_iter().filter(|&at| read.insert(at)));
            if unread.is_empty() {
                break;
            }
            for (at, then) in unread.iter().zip(self.aggregate(&unread)?) {
                let now = self.files.kept[*at].record.clone();
                for range in BTreeSet::from_iter(
                    then.periods.iter().chain(&now.tally.periods).map(|&(start, _)| self.range_of(start)),
                ) {
                    if then.rows_in(range) != now.tally.rows_in(range) {
                        self.mark(range.start, &format!("{} now has other rows there", now.fingerprint.path));
                    }
                }
            }
        }
        let mut periods = std::mem::take(&mut self.pile.periods);
        periods.retain(|&start, _| start == LEFT_OUT || self.is_stale(start) || self.is_retired(start));
        self.pile.periods = periods;
        Ok(())
    }

    pub fn read_new(&mut self) -> Result<()> {
        let new = self.wanted(true);
        if !new.is_empty() {
            self.aggregate(&new)?;
        }
        Ok(())
    }

    /// Moves the horizon forward, and takes the rows before it off the pile.
    pub fn retire(&mut self, horizon: Option<i64>) {
        self.horizon = self.horizon.max(horizon);
        let mut retired =
            self.horizon.map_or(Vec::new(), |horizon| self.pile.take(TimeRange::before(horizon)));
        if self.time_is_joined() {
            retired.iter_mut().for_each(|period| period.chunks.clear());
            self.pile.periods.entry(LEFT_OUT).or_default().extend(retired);
        }
    }

    /// Records the keys that the rows in no segment sought.
    pub fn save_left_out(&self, draft: &Draft) -> Result<Option<(BlobId, Vec<u64>)>> {
        let (findings, stored) = (&self.base.lookups.findings, self.left_out_keys()?);
        let (mut keys, periods) = (stored.clone(), self.pile.periods.get(&LEFT_OUT).into_iter().flatten());
        let retired = self
            .earlier
            .into_iter()
            .flat_map(Reader::parts)
            .filter(|part| self.is_retired(part.info.range.start));
        for part in retired.filter(|_| self.time_is_joined()) {
            keys.iter_mut()
                .zip(part.probed()?)
                .for_each(|(keys, lists)| keys.extend(lists.into_iter().flat_map(record::from_gaps)));
        }
        for (join, (keys, findings)) in keys.iter_mut().zip(findings).enumerate() {
            let all = findings.keys(periods.clone().map(|period| &period.sought[join]), std::mem::take(keys));
            *keys = if findings.decides() { all } else { Vec::new() };
        }
        let blob = match self.earlier.and_then(|reader| reader.catalog().left_out.as_ref()) {
            _ if keys.iter().all(Vec::is_empty) => return Ok(None),
            Some(&(blob, _)) if keys == stored => blob,
            _ => draft.blob(&Vec::from_iter(keys.iter().map(|keys| record::gaps(keys))))?,
        };
        Ok(Some((
            blob,
            findings.iter().zip(&keys).map(|(findings, keys)| findings.digest(keys, true)).collect(),
        )))
    }
}
