//! The part of tools/compare that runs in process. Prints JSON.
//!
//! `STORE lookups CUBE KEY SCRATCH` times cubekv, SQLite and plain RocksDB on one cuboid's cells.
//! `STORE rollup CUBE KEY BY` times that cuboid's roll-up.
//! `STORE sql QUERIES.json CACHE_MIB` and `STORE fallback DATA QUERY` time SQL.
//! `STORE points CUBE,... KEY` and `STORE follow CUBE BINARY` time cubes of many segments.

mod plain_rocksdb;
mod segments;
mod sql;
mod sqlite;

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use cubekv::{Cube, Lookup, Select, Store, Value};
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// A cell's dimensions, and its three sums as unscaled integers.
type Row = (Vec<Value<'static>>, Sums);
type Sums = [i64; 3];

const POINTS: usize = 200_000;
const RANGES: usize = 5_000;
const ROUNDS: usize = 5;
/// A range is all the cells of one day: the first four dimensions.
const RANGE_PREFIX: usize = 4;

/// Something that holds the cells.
trait Engine {
    fn point(&mut self, key: &[Value<'static>]) -> Result<Sums>;
    fn range(&mut self, prefix: &[Value<'static>]) -> Result<Sums>;
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let store = || Store::open(&arguments[0]);
    let report = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [_, "lookups", cube, key, scratch] => {
            lookups(&store()?.cube(cube)?, &Vec::from_iter(key.split(',')), Path::new(scratch))?
        }
        [_, "rollup", cube, key, by] => rollup(&store()?.cube(cube)?, &Vec::from_iter(key.split(',')), by)?,
        [folder, "points", cubes, key] => segments::points(folder, cubes, &Vec::from_iter(key.split(',')))?,
        [folder, "follow", cube, binary] => segments::follow(folder, cube, binary)?,
        [folder, "sql", queries, cache] => {
            sql::shapes(&Store::open_with_cache(folder, cache.parse::<usize>()? << 20)?, Path::new(queries))?
        }
        [_, "fallback", data, query] => sql::fallback(&store()?, Path::new(data), query)?,
        _ => return Err("run this through tools/compare".into()),
    };
    println!("{report}");
    Ok(())
}

fn cells(cube: &Cube, key: &[&str]) -> Result<Vec<Row>> {
    let batch = cube.scan().by(key).run()?;
    let columns: Vec<_> =
        batch.columns().iter().map(|column| Value::from_array(column)).collect::<cubekv::Result<_>>()?;
    let row = |at: usize| {
        let values: Vec<_> = columns.iter().map(|column| column[at].clone()).collect();
        (values[..key.len()].to_vec(), sums(&values[key.len()..]))
    };
    Ok((0..batch.num_rows()).map(row).collect())
}

fn lookups(cube: &Cube, key: &[&str], scratch: &Path) -> Result<serde_json::Value> {
    let rows = cells(cube, key)?;
    let days: Vec<&[Row]> = rows.chunk_by(|a, b| a.0[..RANGE_PREFIX] == b.0[..RANGE_PREFIX]).collect();
    let total = |day: &[Row]| {
        (day[0].0[..RANGE_PREFIX].to_vec(), [0, 1, 2].map(|at| day.iter().map(|row| row.1[at]).sum()))
    };
    let mut random = fastrand::Rng::with_seed(1);
    let points: Vec<Row> = (0..POINTS).map(|_| rows[random.usize(..rows.len())].clone()).collect();
    let ranges: Vec<Row> = (0..RANGES).map(|_| total(days[random.usize(..days.len())])).collect();

    let database = sqlite::load(&scratch.join("cells.sqlite"), key, &rows)?;
    let mut engines: [(&str, Box<dyn Engine>); 3] = [
        ("cubekv", Box::new(cube.lookup(key)?)),
        ("SQLite", Box::new(sqlite::Prepared::new(&database, key)?)),
        ("RocksDB", Box::new(plain_rocksdb::load(&scratch.join("cells.rocksdb"), &rows)?)),
    ];
    let mut report = json!({ "cells": rows.len(), "range_cells": rows.len() / days.len() });
    for (name, engine) in &mut engines {
        let point_mean = mean_micros(&points, |key| engine.point(key))?;
        let mut each = Vec::new();
        for (key, _) in &points {
            let started = Instant::now();
            black_box(engine.point(key)?);
            each.push(started.elapsed().as_secs_f64() * 1e6);
        }
        report[*name] = json!({
            "point_mean": point_mean,
            "point_p50": percentile(&mut each, 50),
            "point_p99": percentile(&mut each, 99),
            "range_mean": mean_micros(&ranges, |prefix| engine.range(prefix))?,
        });
    }
    Ok(report)
}

/// The median round's mean. Every answer is checked.
fn mean_micros(cases: &[Row], mut answer: impl FnMut(&[Value<'static>]) -> Result<Sums>) -> Result<f64> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let started = Instant::now();
        for (key, expected) in cases {
            assert_eq!(answer(key)?, *expected, "for {key:?}");
        }
        rounds.push(started.elapsed().as_secs_f64() * 1e6 / cases.len() as f64);
    }
    Ok(percentile(&mut rounds, 50))
}

fn percentile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}

/// The scan would be routed to a smaller cuboid, so this names the one to read.
fn rollup(cube: &Cube, key: &[&str], by: &str) -> Result<serde_json::Value> {
    let (scan, mut times, mut cells) = (cube.scan().from_cuboid(key).by(by.split(',')), Vec::new(), 0);
    for _ in 0..101 {
        let started = Instant::now();
        cells = scan.run_with_stats()?.1.cells;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    Ok(json!({ "cells": cells, "millis": percentile(&mut times, 50) }))
}

fn sums(measures: &[Value<'_>]) -> Sums {
    [0, 1, 2].map(|at| match measures[at] {
        Value::Integer(digits) | Value::Decimal(digits, _) => digits as i64,
        _ => 0,
    })
}

impl Engine for Lookup {
    fn point(&mut self, key: &[Value<'static>]) -> Result<Sums> {
        Ok(sums(&self.get(key)?.ok_or("no cell")?))
    }

    fn range(&mut self, prefix: &[Value<'static>]) -> Result<Sums> {
        let range: [Select<'_>; 8] =
            std::array::from_fn(|at| prefix.get(at).cloned().map_or(Select::All, Select::Is));
        Ok(sums(&self.total(&range)?.ok_or("no cells")?))
    }
}
