//! The steps of a build that are handed out as jobs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::job::{self, ANSWER, Aggregated, COMBINED, Counted, Job, Parcel, PeriodRows};
use super::parcel;
use crate::build::BuildOptions;
use crate::build::assembly::{Content, Site, Written};
use crate::build::base::Base;
use crate::build::ids::IdMap;
use crate::build::pile::{Chunk, LEFT_OUT, Period, Pile};
use crate::build::spill::Spill;
use crate::build::star::FACT;
use crate::codec::record;
use crate::error::{Error, Place, Result};
use crate::model::{Definition, Reach, Table, name};
use crate::remote::{Cluster, Work};
use crate::source::{Source, SourceFile, Whence, split};
use crate::store::{Schema, SegmentInfo};

/// A segment with more parcels than this has them combined first, so many to a task.
const MOST_PARCELS: usize = 16;

#[derive(Clone, Copy)]
pub struct Driver<'a> {
    pub cluster: &'a Cluster,
    pub definition: &'a Definition,
}

/// The definition, with how a metastore says that its tables are read, where it does not say so itself.
pub fn with_metastore(definition: &Definition, options: &BuildOptions) -> Result<Definition> {
    let mut definition = definition.clone();
    for (name, table) in &mut definition.tables {
        let Some((cluster, path)) = options.cluster.as_ref().zip(table.spark_path()) else { continue };
        crate::model::check_url(path)?;
        let listing = cluster.list(split(path).0).within(|| format!("table `{name}`"))?;
        let Some(Table { format, types, columns, delimiter, nulls, .. }) = listing.table.clone() else {
            continue;
        };
        let unsaid = types
            .into_iter()
            .filter(|(column, _)| table.types.iter().all(|(own, _)| !name::same(own, column)));
        table.types.extend(Vec::from_iter(unsaid));
        (table.format, table.delimiter) = (table.format.or(format), table.delimiter.take().or(delimiter));
        table.nulls.extend(nulls);
        if table.columns.is_empty() {
            table.columns = columns;
        }
    }
    Ok(definition)
}

/// A file as a task finds it. One that Spark must bring joins `brought`.
fn sent(file: &SourceFile, brought: &mut Vec<String>) -> Result<SourceFile> {
    let (mut file, path) = (file.clone(), file.path.to_str());
    let path = path.ok_or_else(|| Error::data("its name is not UTF-8")).at(&file.path)?;
    match (&file.whence, Reach::of(path)) {
        (Whence::Spark(_), _) => {
            file.whence = Whence::Copy(format!("files/{}", brought.len()).into());
            brought.push(path.to_owned());
        }
        (_, Reach::Disk) => file.path = std::path::absolute(path)?,
        _ => {}
    }
    Ok(file)
}

