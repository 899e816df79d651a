//! Whether a table's files are still those that a build read.

use std::collections::BTreeMap;
use std::fs;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use super::listing::{SourceFile, list};
use crate::error::{Place, Result};
use crate::store::Fingerprint;

pub fn content_hash(path: &Path) -> Result<u64> {
    let mut file = std::io::BufReader::with_capacity(1 << 18, fs::File::open(path).at(path)?);
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    while let read @ 1.. = file.fill_buf().at(path)?.len() {
        hasher.update(file.buffer());
        file.consume(read);
    }
    Ok(hasher.digest())
}

/// How a table's files differ from those of a build.
pub enum Change {
    Same,
    /// It came from memory.
    Unknowable,
    /// None of them is there.
    Missing(String),
    Differs(String),
}

/// A long-lived process asks about the same touched file every second.
fn remembered_hash(path: &Path, now: &Fingerprint) -> Result<u64> {
    static HASHED: parking_lot::Mutex<BTreeMap<PathBuf, (Fingerprint, u64)>> =
        parking_lot::Mutex::new(BTreeMap::new());
    if let Some((_, hash)) = HASHED.lock().get(path).filter(|(then, _)| then == now) {
        return Ok(*hash);
    }
    content_hash(path).inspect(|&hash| drop(HASHED.lock().insert(path.to_owned(), (now.clone(), hash))))
}

/// A file whose time alone has changed is read, to see whether its bytes have.
pub fn changes(folder: &Path, pattern: &str, built: &[Fingerprint]) -> Result<Change> {
    if pattern.is_empty() {
        return Ok(Change::Unknowable);
    }
    let (files, mut unseen) =
        (list(folder, pattern)?, built.iter().map(|then| (&then.path, then)).collect::<BTreeMap<_, _>>());
    if files.is_empty() {
        return Ok(Change::Missing(format!("{pattern} is gone")));
    }
    for SourceFile { path, fingerprint: now, .. } in &files {
        let Some(then) = unseen.remove(&now.path) else {
            return Ok(Change::Differs(format!("{} is new", now.path)));
        };
        if then.bytes != now.bytes
            || then.modified != now.modified && then.hash != Some(remembered_hash(path, now)?)
        {
            return Ok(Change::Differs(format!("{} has changed", now.path)));
        }
    }
    Ok(unseen.keys().next().map_or(Change::Same, |gone| Change::Differs(format!("{gone} is gone"))))
}
