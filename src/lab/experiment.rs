//! Builds variants of a cube one after another, and measures each on the same queries.

use std::path::PathBuf;

use super::digest::Digest;
use super::outcome::{Outcome, Variant};
use super::trial::Trial;
use super::vary::{Planned, variants};
use super::workload::Workload;
use crate::api::{Cube, Store};
use crate::error::{Error, Place, Result};
use crate::expr::parse;
use crate::measure::Function;
use crate::model::{Definition, Design, name};

/// Designs to compare side by side. docs/lab.md lists what can be varied.
#[derive(Clone, Debug)]
#[must_use]
pub struct Experiment {
    definitions: Vec<(String, Definition)>,
    settings: Vec<(String, String)>,
    workload: Option<Workload>,
    scratch: PathBuf,
}

impl Experiment {
    /// One on these definitions, each with a name to show.
    pub fn new(definitions: impl IntoIterator<Item = (String, Definition)>) -> Self {
        let definitions = definitions.into_iter().collect();
        Self { definitions, settings: Vec::new(), workload: None, scratch: std::env::temp_dir() }
    }

    /// Adds a value to try for a key.
    pub fn vary(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Runs these queries in place of generated lookups.
    pub fn workload(self, workload: Workload) -> Self {
        Self { workload: Some(workload), ..self }
    }

    /// Makes its stores under this folder in place of the system's temporary one.
    pub fn scratch(self, folder: impl Into<PathBuf>) -> Self {
        Self { scratch: folder.into(), ..self }
    }

    /// Fails if two variants answer a query differently. `starting` is told each variant's position,
    /// how many there are, and its name.
    pub fn run(&self, mut starting: impl FnMut(usize, usize, &str)) -> Result<Outcome> {
        let all = variants(&self.definitions, &self.settings)?;
        let (mut workload, mut measured, mut first) = (self.workload.clone(), Vec::new(), None);
        for sharing in all.chunk_by(|a, b| a.definition == b.definition) {
            let (definition, title) = (&sharing[0].definition, sharing[0].title());
            starting(measured.len(), all.len(), &title);
            let scratch =
                tempfile::Builder::new().prefix("cubekv-").tempdir_in(&self.scratch).at(&self.scratch)?;
            let store = Store::open(scratch.path())?;
            let built = store.build(definition).within(|| &title)?;
            let cube = store.cube(&definition.name)?;
            let (stats, workload) = match &mut workload {
                Some(workload) => (cube.stats(), &*workload),
                none => (cube.stats(), &*none.insert(lookups(&cube, &all)?)),
            };
            drop((cube, store));
            for planned in sharing {
                let trial = Trial::run(scratch.path(), planned, workload)?;
                let answers: &Vec<Digest> = first.get_or_insert_with(|| trial.answers.clone());
                let mut pairs = answers.iter().zip(&trial.answers).zip(&workload.queries);
                if let Some(((expected, own), query)) =
                    pairs.find(|((expected, own), _)| !expected.agrees(own))
                {
                    return Err(Error::data(format!(
                        "{}: `{}` and `{}` give different answers, of {} and {} rows; variants must hold the \
                         same data, and a LIMIT needs an ORDER BY without ties",
                        query.place,
                        all[0].title(),
                        planned.title(),
                        expected.rows,
                        own.rows,
                    )));
                }
                measured.push(Variant::new(planned.title(), &stats, built.elapsed, &trial, workload.len()));
            }
        }
        let workload = workload.ok_or_else(|| Error::invalid("an experiment needs a definition"))?;
        Ok(Outcome { queries: workload.len(), workload: workload.name, variants: measured })
    }
}

/// Lookups by the dimensions, and of the measures, that every variant has alike.
fn lookups(cube: &Cube, all: &[Planned]) -> Result<Workload> {
    let designs: Vec<_> = all.iter().map(|planned| Design::of(&planned.definition)).collect::<Result<_>>()?;
    let mut dimensions = Vec::from_iter(cube.dimensions().into_iter().map(|dimension| dimension.name));
    dimensions.retain(|own| {
        designs.iter().all(|design| design.dimensions.iter().any(|(other, _)| name::same(own, other)))
    });
    let shared = |(own, sql): &&(String, String)| {
        let exact = !matches!(parse::aggregate(sql), Ok((Function::TopN(_), _)));
        exact
            && all
                .iter()
                .all(|planned| planned.definition.measures.iter().any(|(other, _)| name::same(own, other)))
    };
    let measures =
        Vec::from_iter(all[0].definition.measures.iter().filter(shared).map(|(own, _)| own.clone()));
    if measures.is_empty() {
        return Err(Error::invalid("the variants share no exact measure to look up; give a workload"));
    }
    Workload::generated(cube, &dimensions, &measures)
}
