//! A build from start to finish.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::assembly::{Content, Site};
use super::base::Base;
use super::budget::Budget;
use super::calendar::Calendar;
use super::carry::Carry;
use super::files::{Files, check_none_gone};
use super::ids::IdMap;
use super::lookups::Lookups;
use super::refresh::Refresh;
use super::schema::{schema, widen_sums};
use super::sources::sources;
use super::star::{FACT, Star};
use super::{Action, BuildOptions, BuildReport, SegmentChange, Stage, derived, disk};
use crate::error::{Error, Result};
use crate::lookup::Reader;
use crate::model::{Definition, Design, TimeRange};
use crate::source::{Source, named};
use crate::store::{Catalog, Draft, FileRecord, Presence, Schema, SegmentInfo, SourceInfo, Tally, Writer};

/// Brings a cube up to date with its definition and its files. Without a writer, only says how.
pub fn build(
    writer: Option<&Writer>,
    earlier: Option<&Reader>,
    definition: &Definition,
    options: &BuildOptions,
) -> Result<BuildReport> {
    let (started, design) = (Instant::now(), Design::of(definition)?);
    let before = earlier.map(|reader| Definition::parse(&reader.catalog().definition)).transpose()?;
    options.report(Stage::Tables, 0, 1);
    options.on_threads(|| {
        let sources = sources(definition, options, earlier.map(Reader::catalog))?;
        let earlier = earlier.zip(before.as_ref());
        Build { writer, earlier, definition, design: &design, options, sources: &sources, started }.run()
    })
}

#[derive(Clone, Copy)]
struct Build<'a> {
    writer: Option<&'a Writer>,
    /// With the definition that it was built from.
    earlier: Option<(&'a Reader, &'a Definition)>,
    definition: &'a Definition,
    design: &'a Design,
    options: &'a BuildOptions,
    sources: &'a [Arc<Source>],
    started: Instant,
}

/// A segment of the next version.
struct Target {
    range: TimeRange,
    /// The positions of the stored segments that go into it.
    stored: Vec<usize>,
    /// `None` keeps the one stored segment.
    change: Option<(Action, String)>,
}

