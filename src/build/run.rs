//! A build from start to finish.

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
use super::spark::Driver;
use super::star::{FACT, Star};
use super::targets::{Target, targets};
use super::{BuildOptions, BuildReport, Stage, derived, disk};
use crate::error::{Error, Result};
use crate::lookup::Reader;
use crate::model::{Definition, Design, TimeRange};
use crate::source::{Source, named, needs_spark};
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
        match (&options.cluster, sources.iter().find_map(|source| source.table.spark_path())) {
            (None, Some(path)) => return Err(needs_spark(path)),
            (Some(_), _) if !options.tables.is_empty() => {
                return Err(Error::invalid("a cluster cannot read a table in memory"));
            }
            _ => {}
        }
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

impl Build<'_> {
    fn run(self) -> Result<BuildReport> {
        let mut files = self.files()?;
        if let Some(report) = self.without_reading(&mut files)? {
            return Ok(report);
        }
        let driver =
            self.options.cluster.as_deref().map(|cluster| Driver { cluster, definition: self.definition });
        driver.iter().try_for_each(|driver| driver.survey(&self.sources[FACT]))?;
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
        refresh.driver = driver;
        self.read(&mut refresh)?;

        let frozen = |((reader, _), carry): ((&Reader, _), &Carry)| {
            carry.dimensions.iter().map(|&(at, _)| reader.schema().cardinalities[at]).collect()
        };
        let cardinalities = usable
            .zip(carry.as_ref())
            .map_or_else(|| refresh.pile.cardinalities(star.dimensions.len()), frozen);
        let schema = schema(&star, self.design, cardinalities);
        if let (Some(writer), None, None) = (self.writer, &carry, driver) {
            disk::check(writer, base, &refresh.pile, &schema, self.definition);
        }
        let same_layout = usable
            .zip(carry.as_ref())
            .is_some_and(|((reader, _), carry)| carry.keeps_segments(reader.schema(), &schema));
        let (targets, changes) = targets(self.definition, &refresh, same_layout, afresh);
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
        let (left_out, files) = (refresh.save_left_out(draft)?, std::mem::take(&mut refresh.files));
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
        if let Some(driver) = refresh.driver {
            segments.extend(driver.segments(site, ids, &mut contents)?);
        }
        let id_maps = ids.iter().map(|map| map.save(draft)).collect::<Result<_>>()?;
        // One large file is hashed by one thread.
        let (written, records) = rayon::join(|| site.segments(contents), || self.records(files));
        let records = records?;
        segments.extend(written?);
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
