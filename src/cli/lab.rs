//! The design lab's commands.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, Subcommand};
use cubekv::arrow::array::UInt64Array;
use cubekv::lab::{self, Evidence, Experiment, KylinImport, Outcome, Proposal, Workload};
use cubekv::{BuildOptions, Definition, Error, ErrorKind, LoggedFilter, LoggedQuery, Result, Store};

use super::arguments::{WriteSettings, pair, size};
use super::build::{progress_bar, with_progress};
use super::output::{Format, counts, print_json, print_rows, printable, rows_of, stdout, texts};
use super::stats;

#[derive(Subcommand)]
pub enum Command {
    /// Print a first definition for some files, with joins, dimensions and measures guessed
    Init {
        /// Files, folders or globs; the one with the most rows is the fact table
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Print the cells and bytes that each cuboid would have, without building
    Estimate {
        #[arg(value_name = "CUBE.toml")]
        definition: PathBuf,
    },
    /// Build variants of a cube in a scratch store, and compare their sizes and speeds
    Experiment(ExperimentArguments),
    /// Print the shapes of the queries that a cube has been asked
    Log { cube: String },
    /// Print a better definition, from the data and from the query log or a workload
    Advise {
        #[arg(value_name = "CUBE.toml")]
        definition: PathBuf,
        /// Queries to design for, in place of the store's query log
        #[arg(long, value_name = "FILE.sql")]
        workload: Option<PathBuf>,
        /// The most that the cube may take, as in 200MB [default: about its present size]
        #[arg(long, value_name = "SIZE", value_parser = size)]
        budget: Option<usize>,
    },
    /// Print the definition for a cube of Apache Kylin
    ImportKylin {
        /// The metadata: a folder with cube_desc, model_desc and table
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Which cube, if there are several
        #[arg(long, value_name = "NAME")]
        cube: Option<String>,
        /// The tables' files, each named as its table [default: data, in the metadata's folder]
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
        /// Their character encoding, as in latin1 [default: UTF-8]
        #[arg(long, value_name = "NAME")]
        encoding: Option<String>,
    },
}

#[derive(Args)]
pub struct ExperimentArguments {
    #[arg(value_name = "CUBE.toml", required = true)]
    definitions: Vec<PathBuf>,
    /// A value to try, as in order=day,city or cells_per_page=1; all combinations are built
    ///
    /// The keys are groups, cuboids, includes, mandatory, hierarchies, joints, max_dimensions, dimensions,
    /// order, filters, encodings.DIM, shard_by, shards, cells_per_page, compression, segments, every,
    /// skipping (on, off) and cache (warm, cold). `none` unsets a key, and order=all tries every order.
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    vary: Vec<(String, String)>,
    /// Queries to time [default: generated point and range lookups]
    #[arg(long, value_name = "FILE.sql")]
    workload: Option<PathBuf>,
    /// Also write a page with charts and the lattices, or as FILE.svg just the charts
    #[arg(long, value_name = "FILE.html")]
    report: Vec<PathBuf>,
    /// Where to build [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

pub fn run(store: &Store, command: Command, format: Format) -> Result<()> {
    match command {
        Command::Init { files } => print(&lab::guess(&files)?),
        Command::Estimate { definition } => {
            let (definition, settings) = (Definition::read(definition)?, WriteSettings::default());
            let sizes = with_progress(BuildOptions::default(), &settings, |options| {
                store.estimate(&definition, options)
            })?;
            stats::print(&sizes, format)
        }
        Command::Experiment(arguments) => experiment(&arguments, format),
        Command::Log { cube } => log(&store.cube(&cube)?.queries()?, format),
        Command::Advise { definition, workload, budget } => {
            let definition = Definition::read(definition)?;
            let evidence = match workload {
                Some(path) => Evidence::Workload(Workload::read(path)?),
                None => Evidence::Log(store.queries(&definition.name)?),
            };
            print(&lab::advise(&definition, &evidence, budget.map(|bytes| bytes as u64))?)
        }
        Command::ImportKylin { folder, cube, data, encoding } => {
            print(&KylinImport::new(folder).cube(cube).data(data).encoding(encoding).run()?)
        }
    }
}

fn print(proposal: &Proposal) -> Result<()> {
    let mut out = stdout();
    out.write_all(proposal.to_toml()?.as_bytes())?;
    Ok(out.flush()?)
}

fn experiment(arguments: &ExperimentArguments, format: Format) -> Result<()> {
    let named = |path: &PathBuf| {
        let alike =
            arguments.definitions.iter().filter(|other| other.file_stem() == path.file_stem()).count();
        let name = path.file_stem().filter(|_| alike == 1).unwrap_or(path.as_os_str());
        Ok((name.to_string_lossy().into_owned(), Definition::read(path)?))
    };
    let mut experiment =
        Experiment::new(arguments.definitions.iter().map(named).collect::<Result<Vec<_>>>()?);
    experiment =
        arguments.vary.iter().fold(experiment, |experiment, (key, value)| experiment.vary(key, value));
    experiment = arguments.scratch.iter().fold(experiment, Experiment::scratch);
    if let Some(path) = &arguments.workload {
        experiment = experiment.workload(Workload::read(path)?);
    }
    let reports: Vec<_> =
        arguments.report.iter().map(|path| Ok((path, renderer(path)?))).collect::<Result<_>>()?;
    let bar = progress_bar();
    let outcome = experiment.run(|done, all, name| {
        bar.set_message(printable(name));
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    let outcome = outcome?;
    print_rows(&outcome.to_batch()?, format)?;
    eprintln!("{} variants gave the same answers to {} queries", outcome.variants.len(), outcome.queries);
    reports.into_iter().try_for_each(|(path, render)| {
        std::fs::write(path, render(&outcome))
            .map_err(|error| Error::new(ErrorKind::Io, format!("{}: {error}", path.display())))
    })
}

/// Refuses, before anything is built, a name that may be one of the user's other files.
fn renderer(path: &Path) -> Result<fn(&Outcome) -> String> {
    let refuse = |why: &str| Err(Error::new(ErrorKind::Invalid, format!("{}: {why}", path.display())));
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        _ if path.parent().is_some_and(|folder| !Path::new(".").join(folder).is_dir()) => {
            refuse("there is no such folder")
        }
        Some("html" | "htm") => Ok(Outcome::to_html),
        Some("svg") => Ok(Outcome::to_svg),
        _ => refuse("a report's name must end in .html or .svg"),
    }
}

fn log(queries: &[LoggedQuery], format: Format) -> Result<()> {
    if format == Format::Json {
        return print_json(&queries);
    }
    let filter = |filter: &LoggedFilter| match (filter.one_in, filter.ranges) {
        (None, 1) => format!("{} = ?", filter.dimension),
        (None, values) => format!("{} in {values}+ values", filter.dimension),
        (Some(one_in), _) => format!("{} keeps 1/{one_in}", filter.dimension),
    };
    let column = |text: &dyn Fn(&LoggedQuery) -> Vec<String>| {
        texts(queries.iter().map(|query| text(query).join(", ")))
    };
    let columns = [
        ("count", counts(queries.iter().map(|query| query.count))),
        ("by", column(&|query| query.by.clone())),
        ("filters", column(&|query| query.filters.iter().map(filter).collect())),
        ("cuboid", Arc::new(UInt64Array::from_iter(queries.iter().map(|query| Some(query.cuboid?.0))))),
        ("cells_read", counts(queries.iter().map(|query| query.cells_read))),
        ("wanted", column(&|query| [&query.wanted_dimensions[..], &query.wanted_measures].concat())),
    ];
    print_rows(&rows_of(columns)?, format)
}
