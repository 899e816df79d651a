//! One source file, wherever it is.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Place, Result};
use crate::model::Format;
use crate::remote::{Bucket, Cluster, Download, Object};
use crate::store::Fingerprint;

const COMPRESSION_SUFFIXES: [&str; 5] = ["gz", "gzip", "zst", "zstd", "zip"];

#[derive(Clone, Serialize, Deserialize)]
pub struct SourceFile {
    /// Its path or its URL.
    pub path: PathBuf,
    pub fingerprint: Fingerprint,
    /// From the `key=value` folders above it; `None` is NULL.
    pub partitions: Vec<(String, Option<String>)>,
    pub whence: Whence,
}

/// Where a file's bytes are.
#[derive(Clone, Serialize, Deserialize)]
pub enum Whence {
    Disk,
    Object {
        etag: Option<String>,
    },
    /// In this file, which Spark has brought to a task.
    Copy(PathBuf),
    /// Where only Spark can read. Outside a build on Spark there is no way to them.
    #[serde(skip)]
    Spark(Option<Arc<Fetched>>),
}

/// The way to a file through Spark, and its copy on this machine once it has one.
pub struct Fetched(pub Arc<Cluster>, pub Mutex<Option<PathBuf>>);

/// A file's bytes.
pub enum Input {
    Disk(File),
    Object(Download),
}

pub fn uncompressed_name(path: &str) -> &str {
    let compressed = |(_, suffix): &(&str, &str)| COMPRESSION_SUFFIXES.contains(&&*suffix.to_lowercase());
    path.rsplit_once('.').filter(compressed).map_or(path, |(stem, _)| stem)
}

/// A file's size and its stamp.
pub fn look(path: &Path) -> Result<(u64, i128)> {
    let metadata = fs::metadata(path).at(path)?;
    let modified = match metadata.modified()?.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    Ok((metadata.len(), modified))
}

impl SourceFile {
    pub fn open(&self) -> Result<Input> {
        let Whence::Object { etag } = &self.whence else {
            return Ok(Input::Disk(File::open(self.on_disk()?)?));
        };
        let (bucket, key) = Bucket::open(&self.path.to_string_lossy())?;
        Ok(Input::Object(Download::new(Object {
            bucket,
            key,
            bytes: self.fingerprint.bytes,
            etag: etag.clone(),
        })))
    }

    /// Where this machine has it, or a copy of it. It is no object.
    pub fn on_disk(&self) -> Result<PathBuf> {
        match &self.whence {
            Whence::Copy(path) => Ok(path.clone()),
            Whence::Spark(None) => Err(Error::invalid(
                "only Spark can read this file; send such a query to the cluster with --fallback",
            )),
            Whence::Spark(Some(fetched)) => {
                let (cluster, mut copy) = (&fetched.0, fetched.1.lock());
                let path = copy.clone().map_or_else(|| cluster.fetch(&self.fingerprint.path), Ok)?;
                Ok(copy.insert(path).clone())
            }
            _ => Ok(self.path.clone()),
        }
    }

    /// Removes any copy that reading it has made.
    pub fn release(&self) {
        if let Whence::Spark(Some(fetched)) = &self.whence {
            fetched.1.lock().take().map(fs::remove_file);
        }
    }

    /// Fails if it is no longer as it was when it was listed. Each read of an object has checked that.
    pub fn check_unchanged(&self) -> Result<()> {
        let Fingerprint { bytes, stamp, .. } = self.fingerprint;
        let same = match &self.whence {
            Whence::Disk => look(&self.path)? == (bytes, stamp),
            Whence::Copy(path) => look(path)?.0 == bytes,
            Whence::Object { .. } | Whence::Spark(_) => true,
        };
        let changed = || Error::data("it changed while it was read; try again when it is complete");
        same.then_some(()).ok_or_else(changed).at(&self.path)
    }

    /// Its format, by its name, or by its last bytes where Hive has left it without a suffix.
    pub fn format(&self) -> Result<Format> {
        if let Some(format) = named_format(&self.path) {
            return format;
        }
        let (mut end, mut file) = ([0; 4], self.open()?);
        if self.fingerprint.bytes >= 4 {
            file.seek(SeekFrom::End(-4)).and_then(|_| file.read_exact(&mut end))?;
        }
        Ok(match end {
            [b'P', b'A', b'R', b'1'] => Format::Parquet,
            [b'O', b'R', b'C', length] if !b"\r\n".contains(&length) => Format::Orc,
            _ => Format::Csv,
        })
    }
}

/// The format that a file's suffix stands for, if it stands for any.
pub fn named_format(path: &Path) -> Option<Result<Format>> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    Some(Ok(
        match name.split_once('.')?.1.rsplit('.').find(|suffix| !COMPRESSION_SUFFIXES.contains(suffix))? {
            "csv" | "tsv" | "txt" | "dat" | "tbl" => Format::Csv,
            "json" | "jsonl" | "ndjson" => Format::Json,
            "parquet" | "parq" | "pq" => Format::Parquet,
            "orc" => Format::Orc,
            "xlsx" | "xls" | "ods" => return Some(Err(Error::data("this is a spreadsheet; save it as CSV"))),
            _ => return None,
        },
    ))
}

impl Input {
    pub fn len(&self) -> u64 {
        match self {
            Self::Disk(file) => file.metadata().map_or(0, |metadata| metadata.len()),
            Self::Object(download) => download.len(),
        }
    }

    /// Says which ranges will be read, so that an object's come in few requests.
    pub fn expect(mut self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Self> {
        if let Self::Object(download) = &mut self {
            download.expect(ranges.into_iter().collect())?;
        }
        Ok(self)
    }

    /// Expects a footer to be read.
    pub fn expect_end(self) -> Result<Self> {
        let end = self.len();
        self.expect([end.saturating_sub(128 << 10)..end; 1])
    }

    /// A reader from this position on. It moves any other reader of a file on disk.
    pub fn from(&self, start: u64) -> io::Result<BufReader<Self>> {
        let mut input = match self {
            Self::Disk(file) => Self::Disk(file.try_clone()?),
            Self::Object(download) => Self::Object(download.from(start)),
        };
        input.seek(SeekFrom::Start(start)).map(|_| BufReader::new(input))
    }

    pub fn bytes(&self, start: u64, len: u64) -> io::Result<bytes::Bytes> {
        if start.saturating_add(len) > self.len() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file is cut short"));
        }
        let mut bytes = vec![0; len as usize];
        match self {
            Self::Disk(file) => std::os::unix::fs::FileExt::read_exact_at(file, &mut bytes, start)?,
            Self::Object(download) => download.from(start).read_exact(&mut bytes)?,
        }
        Ok(bytes.into())
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Disk(file) => file.read(buffer),
            Self::Object(download) => download.read(buffer),
        }
    }
}

impl Seek for Input {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Self::Disk(file) => file.seek(to),
            Self::Object(download) => download.seek(to),
        }
    }
}
