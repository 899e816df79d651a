//! Decides what each fact file means for a cube, and refuses what would lose or double rows.

use std::collections::HashMap;
use std::path::Path;

use rayon::prelude::*;

use super::Overwritten;
use crate::error::{Error, Result};
use crate::model::TimeRange;
use crate::source::{Fate, Source, SourceFile, named, uncompressed_name};
use crate::store::{FileRecord, Presence, Tally};

pub struct FactFile {
    pub record: FileRecord,
    /// Its position in the listing, unless it has expired.
    pub listed: Option<usize>,
    /// Whether none of its rows are in the cube yet.
    pub new: bool,
}

#[derive(Default)]
pub struct Files {
    pub kept: Vec<FactFile>,
    /// The rows that must leave the cube, and why.
    pub removed: Vec<(Tally, String)>,
}

/// Fails if a file is gone whose rows the cube would lose. One that is still there, and that the
/// definition no longer names, was under `folder`.
pub fn check_none_gone(source: &Source, folder: &Path, horizon: Option<i64>) -> Result<()> {
    let gone =
        source.changes()?.gone.iter().map(|&at| &source.records()[at]).filter(|_| !source.table.expires);
    let lost = |file: &&FileRecord| {
        !file.tally.is_retired(horizon)
            && (file.presence != Presence::Present || !folder.join(&file.fingerprint.path).is_file())
    };
    match Vec::from_iter(gone.filter(lost)) {
        lost if lost.is_empty() => Ok(()),
        lost => Err(Error::data(format!(
            "table `{}` has lost {}; bring that back, remove its rows with --prune, \
             or keep them by giving a fact table expires = true",
            source.name,
            named(lost)
        ))),
    }
}

impl Files {
    /// `meaning` says what it means that a file takes after this record.
    pub fn new(source: &Source, meaning: impl Fn(&FileRecord, Fate) -> Option<Overwritten>) -> Result<Self> {
        let (changes, records) = (source.changes()?, source.records());
        let (mut files, mut unclear) = (Self::default(), None);
        let past = |at: usize, presence| FactFile {
            record: FileRecord { presence, ..records[at].clone() },
            listed: None,
            new: false,
        };
        for (listed, &(ref file, fate)) in changes.files.iter().enumerate() {
            let meant = |at: usize| match source.table.expires && records[at].tally.read > 0 {
                true => meaning(&records[at], fate),
                false => Some(Overwritten::Replace),
            };
            let tally = match fate {
                Fate::New => None,
                Fate::Same(at) => Some(at),
                Fate::Changed(at) | Fate::Returned(at) => match meant(at) {
                    Some(Overwritten::Add) => {
                        files.kept.push(past(at, Presence::Succeeded));
                        None
                    }
                    Some(Overwritten::Replace) if fate == Fate::Returned(at) => Some(at),
                    meant => {
                        unclear = unclear.or(meant.is_none().then_some((listed, at)));
                        files.removed.push((
                            records[at].tally.clone(),
                            format!("{} has changed", file.fingerprint.path),
                        ));
                        None
                    }
                },
            };
            let (new, tally) =
                (tally.is_none(), tally.map(|at| records[at].tally.clone()).unwrap_or_default());
            let record =
                FileRecord { fingerprint: file.fingerprint.clone(), presence: Presence::Present, tally };
            files.kept.push(FactFile { record, listed: Some(listed), new });
        }
        for (at, record) in changes.gone.iter().map(|&at| (at, &records[at])) {
            match record.presence {
                _ if !source.table.expires => {
                    files.removed.push((record.tally.clone(), format!("{} is gone", record.fingerprint.path)))
                }
                Presence::Present => files.kept.push(past(at, Presence::Expired)),
                presence => files.kept.push(past(at, presence)),
            }
        }
        unclear.map_or(Ok(()), |(listed, at)| Err(files.unclear(&changes.files[listed], &records[at])))?;
        Ok(files)
    }

    fn unclear(&self, (file, fate): &(SourceFile, Fate), earlier: &FileRecord) -> Error {
        let (path, starts) = (&file.fingerprint.path, earlier.tally.periods.iter());
        let shares = |other: &&FileRecord| {
            starts.clone().any(|&(start, _)| other.tally.rows_in(TimeRange { start, end: start + 1 }) > 0)
        };
        let (what, needed) = match fate {
            Fate::Returned(_) => (format!("holds just what {} did", earlier.fingerprint.path), String::new()),
            _ => ("was overwritten".to_owned(), named(self.expired().filter(shares))),
        };
        let obstacle =
            if needed.is_empty() { needed } else { format!(", which needs the expired {needed} back") };
        Error::data(format!(
            "{path} {what}, and its table expires; say --overwritten add if its rows are new, \
             or --overwritten replace if they stand for the earlier ones{obstacle}"
        ))
    }

    /// The files whose rows exist only in the cube.
    pub fn expired(&self) -> impl Iterator<Item = &FileRecord> + Clone {
        self.kept
            .iter()
            .filter(|file| file.listed.is_none() && file.record.tally.read > 0)
            .map(|file| &file.record)
    }

    /// The expired files that have rows in a range, by name, unless there are none.
    pub fn expired_in(&self, range: TimeRange) -> Option<String> {
        Some(named(self.expired().filter(|file| file.tally.rows_in(range) > 0)))
            .filter(|names| !names.is_empty())
    }

    /// Says which new files have rows in a range.
    pub fn new_in(&self, range: TimeRange) -> String {
        let new = self.kept.iter().filter(|file| file.new && file.record.tally.rows_in(range) > 0);
        format!("new rows in {}", named(new.map(|file| &file.record)))
    }

    /// The records to publish. A file that is caught while it is compressed would stay doubled once
    /// the plain one expired.
    pub fn records(self, source: &Source) -> Result<Vec<FileRecord>> {
        let sealed = |FactFile { record, listed, .. }: FactFile| match listed
            .filter(|_| record.fingerprint.hash.is_none())
        {
            Some(listed) => Ok(FileRecord { fingerprint: source.sealed(listed)?, ..record }),
            None => Ok(record),
        };
        let (records, mut seen) =
            (self.kept.into_par_iter().map(sealed).collect::<Result<Vec<_>>>()?, HashMap::new());
        for file in records.iter().filter(|file| source.table.expires && file.presence == Presence::Present) {
            let (path, hash) = (&file.fingerprint.path, file.fingerprint.hash);
            if let Some(twin) =
                seen.insert((uncompressed_name(path), hash), path).filter(|_| file.tally.read > 0)
            {
                return Err(Error::data(format!("{path} holds just what {twin} does; remove one of them")));
            }
        }
        Ok(records)
    }
}
