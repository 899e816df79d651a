//! The conversation with tools/spark/build.py: a line of JSON out, and a line back.
//!
//! The script lists and copies what only Spark can read, runs tasks, and moves their files. What the
//! tasks do is up to `build`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::error::{Error, ErrorKind, Place, Result};
use crate::model::Table;

pub struct Cluster {
    socket: Mutex<BufReader<UnixStream>>,
    scratch: TempDir,
    numbers: AtomicU32,
    listings: Mutex<HashMap<String, Arc<Listing>>>,
}

/// The files of a folder, or of a metastore's table.
#[derive(Deserialize)]
pub struct Listing {
    pub folders: Vec<ListedFolder>,
    /// How a metastore says that they are read.
    pub table: Option<Table>,
}

#[derive(Deserialize)]
pub struct ListedFolder {
    pub url: String,
    pub partitions: Vec<(String, Option<String>)>,
    /// Each file's path below the folder, which is empty if that is a file, its size, and its time.
    pub files: Vec<(String, u64, i64)>,
}

/// A file that a task left on the cluster: its job, its task and its name.
pub type PartName = (u32, usize, String);

/// What one task needs, besides what its job's tasks share.
#[derive(Default, Serialize)]
pub struct Work {
    /// URLs, which it finds as `files/0` and so on.
    pub files: Vec<String>,
    /// It finds these as `parts/0` and so on.
    pub parts: Vec<PartName>,
    /// Where what it leaves in `back` arrives.
    pub into: PathBuf,
}

impl Cluster {
    pub fn connect(socket: &Path) -> Result<Self> {
        Ok(Self {
            socket: Mutex::new(BufReader::new(UnixStream::connect(socket).at(socket)?)),
            scratch: tempfile::tempdir_in(socket.with_file_name(""))?,
            numbers: AtomicU32::new(0),
            listings: Mutex::default(),
        })
    }

    fn ask<T: DeserializeOwned>(&self, request: &Value) -> Result<T> {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Reply<T> {
            Done(T),
            Failed { code: u8, message: String },
        }
        let (mut socket, mut line) = (self.socket.lock(), String::new());
        let lost = || "the Spark driver has gone";
        socket.get_mut().write_all(format!("{request}\n").as_bytes()).map_err(Error::data).within(lost)?;
        socket.read_line(&mut line).within(lost)?;
        match serde_json::from_str(&line).map_err(Error::data).within(lost)? {
            Reply::Done(answer) => Ok(answer),
            Reply::Failed { code, message } => {
                let kind =
                    [ErrorKind::Invalid, ErrorKind::Data].into_iter().find(|kind| kind.exit_code() == code);
                Err(Error::new(kind.unwrap_or(ErrorKind::Io), message))
            }
        }
    }

    /// A number that no other job or scratch file of this build has.
    pub fn number(&self) -> u32 {
        self.numbers.fetch_add(1, Ordering::Relaxed)
    }

    /// A new name in a folder that goes when the build ends.
    pub fn scratch(&self) -> PathBuf {
        self.scratch.path().join(format!("cubekv-{}", self.number()))
    }

    /// Each URL is listed once in a build.
    pub fn list(&self, url: &str) -> Result<Arc<Listing>> {
        let mut listings = self.listings.lock();
        let listing =
            listings.get(url).cloned().map_or_else(|| self.ask(&json!({ "list": { "url": url } })), Ok)?;
        listings.insert(url.to_owned(), Arc::clone(&listing));
        Ok(listing)
    }

    /// Copies a file to this machine.
    pub fn fetch(&self, url: &str) -> Result<PathBuf> {
        let path = self.scratch();
        self.ask(&json!({ "fetch": { "url": url, "into": path } })).map(|()| path)
    }

    /// Cuts files of these sizes into runs, one for each task.
    pub fn shares(&self, sizes: &[u64]) -> Result<Vec<Range<usize>>> {
        let total: u64 = sizes.iter().sum();
        let (mut shares, mut before) = (Vec::<Range<usize>>::new(), 0);
        let wanted: u64 = self.ask(&json!({ "shares": { "size": total } }))?;
        let mut last = None;
        for (at, &bytes) in sizes.iter().enumerate() {
            let share = u128::from(before + bytes / 2) * u128::from(wanted) / u128::from(total + 1);
            match shares.last_mut().filter(|_| last == Some(share)) {
                Some(run) => run.end += 1,
                None => shares.push(at..at + 1),
            }
            (before, last) = (before + bytes, Some(share));
        }
        Ok(shares)
    }

    /// Runs `cubekv task` once for each of `tasks`. Each finds the `shared` files in the folder `shared`,
    /// under their own names, and the first of those is its job.
    pub fn run(&self, job: u32, shared: &[PathBuf], tasks: &[Work]) -> Result<()> {
        self.ask(&json!({ "run": { "job": job, "shared": shared, "tasks": tasks } }))
    }
}