impl Driver<'_> {
    /// Runs a job, and gives its number.
    fn run(self, job: &Job, mut shared: Vec<PathBuf>, tasks: &[Work]) -> Result<u32> {
        let (number, path) = (self.cluster.number(), self.cluster.scratch());
        if !tasks.is_empty() {
            job::write(&path, job)?;
            shared.insert(0, path);
            self.cluster.run(number, &shared, tasks)?;
        }
        Ok(number)
    }

    /// Each task's files, and what it needs to have them.
    fn shares(self, files: &[&SourceFile]) -> Result<(Vec<Vec<SourceFile>>, Vec<Work>)> {
        let share = |run: std::ops::Range<usize>| {
            let mut work = Work { into: self.cluster.scratch(), ..Work::default() };
            Ok((files[run].iter().map(|file| sent(file, &mut work.files)).collect::<Result<_>>()?, work))
        };
        let sizes = Vec::from_iter(files.iter().map(|file| file.fingerprint.bytes));
        self.cluster.shares(&sizes)?.into_iter().map(share).collect()
    }

    /// Settles the fact table's types.
    pub fn survey(self, facts: &Source) -> Result<()> {
        let weigh = |files: Vec<SourceFile>| {
            let (shares, tasks) = self.shares(&Vec::from_iter(&files))?;
            self.run(&Job::Survey { definition: self.definition.to_toml()?, shares }, Vec::new(), &tasks)?;
            Ok((
                Vec::new(),
                tasks.iter().map(|task| job::read(&task.into.join(ANSWER))).collect::<Result<_>>()?,
            ))
        };
        facts.surveyed_by(&weigh).map(drop)
    }

    /// A lookup table's files, which go to every task unless it can read them from object storage.
    fn lookup_files(self, source: &Source, shared: &mut Vec<PathBuf>) -> Result<Vec<SourceFile>> {
        let ship = |(file, _): &(SourceFile, _)| {
            if matches!(file.whence, Whence::Object { .. }) {
                return Ok(file.clone());
            }
            let copy = self.cluster.scratch();
            fs::copy(file.on_disk()?, &copy).at(&file.path)?;
            file.check_unchanged()?;
            let whence = Whence::Copy(Path::new("shared").join(copy.file_name().unwrap_or_default()));
            shared.push(copy);
            Ok(SourceFile { whence, ..sent(file, &mut Vec::new())? })
        };
        source.changes()?.files.iter().map(ship).collect()
    }

    /// Aggregates some of the listed fact files, whose cells stay on the cluster.
    pub fn aggregate(self, base: Base<'_>, listed: &[usize]) -> Result<(Pile, Vec<Counted>)> {
        let (all, mut shared) = (&base.star.sources, Vec::new());
        let listing = &all[FACT].changes()?.files;
        let (shares, tasks) = self.shares(&Vec::from_iter(listed.iter().map(|&at| &listing[at].0)))?;
        let first =
            |&(at, source): &(usize, &Arc<Source>)| !all[..at].iter().any(|own| Arc::ptr_eq(own, source));
        let settled = all.iter().enumerate().filter(first).map(|(_, source)| {
            let is_lookup = all[1..].iter().any(|own| Arc::ptr_eq(own, source));
            let files = if is_lookup { self.lookup_files(source, &mut shared)? } else { Vec::new() };
            Ok((source.surveyed()?.findings(), files))
        });
        let (definition, sources) = (self.definition.to_toml()?, settled.collect::<Result<_>>()?);
        let (keeps_cells, counts_values) = (base.draft.is_some(), base.counts_values);
        let job = self.run(
            &Job::Aggregate { definition, sources, shares, keeps_cells, counts_values },
            shared,
            &tasks,
        )?;

        let (mut pile, mut counted) = (Pile::default(), Vec::new());
        for (task, work) in tasks.iter().enumerate() {
            let Aggregated { files, periods, values, identified } = job::read(&work.into.join(ANSWER))?;
            counted.extend(files);
            pile.absorb(Pile::counted(&values)?);
            base.ids.iter().zip(&identified).try_for_each(|(ids, values)| ids.ids_of(values).map(drop))?;
            for PeriodRows { start, rows, joins } in periods {
                let blank = || vec![Period::new(joins.len())];
                let period = &mut pile.periods.entry(start).or_insert_with(blank)[0];
                period.rows += rows;
                for (join, (unmatched, keys)) in joins.into_iter().enumerate() {
                    period.unmatched[join] += unmatched;
                    period.sought[join].add_keys(record::from_gaps(keys));
                }
                if keeps_cells && start != LEFT_OUT {
                    period.parcels.push(Parcel { name: (job, task, start.to_string()), rows });
                }
            }
        }
        Ok((pile, counted))
    }

    /// The tasks that each take one list of parcels, and those parcels' rows.
    fn taking(self, lists: &[Vec<Parcel>]) -> (Vec<Work>, Vec<Vec<u64>>) {
        let task = |list: &Vec<Parcel>| {
            let (parts, rows) = list.iter().map(|parcel| (parcel.name.clone(), parcel.rows)).unzip();
            (Work { parts, into: self.cluster.scratch(), ..Work::default() }, rows)
        };
        lists.iter().map(task).unzip()
    }

    /// Makes one parcel of each list. Gives it, and where it is if it has come back.
    fn combine(
        self,
        schema: &Schema,
        lists: &[Vec<Parcel>],
        goes_back: bool,
    ) -> Result<Vec<(Parcel, PathBuf)>> {
        let (tasks, rows) = self.taking(lists);
        let job = self.run(
            &Job::Combine { schema: schema.clone(), rows: rows.clone(), goes_back },
            Vec::new(),
            &tasks,
        )?;
        let made = |(task, (work, rows)): (usize, (&Work, Vec<u64>))| {
            (
                Parcel { name: (job, task, COMBINED.to_owned()), rows: rows.iter().sum() },
                work.into.join(COMBINED),
            )
        };
        Ok(tasks.iter().zip(rows).enumerate().map(made).collect())
    }

    /// Combines parcels, a round at a time, until each list is short.
    fn thin(self, schema: &Schema, lists: &mut [Vec<Parcel>]) -> Result<()> {
        loop {
            let (mut owners, mut groups) = (Vec::new(), Vec::new());
            for (at, list) in lists.iter_mut().enumerate().filter(|(_, list)| list.len() > MOST_PARCELS) {
                while !list.is_empty() {
                    groups.push(list.split_off(list.len().saturating_sub(MOST_PARCELS)));
                    owners.push(at);
                }
            }
            if groups.is_empty() {
                return Ok(());
            }
            owners
                .into_iter()
                .zip(self.combine(schema, &groups, false)?)
                .for_each(|(at, (made, _))| lists[at].push(made));
        }
    }

    /// Makes on the cluster the segments that have only new rows. The others stay in `contents`, with their
    /// new cells brought here, to be merged into the stored ones as late files are.
    pub fn segments(
        self,
        site: Site<'_>,
        ids: &[IdMap<'_>],
        contents: &mut Vec<Content<'_>>,
    ) -> Result<Vec<SegmentInfo>> {
        let parcels = |content: &mut Content<'_>| {
            Vec::from_iter(content.periods.iter_mut().flat_map(|period| std::mem::take(&mut period.parcels)))
        };
        let mut new = Vec::from_iter(contents.extract_if(.., |content| content.stored.is_empty()));
        let mut late = Vec::from_iter(contents.iter_mut().filter(|content| !content.periods.is_empty()));
        let mut lists =
            Vec::from_iter(new.iter_mut().chain(late.iter_mut().map(|content| &mut **content)).map(parcels));
        self.thin(site.schema, &mut lists)?;

        let (schema, late_lists) = (site.schema, lists.split_off(new.len()));
        let spill = Spill::new(site.draft.spill_file()?, schema.states.iter().map(|state| state.kind));
        for (content, (Parcel { rows, .. }, path)) in
            late.into_iter().zip(self.combine(schema, &late_lists, true)?)
        {
            for chunk in parcel::read(&path, rows, schema, ids) {
                let spilled = spill.write(chunk?.load()?, vec![None; schema.stored().len()])?;
                content.periods[0].chunks.push(Chunk::Spilled(spilled));
            }
            fs::remove_file(path)?;
        }

        let ((mut tasks, rows), id_maps) = (self.taking(&lists), ids.iter().map(IdMap::values).collect());
        let writers: Vec<_> =
            new.iter().map(|_| site.draft.segment(schema.compression)).collect::<Result<_>>()?;
        tasks.iter_mut().zip(&writers).for_each(|(task, (_, files))| files.path().clone_into(&mut task.into));
        self.run(&Job::Segment { schema: schema.clone(), rows, id_maps }, Vec::new(), &tasks)?;
        let adopt = |(content, (id, files)): (&Content<'_>, (_, crate::store::SegmentWriter))| {
            let (info, hashes): (SegmentInfo, Vec<u64>) = job::read(&files.path().join(ANSWER))?;
            files.adopt(&hashes)?;
            site.described(content, Written { info: SegmentInfo { id, ..info }, files })
        };
        Written::finish_all(new.iter().zip(writers).map(adopt).collect::<Result<_>>()?)
    }
}
