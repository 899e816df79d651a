//! Each command, as calls to the library.

use cubekv::{Cube, Definition, Result, Store, Value};
use serde_json::json;

use super::arguments::{Arguments, Command, ScanArguments};
use super::output::{Format, counts, print_json, print_rows, rows_of, texts};
use super::{build, demo, query, stats};

const NULL: &str = "\\N";

pub fn run(Arguments { store, format, command }: Arguments) -> Result<()> {
    let store = Store::open(store)?;
    match command {
        Command::Demo { scale, keep } => demo::run(scale, keep.as_deref(), format),
        Command::Plan { definition } => plan(&Definition::read(definition)?, format),
        Command::Build { definition, threads } => {
            build::run(&store, &Definition::read(definition)?, threads).map(drop)
        }
        Command::Get { cube, key, measures } => get(&store.cube(&cube)?, &key, measures, format),
        Command::Scan(arguments) => scan(&store.cube(&arguments.cube)?, arguments, format),
        Command::Stats { cube } => stats::print(&store.cube(&cube)?.stats(), format),
        Command::Query { sql, output, settings } => {
            query::run(&store, &settings, sql, output.as_deref(), format)
        }
        Command::Explain { sql, settings } => query::explain(&store, &settings, sql, format),
        Command::List => list(&store, format),
        Command::Drop { cube } => store.drop_cube(&cube).inspect(|()| eprintln!("dropped {cube}")),
    }
}

fn plan(definition: &Definition, format: Format) -> Result<()> {
    let cuboids = definition.plan()?;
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
        ("cuboids", counts(stats.iter().map(|cube| cube.cuboids.len() as u64))),
        ("cells", counts(stats.iter().map(|cube| cube.cells))),
        ("bytes", counts(stats.iter().map(|cube| cube.bytes))),
    ];
    print_rows(&rows_of(columns)?, format)
}
