//! From no data to timed lookups, in one command.

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cubekv::arrow::array::{Float64Array, RecordBatch};
use cubekv::{Cube, Definition, Error, ErrorKind, Result, Select, Store, Value};

use super::output::{Format, print_rows, rows_of, texts};
use super::{build, stats, tpcds};

const KEY: [&str; 8] = [
    "d_year",
    "d_qoy",
    "d_moy",
    "d_date",
    "s_store_id",
    "cd_gender",
    "cd_marital_status",
    "cd_education_status",
];
const BY_MONTH: &str = "select d_moy, sum(ss_ext_sales_price) from store_sales \
                        join date_dim on ss_sold_date_sk = d_date_sk where d_year = ? group by d_moy";
const SAMPLED_KEYS: usize = 10_000;
const TIME_PER_LOOKUP: Duration = Duration::from_millis(200);

pub fn run(scale: f64, keep: Option<&Path>, format: Format) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = keep.unwrap_or(scratch.path());
    fs::create_dir_all(folder)?;
    if fs::read_dir(folder)?.next().is_some() {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("--keep: {} is not empty; name a new folder", folder.display()),
        ));
    }
    let started = Instant::now();
    tpcds::generate(folder, scale, build::progress_bar().with_message("generating TPC-DS"))?;
    eprintln!("generated TPC-DS store sales at scale {scale} in {:.2?}", started.elapsed());

    fs::write(folder.join("cube.toml"), include_str!("demo.toml"))?;
    let (store, definition) =
        (Store::open(folder.join("cubekv-store"))?, Definition::read(folder.join("cube.toml"))?);
    build::run(&store, &definition, Default::default(), &Default::default(), format)?;
    let cube = store.cube(&definition.name)?;
    eprintln!("{}", stats::summary(&cube.stats()));
    if format == Format::Table {
        eprintln!("\ncubekv scan {} --by d_year --where \"i_category = 'Books'\"", cube.name());
        print_rows(&cube.scan().by(["d_year"]).filter("i_category = 'Books'").run()?, format)?;
        eprintln!("\nwarm lookups with random keys");
    }
    print_rows(&timings(&store, &cube)?, format)?;
    match keep {
        Some(folder) => eprintln!(
            "to go on: cubekv stats {} --store {}",
            cube.name(),
            folder.join("cubekv-store").display()
        ),
        None => eprintln!("to keep the data, the definition and the store, add --keep DIR"),
    }
    Ok(())
}

fn timings(store: &Store, cube: &Cube) -> Result<RecordBatch> {
    let (cells, mut random) = (cube.scan().by(KEY).run()?, fastrand::Rng::with_seed(1));
    let mut keys = Vec::new();
    for row in (0..SAMPLED_KEYS).filter_map(|_| random.choice(0..cells.num_rows())) {
        let values =
            cells.columns()[..KEY.len()].iter().map(|column| Value::from_array(&column.slice(row, 1)));
        keys.push(values.collect::<Result<Vec<_>>>()?.concat());
    }
    let lookup = cube.lookup(KEY)?;
    let month = |key: &[Value<'static>]| -> [Select<'_>; 8] {
        std::array::from_fn(|at| if at < 3 { Select::Is(key[at].clone()) } else { Select::All })
    };
    let by_day = |key: &[Value<'static>]| {
        cube.scan()
            .by(["d_date"])
            .select("d_year", Select::Is(key[0].clone()))
            .select("s_store_id", Select::Is(key[4].clone()))
            .run()
    };
    let mut session = store.session().cube_only(true);
    let by_month = session.prepare(BY_MONTH)?;
    let times = [
        ("one cell, by eight dimensions", mean_micros(&keys, |key| lookup.get(key))?),
        ("the total of a month's cells", mean_micros(&keys, |key| lookup.total(&month(key)))?),
        ("a store's year, by day", mean_micros(&keys, by_day)?),
        (
            "everything, by category and gender",
            mean_micros(&keys, |_| cube.scan().by(["i_category", "cd_gender"]).run())?,
        ),
        (
            "SQL on the star: a year, by month",
            mean_micros(&keys, |key| session.execute(&by_month, &key[..1])?.to_batch())?,
        ),
    ];
    rows_of([
        ("lookup", texts(times.map(|(name, _)| name))),
        ("microseconds", Arc::new(Float64Array::from_iter_values(times.map(|(_, time)| time)))),
    ])
}

/// The second of two timed runs, so that the cache is warm.
fn mean_micros<T>(
    keys: &[Vec<Value<'static>>],
    mut lookup: impl FnMut(&[Value<'static>]) -> Result<T>,
) -> Result<f64> {
    let mut run = || {
        let (started, mut lookups) = (Instant::now(), 0);
        for keys in keys.chunks(16).cycle().take_while(|_| started.elapsed() < TIME_PER_LOOKUP) {
            keys.iter().try_for_each(|key| lookup(key).map(|found| drop(black_box(found))))?;
            lookups += keys.len();
        }
        Ok((started.elapsed().as_secs_f64() * 1e8 / lookups as f64).round() / 100.0)
    };
    run().and_then(|_| run())
}
