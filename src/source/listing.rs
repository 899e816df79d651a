//! A table's paths, folders and globs to its files, with their partition values and fingerprints.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::file::{Fetched, SourceFile, Whence, look, uncompressed_name};
use crate::error::{Error, Place, Result};
use crate::model::{Reach, Table, check_url};
use crate::remote::{Bucket, Cluster, Object};
use crate::store::{FileRecord, Fingerprint, Presence};

const HIVE_NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// The files in a folder for which it pays to ask the disk on several threads.
const PARALLEL_FROM: usize = 1000;
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A table's files, in order. Paths on disk are relative to `folder`. Without a `cluster`, the files that
/// only Spark can see are taken to be those that were `built`.
pub fn list(
    folder: &Path,
    table: &Table,
    cluster: Option<&Arc<Cluster>>,
    built: &[FileRecord],
) -> Result<Vec<SourceFile>> {
    let mut files = Vec::new();
    for pattern in table.paths() {
        check_url(pattern)?;
        let more = match (Reach::of(pattern), cluster) {
            (Reach::Disk, _) => on_disk(folder, pattern)?,
            (Reach::Objects, _) => objects(pattern).within(|| pattern)?,
            (Reach::Spark, Some(cluster)) => through_spark(pattern, cluster).within(|| pattern)?,
            (Reach::Spark, None) => Vec::new(),
        };
        add_unseen(&mut files, more)?;
    }
    if table.spark_path().is_some() && cluster.is_none() {
        let is_listed = |path: &str| {
            let covers =
                |pattern: &str| Reach::of(pattern) == Reach::Objects && path.starts_with(split(pattern).0);
            Reach::of(path) == Reach::Disk || table.paths().any(covers)
        };
        let unseen =
            built.iter().filter(|file| file.presence == Presence::Present).map(|file| &file.fingerprint);
        let unseen = unseen.filter(|print| !is_listed(&print.path)).map(|print| SourceFile {
            path: print.path.clone().into(),
            fingerprint: print.clone(),
            partitions: Vec::new(),
            whence: Whence::Spark(None),
        });
        add_unseen(&mut files, unseen.collect())?;
    }
    Ok(files)
}

/// A file that is being moved is in two places for a while, and counts once.
fn add_unseen(files: &mut Vec<SourceFile>, more: Vec<SourceFile>) -> Result<()> {
    fn name(file: &SourceFile) -> &str {
        file.fingerprint.path.rsplit('/').next().unwrap_or_default()
    }
    let (mut namesakes, mut unseen) = (HashMap::<_, Vec<&SourceFile>>::new(), Vec::new());
    files.iter().for_each(|file| namesakes.entry(uncompressed_name(name(file))).or_default().push(file));
    let hash = |file: &SourceFile| file.fingerprint.hash.map_or_else(|| file.remembered_hash(), Ok);
    for file in more {
        let alike = namesakes.get(uncompressed_name(name(&file))).into_iter().flatten();
        let mut alike = alike.filter(|other| {
            let same_folders =
                other.partitions == file.partitions || matches!(file.whence, Whence::Spark(None));
            same_folders && (other.fingerprint.bytes == file.fingerprint.bytes || name(other) != name(&file))
        });
        if !alike.try_fold(false, |same, other| Result::<_>::Ok(same || hash(other)? == hash(&file)?))? {
            unseen.push(file);
        }
    }
    files.extend(unseen);
    Ok(())
}

/// Whether the place where a pattern's files would be is there, though it may be empty.
pub fn has_root(folder: &Path, pattern: &str) -> bool {
    Reach::of(pattern) != Reach::Disk || folder.join(split(pattern).0).is_dir()
}

/// The folder before a pattern's first wildcard, and the rest.
pub fn split(pattern: &str) -> (&str, &str) {
    match pattern.find(WILDCARDS) {
        Some(wild) => pattern.split_at(pattern[..wild].rfind('/').map_or(0, |slash| slash + 1)),
        None => (pattern, ""),
    }
}

