//! What the driver asks of its tasks, and what they answer.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::Values;
use crate::remote::PartName;
use crate::source::{SourceFile, Survey};
use crate::store::{Schema, Tally, sealed};

/// Records are read by position, so both ends must be the same program.
const PROGRAM: &str = concat!("cubekv ", env!("CARGO_PKG_VERSION"));
/// The name of a task's answer, among the files that go back.
pub const ANSWER: &str = "answer";
/// The name of the parcel that a task of `Job::Combine` makes.
pub const COMBINED: &str = "cells";

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Each task answers with a `Survey` of its share of the fact files.
    Survey { definition: String, shares: Vec<Vec<SourceFile>> },
    /// Each leaves a parcel for each period, named by its start, and answers with `Aggregated`.
    Aggregate {
        definition: String,
        /// For each source, its settled types, and its files if it is a lookup table.
        sources: Vec<(Survey, Vec<SourceFile>)>,
        shares: Vec<Vec<SourceFile>>,
        /// Without this the rows are only counted.
        keeps_cells: bool,
        counts_values: bool,
    },
    /// Each makes one parcel of several, which have so many rows. That goes back, or stays.
    Combine { schema: Schema, rows: Vec<Vec<u64>>, goes_back: bool },
    /// Each makes a segment's files of its parcels, and answers with its `SegmentInfo` and their hashes.
    Segment { schema: Schema, rows: Vec<Vec<u64>>, id_maps: Vec<Values> },
}

/// What became of a file's rows, and its hash if that is known.
pub type Counted = (Tally, Option<u64>);

/// Cells that are on the cluster.
pub struct Parcel {
    pub name: PartName,
    pub rows: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Aggregated {
    pub files: Vec<Counted>,
    pub periods: Vec<PeriodRows>,
    /// For each dimension, the stored form of a sketch of its values.
    pub values: Vec<Vec<u8>>,
    /// For each state, the values that need ids.
    pub identified: Vec<Values>,
}

#[derive(Serialize, Deserialize)]
pub struct PeriodRows {
    pub start: i64,
    pub rows: u64,
    /// For each join, the rows without a match, and the gaps between the keys that were sought.
    pub joins: Vec<(u64, Vec<u64>)>,
}

pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let mut record = Vec::new();
    crate::codec::record::write(content, &mut record);
    Ok(std::fs::write(path, sealed::seal(&(PROGRAM, record)))?)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let lost = || Error::from(std::io::Error::other(format!("{} did not arrive whole", path.display())));
    let (program, record): (String, Vec<u8>) = sealed::read(path).ok().flatten().ok_or_else(lost)?;
    if program != PROGRAM {
        return Err(Error::invalid(format!(
            "the driver and the executors must be alike, not {program} and {PROGRAM}"
        )));
    }
    crate::codec::record::read_trusted(&record).ok_or_else(lost)
}
