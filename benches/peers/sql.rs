//! SQL through the library, and DataFusion alone for a query that no cube answers.

use std::path::Path;
use std::time::Instant;

use cubekv::Store;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use serde_json::json;

use crate::{Result, percentile};

const FALLBACK_RUNS: usize = 9;

fn seconds<T, E: std::error::Error + 'static>(
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<f64> {
    let started = Instant::now();
    std::hint::black_box(work()?);
    Ok(started.elapsed().as_secs_f64())
}

/// For each shape's queries, the microseconds of the first and the median of the rest.
pub fn shapes(store: &Store, queries: &Path) -> Result<serde_json::Value> {
    let shapes: Vec<Vec<String>> = serde_json::from_str(&std::fs::read_to_string(queries)?)?;
    let (mut session, mut report) = (store.session().cube_only(true), Vec::new());
    // Opening the cube is not part of any shape's first run.
    session.query(&format!("select * from {} limit 0", store.cubes()?[0]))?;
    for queries in shapes {
        let micros = queries.iter().map(|sql| Ok(seconds(|| session.query(sql)?.to_batch())? * 1e6));
        let mut micros: Vec<f64> = micros.collect::<Result<_>>()?;
        report.push(json!([micros[0], percentile(&mut micros[1..], 50)]));
    }
    Ok(report.into())
}

/// The median milliseconds of each, taking turns.
pub fn fallback(store: &Store, data: &Path, sql: &str) -> Result<serde_json::Value> {
    let (runtime, alone, mut session) =
        (tokio::runtime::Builder::new_multi_thread().build()?, SessionContext::new(), store.session());
    for table in ["store_sales", "date_dim"] {
        runtime.block_on(alone.register_parquet(
            table,
            data.join(format!("{table}.parquet")).to_string_lossy(),
            ParquetReadOptions::default(),
        ))?;
    }
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..FALLBACK_RUNS {
        ours.push(seconds(|| session.query(sql)?.to_batch())? * 1e3);
        theirs.push(seconds(|| runtime.block_on(async { alone.sql(sql).await?.collect().await }))? * 1e3);
    }
    Ok(json!({ "cubekv": percentile(&mut ours, 50), "DataFusion": percentile(&mut theirs, 50) }))
}