fn on_disk(folder: &Path, pattern: &str) -> Result<Vec<SourceFile>> {
    let (named, root, mut paths) = (folder.join(pattern), folder.join(split(pattern).0), Vec::new());
    if named.exists() {
        gather(named.is_dir(), named, &mut paths)?;
    } else {
        let glob = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
        let matches = glob::glob(&glob.to_string_lossy())
            .map_err(|error| Error::invalid(format!("`{pattern}`: {error}")))?;
        for path in matches {
            let path = path.map_err(|error| Error::data(error.to_string()))?;
            if !below(&root, &path).iter().any(|part| is_hidden(&part.to_string_lossy())) {
                gather(path.is_dir(), path, &mut paths)?;
            }
        }
        paths.sort();
        paths.dedup();
    }
    let describe = |neighbours: &[PathBuf]| {
        // A relative path's own folders count too; an absolute path's may be anything.
        let (name, own) = match Path::new(pattern).is_absolute() {
            true => (&*neighbours[0], below(&root, &neighbours[0])),
            false => (below(folder, &neighbours[0]), below(folder, &neighbours[0])),
        };
        let above =
            name.parent().into_iter().flat_map(Path::components).filter(|part| *part != Component::CurDir);
        let (above, partitions) = (PathBuf::from_iter(above), partitions(own));
        let file = |path: &PathBuf| {
            let ((bytes, stamp), name) = (look(path)?, above.join(path.file_name().unwrap_or_default()));
            let fingerprint =
                Fingerprint { path: name.to_string_lossy().into_owned(), bytes, stamp, hash: None };
            Ok(SourceFile {
                fingerprint,
                partitions: partitions.clone(),
                path: path.clone(),
                whence: Whence::Disk,
            })
        };
        match neighbours.len() < PARALLEL_FROM {
            true => neighbours.iter().map(file).collect::<Result<Vec<_>>>(),
            false => neighbours.par_iter().map(file).collect(),
        }
    };
    let folders = paths.chunk_by(|a, b| a.parent().map(Path::as_os_str) == b.parent().map(Path::as_os_str));
    Ok(folders.map(describe).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn objects(pattern: &str) -> Result<Vec<SourceFile>> {
    let (root, glob) = split(pattern);
    let (bucket, key) = Bucket::open(root)?;
    let single = if key.is_empty() || key.ends_with('/') { None } else { bucket.find(&key)? };
    let all = single.map_or_else(|| bucket.list(&key), |only| Ok(vec![only]))?;
    // An object without bytes has no rows, and often stands for a folder.
    let entries =
        all.into_iter().filter(|object| object.bytes > 0).map(|Object { key: own, bytes, etag, .. }| {
            let stamp = xxh3_128(etag.as_deref().unwrap_or_default().trim_matches('"').as_bytes()) as i128;
            let below = own.strip_prefix(key.trim_matches('/')).unwrap_or(&own).trim_start_matches('/');
            (below.to_owned(), bytes, stamp, Whence::Object { etag })
        });
    matching(root, glob, &[], entries)
}

fn through_spark(pattern: &str, cluster: &Arc<Cluster>) -> Result<Vec<SourceFile>> {
    let ((root, glob), mut files) = (split(pattern), Vec::new());
    for folder in &cluster.list(root)?.folders {
        let entries = folder.files.iter().filter(|(_, bytes, _)| *bytes > 0).map(|(below, bytes, time)| {
            (
                below.clone(),
                *bytes,
                (*time).into(),
                Whence::Spark(Some(Arc::new(Fetched(cluster.clone(), None.into())))),
            )
        });
        let named = |(key, value): &(String, Option<String>)| {
            (key.clone(), value.clone().filter(|value| value != HIVE_NULL_PARTITION))
        };
        files.extend(matching(
            &folder.url,
            glob,
            &Vec::from_iter(folder.partitions.iter().map(named)),
            entries,
        )?);
    }
    Ok(files)
}

/// The files below a URL that a glob names, or that lie in a folder that it names.
fn matching(
    root: &str,
    glob: &str,
    above: &[(String, Option<String>)],
    entries: impl Iterator<Item = (String, u64, i128, Whence)>,
) -> Result<Vec<SourceFile>> {
    let glob = glob::Pattern::new(glob.trim_end_matches('/')).map_err(Error::invalid)?;
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let wanted = entries.filter(|(below, ..)| {
        !below.split('/').any(is_hidden)
            && Path::new(below).ancestors().any(|path| {
                path.as_os_str().is_empty() == glob.as_str().is_empty()
                    && glob.matches_path_with(path, options)
            })
    });
    let mut files = Vec::from_iter(wanted.map(|(below, bytes, stamp, whence)| {
        let url = format!("{}/{below}", root.trim_end_matches('/')).trim_end_matches('/').to_owned();
        let partitions = [above, &partitions(Path::new(&below))].concat();
        let fingerprint = Fingerprint { path: url.clone(), bytes, stamp, hash: None };
        SourceFile { path: url.into(), fingerprint, partitions, whence }
    }));
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

fn below<'a>(folder: &Path, path: &'a Path) -> &'a Path {
    path.strip_prefix(folder)
        .or_else(|_| path.strip_prefix(folder.strip_prefix(".").unwrap_or(folder)))
        .unwrap_or(path)
}

/// Hadoop's rule: markers and work in progress start with `_` or `.`.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with('_') && !name.contains('=')
}

fn gather(is_folder: bool, path: PathBuf, files: &mut Vec<PathBuf>) -> Result<()> {
    if !is_folder {
        files.push(path);
        return Ok(());
    }
    let named =
        |entry: std::io::Result<fs::DirEntry>| entry.and_then(|own| Ok((own.file_name(), own.file_type()?)));
    let mut entries: Vec<_> = fs::read_dir(&path).and_then(|all| all.map(named).collect()).at(&path)?;
    entries.retain(|(name, _)| !is_hidden(&name.to_string_lossy()));
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    entries.into_iter().try_for_each(|(name, kind)| {
        let path = path.join(name);
        gather(!kind.is_file() && path.is_dir(), path, files)
    })
}

/// The values of the `key=value` folders in a file's path.
fn partitions(path: &Path) -> Vec<(String, Option<String>)> {
    let decoded =
        |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into);
    let partition = |folder: &std::ffi::OsStr| {
        let folder = folder.to_string_lossy();
        let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
        Some((decoded(key), (value != HIVE_NULL_PARTITION).then(|| decoded(value))))
    };
    path.parent().into_iter().flatten().filter_map(partition).collect()
}
