//! Runs a workload on one built variant: once for its answers and its reads, and then against the clock.

use std::collections::BTreeMap;
use std::fs::File;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use super::digest::Digest;
use super::vary::Planned;
use super::workload::{Kind, Query, Workload};
use crate::api::{Cube, Lookup, Store};
use crate::error::{Place, Result};
use crate::lookup::Select;
use crate::model::{CuboidId, Value};
use crate::sql::Session;

/// The workload is run again until this has passed, but no more than so many times.
const TIMED_FOR: Duration = Duration::from_millis(500);
const MOST_ROUNDS: usize = 100;

#[derive(Default)]
pub struct Trial {
    /// One for each statement.
    pub answers: Vec<Digest>,
    /// The time of each run of each query, in order.
    pub times: Vec<Duration>,
    /// These are of one run of the workload.
    pub cells_read: u64,
    pub cells_scanned: u64,
    pub bytes_read: u64,
    /// The queries that read source files.
    pub missed: u64,
    pub hits: BTreeMap<CuboidId, u64>,
}

/// An open store.
struct Client {
    cube: Cube,
    session: Session,
}

/// A query with all done that a program would do once.
enum Ready<'a> {
    Sql(&'a str),
    Point(Lookup, Vec<Value<'static>>),
    Range(Lookup, &'a [Select<'static>]),
}

impl Trial {
    pub fn run(folder: &Path, planned: &Planned, workload: &Workload) -> Result<Self> {
        let (mut trial, mut client) = (Self::default(), Client::open(folder, planned)?);
        for Query { place, kind } in &workload.queries {
            let answer = trial.check(&mut client, kind).within(|| place)?;
            trial.answers.push(answer);
        }
        let started = Instant::now();
        for _ in (0..MOST_ROUNDS).take_while(|&round| round == 0 || started.elapsed() < TIMED_FOR) {
            let mut setting = "";
            for Query { place, kind } in &workload.queries {
                if planned.cold {
                    drop(client);
                    evict(folder)?;
                    client = Client::open(folder, planned)?;
                    client.session.run(setting, |_| Ok(()))?;
                }
                match client.ready(kind)? {
                    Some(ready) => trial.times.push(client.time(&ready).within(|| place)?),
                    None => setting = if let Kind::Setting(sql) = kind { sql } else { setting },
                }
            }
        }
        trial.times.sort_unstable();
        Ok(trial)
    }

    fn check(&mut self, client: &mut Client, query: &Kind) -> Result<Digest> {
        let mut digest = Digest::default();
        let mut count = |cells: [u64; 3], cuboids: &[CuboidId]| {
            let totals = [&mut self.cells_read, &mut self.cells_scanned, &mut self.bytes_read];
            totals.into_iter().zip(cells).for_each(|(total, more)| *total += more);
            cuboids.iter().for_each(|&cuboid| *self.hits.entry(cuboid).or_default() += 1);
        };
        match query {
            Kind::Setting(sql) => client.session.run(sql, |_| Ok(()))?,
            Kind::Sql(sql) => {
                // What top_n leaves out depends on the order in which cells are merged.
                let (mut rows, exact) = (client.session.query(sql)?, !sql.to_lowercase().contains("top_n"));
                for batch in rows.by_ref() {
                    digest.add(&if exact { batch? } else { batch?.project(&[])? })?;
                }
                let report = rows.report();
                let cuboids = Vec::from_iter(report.reads.iter().map(|read| read.cuboid));
                count([report.cells_read, report.cells_scanned, report.bytes_read], &cuboids);
                self.missed += u64::from(report.source_bytes_read > 0);
            }
            Kind::Lookup { dimensions, measures, selects } => {
                let lookup = client.cube.lookup(dimensions)?.measures(measures)?;
                digest.add(&lookup.to_batch(lookup.total(selects)?.as_slice())?)?;
                let scan = client.cube.scan().measures(measures);
                let scan = dimensions
                    .iter()
                    .zip(selects)
                    .fold(scan, |scan, (name, own)| scan.select(name, own.clone()));
                let (_, stats) = scan.run_with_stats()?;
                count([stats.cells, stats.scanned, stats.bytes], &[stats.cuboid]);
            }
        }
        Ok(digest)
    }
}

impl Client {
    fn open(folder: &Path, planned: &Planned) -> Result<Self> {
        let store = Store::open_as(folder, Store::DEFAULT_CACHE_BYTES, planned.skipping)?;
        store.log_queries(false);
        Ok(Self { cube: store.cube(&planned.definition.name)?, session: store.session() })
    }

    /// `None` once a setting has been made.
    fn ready<'a>(&mut self, query: &'a Kind) -> Result<Option<Ready<'a>>> {
        Ok(Some(match query {
            Kind::Setting(sql) => return self.session.run(sql, |_| Ok(())).map(|()| None),
            Kind::Sql(sql) => Ready::Sql(sql),
            Kind::Lookup { dimensions, measures, selects } => {
                let lookup = self.cube.lookup(dimensions)?.measures(measures)?;
                let only = |select: &Select<'static>| {
                    if let Select::Is(value) = select { Some(value.clone()) } else { None }
                };
                match selects.iter().map(only).collect() {
                    Some(key) => Ready::Point(lookup, key),
                    None => Ready::Range(lookup, selects),
                }
            }
        }))
    }

    fn time(&mut self, query: &Ready<'_>) -> Result<Duration> {
        let started = Instant::now();
        match query {
            Ready::Sql(sql) => self.session.query(sql)?.try_for_each(|batch| black_box(batch).map(drop))?,
            Ready::Point(lookup, key) => drop(black_box(lookup.get(key)?)),
            Ready::Range(lookup, selects) => drop(black_box(lookup.total(selects)?)),
        }
        Ok(started.elapsed())
    }
}

/// Asks the operating system to forget a folder's files. Only Linux can be asked.
fn evict(folder: &Path) -> Result<()> {
    for entry in std::fs::read_dir(folder).at(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            evict(&path)?;
        } else if let Ok(_file) = File::open(&path) {
            #[cfg(target_os = "linux")]
            rustix::fs::fadvise(_file, 0, None, rustix::fs::Advice::DontNeed)
                .map_err(std::io::Error::from)?;
        }
    }
    Ok(())
}
