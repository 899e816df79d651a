//! How a table's files differ from those that a build read.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::file::{SourceFile, uncompressed_name};
use super::text;
use crate::codec::record;
use crate::error::{Place, Result};
use crate::store::{FileRecord, Fingerprint, Presence, sealed};

const MOST_REMEMBERED: usize = 1 << 16;

/// What a listed file is. The numbers are positions among the build's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It holds what it did, perhaps under another name or compressed.
    Same(usize),
    New,
    /// It has that file's name, and other content.
    Changed(usize),
    /// It holds just what a file of another name did, which expired before an earlier build.
    Returned(usize),
}

#[derive(Default)]
pub struct Changes {
    pub files: Vec<(SourceFile, Fate)>,
    /// The records that no listed file has taken.
    pub gone: Vec<usize>,
}

impl SourceFile {
    /// A hash of what its rows are made from, which a rename or compression leaves as it is.
    pub fn content_hash(&self) -> Result<u64> {
        let (mut hasher, mut partitions) = (xxhash_rust::xxh3::Xxh3Default::new(), Vec::new());
        record::write(&self.partitions, &mut partitions);
        hasher.update(&partitions);
        sealed::feed(&mut hasher, text::decompressed(self).at(&self.path)?).at(&self.path)?;
        Ok(hasher.digest())
    }

    /// A long-lived process asks about the same touched file every second.
    pub(super) fn remembered_hash(&self) -> Result<u64> {
        static HASHED: Mutex<BTreeMap<PathBuf, (Fingerprint, u64)>> = Mutex::new(BTreeMap::new());
        if let Some((_, hash)) = HASHED.lock().get(&self.path).filter(|(then, _)| *then == self.fingerprint) {
            return Ok(*hash);
        }
        let (hash, mut hashed) = (self.content_hash()?, HASHED.lock());
        self.release();
        if hashed.len() >= MOST_REMEMBERED {
            hashed.clear();
        }
        hashed.insert(self.path.clone(), (self.fingerprint.clone(), hash));
        Ok(hash)
    }
}

impl Changes {
    /// Reads only the files whose size or time is not as recorded, and only if a record is unaccounted for.
    pub fn between(built: &[FileRecord], files: Vec<SourceFile>) -> Result<Self> {
        let mut changes = Self {
            files: files.into_iter().map(|file| (file, Fate::New)).collect(),
            gone: (0..built.len()).collect(),
        };
        // A record that is present comes before an expired one of the same name or content.
        changes.gone.sort_by_key(|&at| built[at].presence as u8);
        // Most often the records start with just these files, in this order.
        let alike = |((file, _), record): &(&mut (SourceFile, Fate), &FileRecord)| {
            let (now, then) = (&file.fingerprint, &record.fingerprint);
            record.presence == Presence::Present
                && (&now.path, now.bytes, now.stamp) == (&then.path, then.bytes, then.stamp)
        };
        let same = changes.files.iter_mut().zip(built).take_while(alike).enumerate();
        changes.gone.drain(..same.map(|(at, ((_, fate), _))| *fate = Fate::Same(at)).count());
        let look = |print: &Fingerprint| (print.path.clone(), print.bytes, print.stamp);
        changes.pair(built, |_| true, look, Fate::Same);
        if !changes.gone.is_empty() {
            let hashed = changes.gone.iter().any(|&at| built[at].fingerprint.hash.is_some());
            let unknown = changes.files.par_iter_mut().filter(|(_, fate)| hashed && *fate == Fate::New);
            unknown.try_for_each(|(file, _)| {
                file.remembered_hash().map(|hash| file.fingerprint.hash = Some(hash))
            })?;
            // An object may have been recorded by its ETag alone.
            let known = |record: &FileRecord| record.fingerprint.hash.is_some();
            let named = |print: &Fingerprint| (uncompressed_name(&print.path).to_owned(), print.hash);
            let present = |record: &FileRecord| record.presence == Presence::Present;
            let expired = |record: &FileRecord| record.presence == Presence::Expired && record.tally.read > 0;
            let past = |record: &FileRecord| !present(record) && record.tally.read > 0;
            changes.pair(
                built,
                |record| known(record) && record.presence != Presence::Succeeded,
                named,
                Fate::Same,
            );
            changes.pair(built, |record| known(record) && present(record), |print| print.hash, Fate::Same);
            changes.pair(built, |record| known(record) && past(record), |print| print.hash, Fate::Returned);
            changes.pair(
                built,
                |record| present(record) || expired(record),
                |print| named(print).0,
                Fate::Changed,
            );
        }
        for (file, fate) in &mut changes.files {
            if let Fate::Same(at) = *fate {
                file.fingerprint.hash = built[at].fingerprint.hash;
            }
        }
        changes.gone.sort_unstable();
        Ok(changes)
    }

    /// Gives each file that is still new the first eligible record with its key.
    fn pair<K: std::hash::Hash + Eq>(
        &mut self,
        built: &[FileRecord],
        eligible: impl Fn(&FileRecord) -> bool,
        key: impl Fn(&Fingerprint) -> K,
        fate: fn(usize) -> Fate,
    ) {
        let (mut free, mut taken) = (HashMap::<K, Vec<usize>>::new(), vec![false; built.len()]);
        for &at in self.gone.iter().rev().filter(|&&at| eligible(&built[at])) {
            free.entry(key(&built[at].fingerprint)).or_default().push(at);
        }
        for (file, own) in self.files.iter_mut().filter(|(_, fate)| *fate == Fate::New) {
            if let Some(at) = free.get_mut(&key(&file.fingerprint)).and_then(Vec::pop) {
                (*own, taken[at]) = (fate(at), true);
            }
        }
        self.gone.retain(|&at| !taken[at]);
    }
}
