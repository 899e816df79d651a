//! The shapes of a store's queries, in one file of JSON lines that every reading process appends to.
//!
//! It is advice and no data: a read never fails for it, and a line that cannot be read is passed over.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{ErrorKind::NotFound, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::StoreFolder;
use super::folder::Locked;
use crate::error::{Place, Result};
use crate::model::{CuboidId, name};

const FILE: &str = "QUERIES";
/// A longer file is cut to half of this, by adding up equal shapes and dropping the oldest.
const MOST_BYTES: usize = 2 << 20;

/// The queries of one shape. It holds no value from them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LoggedQuery {
    /// The cube that was asked, in lower case.
    pub cube: String,
    /// The dimensions that they grouped by.
    pub by: Vec<String>,
    /// The dimensions that they filtered on.
    pub filters: Vec<LoggedFilter>,
    /// The cuboid that answered, or `None` if the cube could not.
    pub cuboid: Option<CuboidId>,
    /// The columns of `by` and `filters` that the cube lacked.
    pub wanted_dimensions: Vec<String>,
    /// The aggregates that the cube lacked, with `?` for each constant.
    pub wanted_measures: Vec<String>,
    /// How many there were. Past a thousand a second, prepared lookups are counted by sampling.
    pub count: u64,
    /// The cells that they read in all.
    pub cells_read: u64,
    /// When the last one ran, in seconds since 1970.
    pub last_seen: u64,
}

/// How queries narrowed one dimension. Both numbers are rounded down to a power of four.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoggedFilter {
    /// Its name.
    pub dimension: String,
    /// How many values, or runs of values, were sought.
    pub ranges: u64,
    /// For runs, one value in how many was kept. `None` for single values.
    pub one_in: Option<u64>,
}

/// What a store writes down of its queries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logging {
    Nothing,
    Shapes,
    /// Wanted measures keep their constants. Only for a scratch store.
    Verbatim,
}

pub struct QueryLog {
    path: PathBuf,
    pub logging: Mutex<Logging>,
}

impl LoggedQuery {
    fn shape(&self) -> impl Ord {
        (&self.cube, &self.by, &self.filters, self.cuboid, &self.wanted_dimensions, &self.wanted_measures)
    }

    /// One entry for each shape.
    pub(crate) fn add_up(all: &mut Vec<Self>) {
        all.sort_by(|a, b| a.shape().cmp(&b.shape()));
        all.dedup_by(|next, kept| {
            let same = next.shape() == kept.shape();
            if same {
                kept.count = kept.count.saturating_add(next.count);
                kept.cells_read = kept.cells_read.saturating_add(next.cells_read);
                kept.last_seen = kept.last_seen.max(next.last_seen);
            }
            same
        });
    }

    fn line(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }
}

impl LoggedFilter {
    pub(crate) fn rounded(number: f64) -> u64 {
        1 << ((number as u64).max(1).ilog2() & !1)
    }
}

fn entries(mut file: &File) -> std::io::Result<Vec<LoggedQuery>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let lines = bytes.split(|&byte| byte == b'\n');
    let mut all = Vec::from_iter(lines.filter_map(|line| serde_json::from_slice(line).ok()));
    LoggedQuery::add_up(&mut all);
    Ok(all)
}

impl QueryLog {
    pub fn new(store: &StoreFolder) -> Self {
        Self { path: store.path().join(FILE), logging: Mutex::new(Logging::Shapes) }
    }

    /// Does nothing in a store that cannot be written to.
    pub fn append(&self, queries: Vec<LoggedQuery>) {
        if !queries.is_empty() && *self.logging.lock() != Logging::Nothing {
            self.write(queries).ok();
        }
    }

    fn write(&self, queries: Vec<LoggedQuery>) -> std::io::Result<()> {
        let last_seen = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let lines = queries.into_iter().map(|query| LoggedQuery { last_seen, ..query }.line());
        let mut lines = String::from_iter(lines);
        let file = File::options().read(true).append(true).create(true).open(&self.path)?;
        // Waiting would let a stopped process hold up every other.
        let locked = (0..50).any(|tried| {
            std::thread::sleep(std::time::Duration::from_millis(tried.min(2)));
            file.try_lock().is_ok()
        });
        if !locked {
            return Ok(());
        }
        let Locked(file) = &mut Locked(file);
        if file.metadata()?.len() as usize + lines.len() > MOST_BYTES {
            let mut all = entries(file)?;
            all.extend(lines.lines().filter_map(|line| serde_json::from_str(line).ok()));
            LoggedQuery::add_up(&mut all);
            all.sort_by_key(|query| Reverse((query.last_seen, query.count)));
            lines.clear();
            for line in all.iter().map(LoggedQuery::line) {
                lines.push_str(if lines.len() + line.len() <= MOST_BYTES / 2 { &line } else { "" });
            }
            file.set_len(0)?;
        }
        file.write_all(lines.as_bytes())
    }

    /// One cube's shapes, the commonest first.
    pub fn read(&self, cube: &str) -> Result<Vec<LoggedQuery>> {
        let mut all = match File::open(&self.path) {
            Err(error) if error.kind() == NotFound => Vec::new(),
            file => file.and_then(|file| entries(&file)).at(&self.path)?,
        };
        all.retain(|query| name::same(&query.cube, cube));
        all.sort_by_key(|query| Reverse(query.count));
        Ok(all)
    }
}
