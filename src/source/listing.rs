//! A path, a folder or a glob to its files, with their partition values and fingerprints.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use percent_encoding::percent_decode_str;

use crate::error::{Error, Place, Result};
use crate::model::Format;
use crate::store::Fingerprint;

const HIVE_NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const COMPRESSION_SUFFIXES: [&str; 5] = ["gz", "gzip", "zst", "zstd", "zip"];

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub fingerprint: Fingerprint,
    /// From the `key=value` folders above it; `None` is NULL.
    pub partitions: Vec<(String, Option<String>)>,
}

/// The files that `pattern` names, in order. It is relative to `folder`.
pub fn list(folder: &Path, pattern: &str) -> Result<Vec<SourceFile>> {
    let named = folder.join(pattern);
    let (root, mut paths) = (root(folder, pattern), Vec::new());
    if named.exists() {
        gather(named.clone(), &mut paths)?;
    } else {
        let glob = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
        let matches = glob::glob(&glob.to_string_lossy())
            .map_err(|error| Error::invalid(format!("`{pattern}`: {error}")))?;
        for path in matches {
            let path = path.map_err(|error| Error::data(error.to_string()))?;
            if !below(&root, &path).iter().any(|part| is_hidden(&part.to_string_lossy())) {
                gather(path, &mut paths)?;
            }
        }
    }
    paths.sort();
    paths.dedup();
    let describe = |path: PathBuf| {
        let folders = below(folder, &path).parent().into_iter().flatten();
        let depth = below(&root, &path).components().count().saturating_sub(1);
        // A relative path's own folders count too; an absolute path's may be anything.
        let skipped =
            if Path::new(pattern).is_absolute() { folders.clone().count().saturating_sub(depth) } else { 0 };
        let partitions =
            folders.skip(skipped).filter_map(|part| partition(&part.to_string_lossy())).collect();
        Ok(SourceFile {
            fingerprint: fingerprint(
                if Path::new(pattern).is_absolute() { &path } else { below(folder, &path) },
                &path,
            )?,
            partitions,
            path,
        })
    };
    paths.into_iter().map(describe).collect()
}

/// The part of a pattern before its first wildcard.
pub fn root(folder: &Path, pattern: &str) -> PathBuf {
    let is_fixed =
        |part: &std::path::Component<'_>| !part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
    folder.join(Path::new(pattern).components().take_while(is_fixed).collect::<PathBuf>())
}

pub fn uncompressed_name(path: &str) -> &str {
    let compressed = |(_, suffix): &(&str, &str)| COMPRESSION_SUFFIXES.contains(&&*suffix.to_lowercase());
    path.rsplit_once('.').filter(compressed).map_or(path, |(stem, _)| stem)
}

fn below<'a>(folder: &Path, path: &'a Path) -> &'a Path {
    path.strip_prefix(folder)
        .or_else(|_| path.strip_prefix(folder.strip_prefix(".").unwrap_or(folder)))
        .unwrap_or(path)
}

/// `name` is the path as the definition leads to it, from any working directory.
fn fingerprint(name: &Path, path: &Path) -> Result<Fingerprint> {
    let metadata = fs::metadata(path).at(path)?;
    let modified = match metadata.modified()?.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    Ok(Fingerprint {
        path: name
            .components()
            .filter(|part| *part != std::path::Component::CurDir)
            .collect::<PathBuf>()
            .to_string_lossy()
            .into_owned(),
        bytes: metadata.len(),
        modified,
        hash: None,
    })
}

/// Hadoop's rule: markers and work in progress start with `_` or `.`.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with('_') && !name.contains('=')
}

fn gather(path: PathBuf, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    for entry in fs::read_dir(&path).at(&path)? {
        let entry = entry.at(&path)?;
        if !is_hidden(&entry.file_name().to_string_lossy()) {
            gather(entry.path(), files)?;
        }
    }
    Ok(())
}

fn partition(folder: &str) -> Option<(String, Option<String>)> {
    let decoded = |text| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into);
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((decoded(key), (value != HIVE_NULL_PARTITION).then(|| decoded(value))))
}

impl SourceFile {
    /// Fails if it is no longer as it was when it was listed.
    pub fn check_unchanged(&self) -> Result<()> {
        let (then, now) = (&self.fingerprint, fingerprint(&self.path, &self.path)?);
        if (then.bytes, then.modified) == (now.bytes, now.modified) {
            return Ok(());
        }
        Err(Error::data("it changed while it was read; try again when it is complete")).at(&self.path)
    }
    /// Its format, by its name, or by its last bytes where Hive has left it without a suffix.
    pub fn format(&self) -> Result<Format> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok(
            match name
                .rsplit('.')
                .find(|suffix| !COMPRESSION_SUFFIXES.contains(suffix))
                .filter(|_| name.contains('.'))
            {
                Some("csv" | "tsv" | "txt" | "dat" | "tbl") => Format::Csv,
                Some("json" | "jsonl" | "ndjson") => Format::Json,
                Some("parquet" | "parq" | "pq") => Format::Parquet,
                Some("orc") => Format::Orc,
                Some("xlsx" | "xls" | "ods") => {
                    return Err(Error::data("this is a spreadsheet; save it as CSV")).at(&self.path);
                }
                _ => {
                    let mut end = [0; 4];
                    let mut file = fs::File::open(&self.path).at(&self.path)?;
                    match file.seek(SeekFrom::End(-4)).and_then(|_| file.read_exact(&mut end)).map(|()| end) {
                        Ok([b'P', b'A', b'R', b'1']) => Format::Parquet,
                        Ok([b'O', b'R', b'C', length]) if !b"\r\n".contains(&length) => Format::Orc,
                        _ => Format::Csv,
                    }
                }
            },
        )
    }
}
