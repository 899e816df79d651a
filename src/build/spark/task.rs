//! One task. Its folder has `shared`, `files` and `parts` to read, and it fills `kept` and `back`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::job::{self, ANSWER, Aggregated, COMBINED, Job, PeriodRows};
use super::parcel;
use crate::build::BuildOptions;
use crate::build::assembly::Site;
use crate::build::base::Base;
use crate::build::budget::Budget;
use crate::build::ids::IdMap;
use crate::build::lookups::Lookups;
use crate::build::pile::{Chunk, LEFT_OUT};
use crate::build::sources::sources;
use crate::build::star::{FACT, Star};
use crate::codec::record;
use crate::error::{Error, Place, Result};
use crate::model::{Definition, Design};
use crate::source::{Source, SourceFile, Survey};
use crate::store::{Draft, Schema};

/// Runs the task of this number, of the job in a file, in the working directory. Only
/// `tools/spark/build.py` has a use for this.
pub fn run_task(job: &Path, task: usize, options: &BuildOptions) -> Result<()> {
    ["kept", "back"].into_iter().try_for_each(fs::create_dir_all)?;
    let (job, answer, draft) = (job::read(job)?, Path::new("back").join(ANSWER), Draft::temporary(0)?);
    options.on_threads(|| {
        let budget = Budget::of_task(options.memory);
        match job {
            Job::Survey { definition, shares } => {
                let fact = &blank_sources(&Definition::parse(&definition)?)?[FACT];
                let survey = fact.given(own(shares, task)?, None)?.weigh();
                job::write(&answer, &survey.within(|| format!("table `{}`", fact.name))?)
            }
            Job::Aggregate { definition, sources, shares, keeps_cells, counts_values } => {
                let (definition, draft) = (Definition::parse(&definition)?, keeps_cells.then_some(&draft));
                let work = Aggregation { definition, options, budget, draft, counts_values };
                job::write(&answer, &work.run(sources, own(shares, task)?)?)
            }
            Job::Combine { schema, rows, goes_back } => {
                let ids = Vec::from_iter(schema.states.iter().map(|_| IdMap::default()));
                let path = Path::new(if goes_back { "back" } else { "kept" }).join(COMBINED);
                parcel::write(&path, parcels(own(rows, task)?, &schema, &ids), &ids, budget)
            }
            Job::Segment { schema, rows, id_maps } => {
                let known = Vec::from_iter(id_maps.iter().map(crate::model::Values::len));
                let ids = Vec::from_iter(id_maps.into_iter().map(IdMap::of));
                let site =
                    Site { draft: &draft, schema: &schema, budget, options, lookups: None, is_piece: false };
                let written = site.of_chunks(parcels(own(rows, task)?, &schema, &ids), &[])?;
                if !ids.iter().map(|map| map.len()).eq(known) {
                    return Err(Error::data(
                        "a source file changed between two attempts at a task; build again",
                    ));
                }
                job::write(&answer, &(written.info, written.files.hand_over(Path::new("back"))?))
            }
        }
    })
}

fn own<T>(each: Vec<T>, task: usize) -> Result<T> {
    each.into_iter().nth(task).ok_or_else(|| Error::invalid(format!("the job has no task {task}")))
}

fn blank_sources(definition: &Definition) -> Result<Vec<Arc<Source>>> {
    sources(definition, &BuildOptions::default(), None)
}

fn parcels<'a>(
    rows: Vec<u64>,
    schema: &'a Schema,
    ids: &'a [IdMap<'a>],
) -> impl Iterator<Item = Result<Chunk>> + Send {
    let read = |(at, rows)| parcel::read(&PathBuf::from(format!("parts/{at}")), rows, schema, ids);
    rows.into_iter().enumerate().flat_map(read)
}

struct Aggregation<'a> {
    definition: Definition,
    options: &'a BuildOptions,
    budget: Budget,
    draft: Option<&'a Draft>,
    counts_values: bool,
}

impl Aggregation<'_> {
    fn run(self, settled: Vec<(Survey, Vec<SourceFile>)>, share: Vec<SourceFile>) -> Result<Aggregated> {
        let (Self { definition, options, draft, counts_values, .. }, count) = (&self, share.len());
        let blank = blank_sources(definition)?;
        let facts = blank[FACT].given(share, Some(settled[FACT].0.clone()))?;
        let sources = blank
            .iter()
            .zip(settled)
            .map(|(blank, (survey, files))| blank.given(files, Some(survey)).map(Arc::new));
        let star = &Star::bind(definition, &Design::of(definition)?, &sources.collect::<Result<Vec<_>>>()?)?;
        let (lookups, ids) = (&Lookups::load(star)?, &IdMap::all(star, None));
        let (budget, draft, counts_values) = (self.budget.less(lookups.heap_bytes()), *draft, *counts_values);
        let base = Base { star, lookups, ids, options, budget, draft, counts_values, parts: None };
        let (mut pile, tallies) = base.aggregate(facts.whole()?, count)?;
        let mut periods = Vec::new();
        for (start, threads) in std::mem::take(&mut pile.periods) {
            let join = |(join, findings): (usize, &crate::build::probed::Findings)| {
                let keys = findings.keys(threads.iter().map(|period| &period.sought[join]), Vec::new());
                (threads.iter().map(|period| period.unmatched[join]).sum(), record::gaps(&keys))
            };
            let (rows, joins) =
                (threads.iter().map(|period| period.rows).sum(), lookups.findings.iter().enumerate());
            periods.push(PeriodRows { start, rows, joins: joins.map(join).collect() });
            if draft.is_some() && start != LEFT_OUT {
                let chunks = threads.into_iter().flat_map(|period| period.chunks).map(Ok);
                parcel::write(&Path::new("kept").join(start.to_string()), chunks, ids, budget)?;
            }
        }
        let files = tallies.into_iter().enumerate().map(|(at, tally)| Ok((tally, facts.sealed(at)?.hash)));
        let (files, identified) = (files.collect::<Result<_>>()?, ids.iter().map(IdMap::values).collect());
        Ok(Aggregated { files, periods, values: pile.counters(), identified })
    }
}
