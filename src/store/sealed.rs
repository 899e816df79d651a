//! Files that hold one record, with a format version and a checksum: catalogs and blobs.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::codec::record;
use crate::error::{Error, Place, Result};

const MAGIC: &[u8; 6] = b"CUBEKV";
const FORMAT_VERSION: u16 = 1;

pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let mut bytes = [&MAGIC[..], &FORMAT_VERSION.to_be_bytes()].concat();
    record::write(content, &mut bytes);
    bytes.extend(xxh3_64(&bytes).to_be_bytes());
    write_synced(path, &bytes)
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.at(path)?,
    };
    let damaged = || Error::damaged(path.display());
    let checked = bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body) == u64::from_be_bytes(**sum));
    let (format, body) =
        checked.and_then(|(body, _)| body.strip_prefix(MAGIC)?.split_first_chunk()).ok_or_else(damaged)?;
    match u16::from_be_bytes(*format) {
        FORMAT_VERSION => record::read_trusted(body).map(Some).ok_or_else(damaged),
        other => Err(Error::invalid(format!(
            "the cube has format {other}, and this cubekv reads format {FORMAT_VERSION}; use a newer cubekv"
        )))
        .at(path),
    }
}

pub fn write_synced(path: &Path, bytes: &[u8]) -> Result<()> {
    File::create(path).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all())).at(path)
}

/// Makes a file's content, or a folder's names, durable.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}
