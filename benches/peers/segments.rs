//! Lookups on a cube of many segments, and their move to a new version.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use cubekv::Store;

use crate::{Engine, POINTS, Result, Row, cells, mean_micros};

/// The mean microseconds of the same point lookups on each of some cubes that hold the same rows.
pub fn points(folder: &str, cubes: &str, key: &[&str]) -> Result<serde_json::Value> {
    let (mut points, mut random, mut means) = (Vec::<Row>::new(), fastrand::Rng::with_seed(1), Vec::new());
    for name in cubes.split(',') {
        let cube = Store::open(folder)?.cube(name)?;
        if points.is_empty() {
            let rows = cells(&cube, key)?;
            points = (0..POINTS).map(|_| rows[random.usize(..rows.len())].clone()).collect();
        }
        let mut lookup = cube.lookup(key)?;
        means.push(mean_micros(&points, |key| lookup.point(key))?);
    }
    Ok(means.into())
}

/// The most seconds that an open cube took to follow any of several merges by another process.
pub fn follow(folder: &str, name: &str, binary: &str) -> Result<serde_json::Value> {
    let (cube, mut longest) = (Store::open(folder)?.cube(name)?, Duration::ZERO);
    for month in 3..=10 {
        let (before, until) = (cube.version(), format!("1998-{month:02}-01"));
        let mut merge = Command::new(binary);
        assert!(
            merge
                .args(["--store", folder, "merge", name, "--until", &until])
                .stderr(Stdio::null())
                .status()?
                .success()
        );
        let started = Instant::now();
        while cube.version() == before {
            std::thread::sleep(Duration::from_millis(1));
        }
        longest = longest.max(started.elapsed());
    }
    Ok(longest.as_secs_f64().into())
}