impl Build<'_> {
    fn run(self) -> Result<BuildReport> {
        let mut files = self.files()?;
        if let Some(report) = self.without_reading(&mut files)? {
            return Ok(report);
        }
        let star = Star::bind(self.definition, self.design, self.sources)?;
        let carry = self.earlier.map(|(reader, before)| match self.options.rebuild {
            true => Err("a rebuild was asked for".to_owned()),
            false => Carry::new(reader.catalog(), before, self.definition, &star),
        });
        let (carry, afresh) = carry.transpose().map_or_else(|why| (None, Some(why)), |carry| (carry, None));
        let usable = self.earlier.filter(|_| carry.is_some());
        let horizon = match &afresh {
            Some(why) => self.start_afresh(&mut files, why)?,
            None => usable.and_then(|(reader, _)| reader.catalog().horizon),
        };
        let (lookups, draft) = (
            Lookups::load(&star)?,
            self.writer.map(|writer| writer.draft(&self.definition.name)).transpose()?,
        );
        let ids = IdMap::all(&star, usable.map(|(reader, _)| &reader.version).zip(carry.as_ref()));
        let budget = Budget::new(self.options.memory).less(lookups.heap_bytes());
        let base = Base {
            star: &star,
            lookups: &lookups,
            ids: &ids,
            options: self.options,
            budget,
            draft: draft.as_ref(),
            counts_values: carry.is_none(),
            parts: None,
        };
        let mut refresh = Refresh::new(base, usable.map(|(reader, _)| reader), files, horizon);
        self.read(&mut refresh)?;

        let frozen = |((reader, _), carry): ((&Reader, _), &Carry)| {
            carry.dimensions.iter().map(|&(at, _)| reader.schema().cardinalities[at]).collect()
        };
        let cardinalities = usable
            .zip(carry.as_ref())
            .map_or_else(|| refresh.pile.cardinalities(star.dimensions.len()), frozen);
        let schema = schema(&star, self.design, cardinalities);
        if let (Some(writer), None) = (self.writer, &carry) {
            disk::check(writer, base, &refresh.pile, &schema, self.definition);
        }
        let same_layout = usable
            .zip(carry.as_ref())
            .is_some_and(|((reader, _), carry)| carry.keeps_segments(reader.schema(), &schema));
        let (targets, changes) = self.targets(&refresh, same_layout, afresh);
        let blank = |source: &Arc<Source>| Some((source.name.clone(), source.surveyed().ok()?.blank_rows));
        let blank_rows = self.sources.iter().filter_map(blank).filter(|&(_, rows)| rows > 0).collect();
        let (rows_read, catalog) = match self.writer.zip(draft.as_ref()) {
            Some((writer, draft)) => (
                refresh.rows_read,
                Some(self.write(writer, draft, refresh, carry.as_ref(), schema, targets)?),
            ),
            None => (refresh.rows_read, self.earlier.map(|(reader, _)| reader.catalog().clone())),
        };
        let report = catalog.map(|catalog| BuildReport::of(&catalog, self.started)).transpose()?;
        Ok(BuildReport { rows_read, changes, blank_rows, ..report.unwrap_or_default() })
    }

    fn files(self) -> Result<Files> {
        let fact = &self.sources[FACT];
        if let Some((reader, before)) = self.earlier {
            if fact.is_in_memory() && before.table(&before.fact).is_some_and(|table| table.expires) {
                return Err(Error::invalid(
                    "the cube holds the rows of expiring files; drop it to build it from memory",
                ));
            }
            let (folder, horizon) = (reader.version.source_folder(), reader.catalog().horizon);
            for source in self.sources {
                if source.is_missing()? {
                    source.surveyed()?;
                } else if !self.options.prune {
                    check_none_gone(source, &folder, horizon)?;
                }
            }
        }
        Files::new(fact, |_, _| self.options.overwritten)
    }

    /// If no row has changed, records what files have been touched, renamed or have expired.
    fn without_reading(self, files: &mut Files) -> Result<Option<BuildReport>> {
        let Some(earlier) = self.earlier.map(|(reader, _)| reader.catalog()) else { return Ok(None) };
        let mut same = !self.options.rebuild && earlier.definition == self.definition.to_toml()?;
        for source in self.sources {
            same &= source.built.is_some() && source.difference()?.is_none();
        }
        if !same || files.kept.iter().any(|file| file.new) {
            return Ok(None);
        }
        if let Some(writer) = self.writer {
            let mut catalog =
                Catalog { folders: writer.store.folders(&self.definition.folder)?, ..earlier.clone() };
            for (info, records) in catalog.sources.iter_mut().zip(self.records(std::mem::take(files))?) {
                info.files = records;
            }
            if catalog != *earlier {
                writer.publish(&writer.draft(&catalog.name)?, catalog)?;
            }
        }
        BuildReport::of(earlier, self.started).map(Some)
    }

    /// Makes every file a new one, unless that would lose rows. Gives the horizon that remains.
    fn start_afresh(self, files: &mut Files, why: &str) -> Result<Option<i64>> {
        let cut_alike = |before: &Definition| {
            let cut = |definition: &Definition| {
                definition
                    .segments
                    .as_ref()
                    .map(|rules| (rules.column.clone(), rules.every, definition.zone()))
            };
            cut(before) == cut(self.definition)
        };
        let horizon = self
            .earlier
            .filter(|(_, before)| cut_alike(before))
            .and_then(|(reader, _)| reader.catalog().horizon);
        let lost = named(files.expired().filter(|file| !file.tally.is_retired(horizon)));
        if !lost.is_empty() {
            return Err(Error::data(format!(
                "{why}, so the cube must be built from its files, and that needs the expired {lost}; \
                 undo that change, or build a second cube under another name"
            )));
        }
        files.removed.clear();
        files.kept.iter_mut().for_each(|file| file.new = file.listed.is_some());
        Ok(horizon)
    }

    fn read(self, refresh: &mut Refresh<'_>) -> Result<()> {
        let no_holes = |refresh: &Refresh<'_>| refresh.holes().next().map_or(Ok(()), |(_, why)| Err(why));
        let (rules, retention) = (self.definition.segments.as_ref(), |definition: &Definition| {
            definition.segments.as_ref()?.retention
        });
        if let Some((_, before)) = self.earlier {
            refresh.check_tables(before)?;
            if retention(before) != retention(self.definition) {
                let lost = refresh
                    .files
                    .expired()
                    .flat_map(|file| &file.tally.periods)
                    .map(|&(start, _)| refresh.range_of(start));
                let lost =
                    lost.filter(|range| *range != TimeRange::UNDATED && Some(range.start) < refresh.horizon);
                let horizon =
                    lost.map(|range| range.end).max().max(Calendar::new(rules, refresh.starts()).cutoff());
                refresh.revive(horizon.min(refresh.horizon));
            }
        }
        no_holes(refresh)?;
        refresh.read_stale()?;
        no_holes(refresh)?;
        refresh.read_new()?;
        // A segment goes only once all of it is too old.
        let cutoff =
            Calendar::new(rules, refresh.starts()).cutoff().map(|cutoff| refresh.range_of(cutoff).start);
        refresh.retire(
            cutoff.filter(|&cutoff| refresh.starts().any(|start| TimeRange::before(cutoff).contains(start))),
        );
        Ok(())
    }

    fn targets(
        self,
        refresh: &Refresh<'_>,
        same_layout: bool,
        afresh: Option<String>,
    ) -> (Vec<Target>, Vec<SegmentChange>) {
        let (calendar, mut changes) =
            (Calendar::new(self.definition.segments.as_ref(), refresh.starts()), Vec::new());
        let mut targets: Vec<(Target, usize)> = Vec::new();
        for range in
            BTreeSet::from_iter(refresh.piled().chain(refresh.segments.iter().map(|segment| segment.range)))
        {
            let stored = TimeRange::find(&refresh.segments, range.start, |segment| segment.range);
            let change = match (refresh.stale.get(&range).or(afresh.as_ref()), refresh.pile.has(range)) {
                _ if refresh.is_retired(range.start) => {
                    Some((Action::Remove, "it is past the retention".to_owned()))
                }
                (Some(why), piled) => {
                    Some((if piled { Action::Rebuild } else { Action::Remove }, why.clone()))
                }
                (None, true) => {
                    Some((stored.map_or(Action::Add, |_| Action::Extend), refresh.files.new_in(range)))
                }
                (None, false) => (!same_layout)
                    .then(|| (Action::Derive, "the definition or a type has changed".to_owned())),
            };
            let stored = Vec::from_iter(stored.filter(|_| !refresh.stale.contains_key(&range)));
            match (change, targets.last_mut()) {
                (Some((Action::Remove, why)), _) => {
                    changes.push(SegmentChange::new(range, Action::Remove, why))
                }
                (_, Some((last, count)))
                    if calendar
                        .merged(range)
                        .is_some_and(|longer| calendar.merged(last.range) == Some(longer)) =>
                {
                    (last.range.end, *count) = (range.end, *count + 1);
                    last.stored.extend(stored);
                    last.change = Some((Action::Merge, format!("{count} segments")));
                }
                (change, _) => targets.push((Target { range, stored, change }, 1)),
            }
        }
        let targets = Vec::from_iter(targets.into_iter().map(|(target, _)| target));
        changes.extend(targets.iter().filter_map(|target| {
            target.change.as_ref().map(|(action, why)| SegmentChange::new(target.range, *action, why))
        }));
        changes.sort_by_key(|change| change.period);
        (targets, changes)
    }

    fn write(
        self,
        writer: &Writer,
        draft: &Draft,
        mut refresh: Refresh<'_>,
        carry: Option<&Carry>,
        schema: Schema,
        targets: Vec<Target>,
    ) -> Result<Catalog> {
        let (Base { star, lookups, ids, budget, .. }, stored) =
            (refresh.base, self.earlier.map(|(reader, _)| reader));
        let (left_out, records) =
            (refresh.save_left_out(draft)?, self.records(std::mem::take(&mut refresh.files))?);
        let id_maps = ids.iter().map(|map| map.save(draft)).collect::<Result<_>>()?;
        let site = Site {
            draft,
            schema: &schema,
            budget,
            options: self.options,
            lookups: Some(lookups),
            is_piece: false,
        };
        let (mut segments, mut contents) = (Vec::<SegmentInfo>::new(), Vec::new());
        for Target { range, stored: own, change } in targets {
            if change.is_none() {
                segments.push(refresh.segments[own[0]].clone());
                continue;
            }
            let stored =
                own.iter().filter_map(|&at| Some((stored?.part(at), &refresh.segments[at]))).collect();
            contents.push(Content { range, stored, carry, periods: refresh.pile.take(range) });
        }
        segments.extend(site.segments(contents)?);
        segments.sort_by_key(|segment| segment.range);
        let info = |(source, files): (&Arc<Source>, _)| Ok(source.surveyed()?.info(&source.name, files));
        let mut catalog = Catalog {
            name: self.definition.name.clone(),
            definition: self.definition.to_toml()?,
            folders: writer.store.folders(&self.definition.folder)?,
            sources: self.sources.iter().zip(records).map(info).collect::<Result<Vec<SourceInfo>>>()?,
            segments,
            horizon: refresh.horizon,
            id_maps,
            left_out,
            derived: derived::save(
                star,
                lookups,
                draft,
                stored.and_then(|reader| reader.catalog().derived.as_ref()),
            )?,
            ..Catalog::of(schema)
        };
        widen_sums(&mut catalog);
        writer.publish(draft, catalog.clone()).map(|()| catalog)
    }

    /// Each source's records.
    fn records(self, facts: Files) -> Result<Vec<Vec<FileRecord>>> {
        let lookup = |source: &Arc<Source>| {
            let record = |at| {
                Ok(FileRecord {
                    fingerprint: source.sealed(at)?,
                    presence: Presence::Present,
                    tally: Tally::default(),
                })
            };
            (0..source.changes()?.files.len()).map(record).collect()
        };
        [facts.records(&self.sources[FACT])].into_iter().chain(self.sources[1..].iter().map(lookup)).collect()
    }
}
