//! Each command, as calls to the library.

use std::io::Write;
use std::path::Path;

use clap::CommandFactory;
use cubekv::{BuildOptions, Cube, CuboidId, Definition, Error, ErrorKind, Result, Store, Value, Verified};
use serde_json::json;

use super::arguments::{Arguments, Command, ScanArguments};
use super::output::{Format, counts, print_json, print_rows, rows_of, stdout, texts, write_rows};
use super::save::save;
use super::{build, demo, lab, query, replica, segments, stats};

const NULL: &str = "\\N";

pub fn run(Arguments { store, format, no_log, command }: Arguments) -> Result<()> {
    let store = Store::open(store)?;
    store.log_queries(!no_log);
    let outcome = match command {
        Command::Lab(command) => lab::run(&store, command, format),
        Command::Demo { scale, keep } => demo::run(scale, keep.as_deref(), format),
        Command::Plan { definition } => plan(&Definition::read(definition)?, format),
        Command::Build(arguments) => build::build(&store, &arguments, format),
        Command::Get { cube, key, measures } => get(&store.cube(&cube)?.snapshot()?, &key, measures, format),
        Command::Scan(arguments) => scan(&store.cube(&arguments.cube)?, arguments, format),
        Command::Stats { cube } => stats::print(&store.cube(&cube)?.stats(), format),
        Command::Query { sql, output, settings } => {
            query::run(&store, &settings, sql, output.as_deref(), format)
        }
        Command::Explain { sql, settings } => query::explain(&store, &settings, sql, format),
        Command::Rewrite { sql, dialect } => query::rewrite(&store, sql, dialect, format),
        Command::List => list(&store, format),
        Command::Serve(arguments) => super::serve::run(&store, arguments),
        Command::Drop { cube } => store.drop_cube(&cube).inspect(|()| eprintln!("dropped {cube}")),
        Command::Segments { cube } => segments::print(&store.cube(&cube)?, format),
        Command::Merge(arguments) => build::merge(&store, &arguments, format),
        Command::Verify { cube, sources } => verify(&store, &cube, sources, format),
        Command::Backup { folder, cubes } => {
            store.backup(folder, &borrowed(&cubes)).map(|names| eprintln!("backed up {}", names.join(", ")))
        }
        Command::Restore { folder, cubes, replace } => store
            .restore(folder, &borrowed(&cubes), replace)
            .map(|names| eprintln!("restored {}", names.join(", "))),
        Command::Publish { url, cubes, prune } => store
            .publish(&url, &borrowed(&cubes), prune)
            .map(|sent| eprintln!("{}", replica::describe("published", &sent))),
        Command::Fetch { url } => {
            store.follow(&url)?.fetch().map(|fetched| eprintln!("{}", replica::describe("fetched", &fetched)))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "cubekv", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
        Command::Task { job, number, settings } => {
            build::with_progress(BuildOptions::default(), &settings, |options| {
                cubekv::run_task(&job, number, options)
            })
        }
        Command::Export { cube, by, cuboid, output } => {
            export(&store.cube(&cube)?.snapshot()?, by, cuboid, output.as_deref(), format)
        }
    };
    store.flush_log();
    outcome
}

fn borrowed(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

fn verify(store: &Store, cube: &str, sources: bool, format: Format) -> Result<()> {
    let Verified { segments, cells, against_sources, .. } = store.verify(cube, sources)?;
    if sources && against_sources < segments {
        eprintln!(
            "notice: the files of {} segments have changed or expired, so those were not compared",
            segments - against_sources
        );
    }
    eprintln!("{cube} is sound");
    let columns =
        [("segments", segments as u64), ("cells", cells), ("against_sources", against_sources as u64)];
    print_rows(&rows_of(columns.map(|(name, count)| (name, counts([count]))))?, format)
}

fn export(
    cube: &Cube,
    by: Option<Vec<String>>,
    cuboid: Option<u64>,
    output: Option<&Path>,
    format: Format,
) -> Result<()> {
    let by = match cuboid {
        Some(id) => {
            let all = cube.definition()?.plan()?.pop().map(|base| base.dimensions).unwrap_or_default();
            let named: Option<Vec<_>> = CuboidId(id).dimensions().map(|at| all.get(at).cloned()).collect();
            named.ok_or_else(|| {
                Error::new(ErrorKind::Invalid, format!("there is no cuboid {id}; `stats` lists them"))
            })?
        }
        None => by.unwrap_or_else(|| cube.dimensions().into_iter().map(|dimension| dimension.name).collect()),
    };
    let mut rows = cube.export(by)?;
    match output {
        Some(path) => save(path, |write| write(rows)),
        None => write_rows(&rows.schema(), &mut rows, format, &mut stdout()),
    }
}

fn plan(definition: &Definition, format: Format) -> Result<()> {
    let cuboids = definition.plan()?;
    definition.suggestions().iter().for_each(|suggestion| eprintln!("notice: {suggestion}"));
    if format == Format::Json {
        return print_json(&json!({ "cuboids": cuboids }));
    }
    let dimensions = texts(cuboids.iter().map(|cuboid| cuboid.dimensions.join(", ")));
    print_rows(
        &rows_of([("id", counts(cuboids.iter().map(|cuboid| cuboid.id.0))), ("dimensions", dimensions)])?,
        format,
    )?;
    eprintln!("{} cuboids", cuboids.len());
    Ok(())
}

fn get(cube: &Cube, key: &[(String, String)], measures: Option<Vec<String>>, format: Format) -> Result<()> {
    let mut lookup = cube.lookup(key.iter().map(|(dimension, _)| dimension))?;
    if let Some(measures) = measures {
        lookup = lookup.measures(measures)?;
    }
    let values: Vec<Value<'_>> =
        key.iter().map(|(_, text)| (text != NULL).then_some(text.as_str()).into()).collect();
    print_rows(&lookup.to_batch(lookup.get(&values)?.as_slice())?, format)
}

fn scan(cube: &Cube, arguments: ScanArguments, format: Format) -> Result<()> {
    let mut scan = cube.scan().by(arguments.by).order_by(arguments.order_by);
    scan = arguments.conditions.iter().fold(scan, |scan, condition| scan.filter(condition));
    if let Some(measures) = arguments.measures {
        scan = scan.measures(measures);
    }
    if let Some(limit) = arguments.limit {
        scan = scan.limit(limit);
    }
    if arguments.keys {
        scan = scan.with_rowkeys();
    }
    print_rows(&scan.run()?, format)
}

fn list(store: &Store, format: Format) -> Result<()> {
    let cubes: Vec<Cube> = store.cubes()?.iter().map(|name| store.cube(name)).collect::<Result<_>>()?;
    let stats: Vec<_> = cubes.iter().map(Cube::stats).collect();
    let columns = [
        ("name", texts(cubes.iter().map(Cube::name))),
        ("rows", counts(stats.iter().map(|cube| cube.rows))),
        ("segments", counts(stats.iter().map(|cube| cube.segments as u64))),
        ("cuboids", counts(stats.iter().map(|cube| cube.cuboids.len() as u64))),
        ("cells", counts(stats.iter().map(|cube| cube.cells))),
        ("bytes", counts(stats.iter().map(|cube| cube.bytes))),
    ];
    print_rows(&rows_of(columns)?, format)
}
