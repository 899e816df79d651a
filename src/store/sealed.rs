//! Files that hold one record, with a format version and a checksum: catalogs and blobs.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::codec::record;
use crate::error::{Error, Place, Result};

const MAGIC: &[u8; 6] = b"CUBEKV";
const FORMAT_VERSION: u16 = 1;

pub fn seal(content: &impl Serialize) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &FORMAT_VERSION.to_be_bytes()].concat();
    record::write(content, &mut bytes);
    bytes.extend(xxh3_64(&bytes).to_be_bytes());
    bytes
}

/// `name` is for messages.
pub fn unseal<T: DeserializeOwned>(bytes: &[u8], name: &Path) -> Result<T> {
    let damaged = || Error::damaged(name.display());
    let checked = bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body) == u64::from_be_bytes(**sum));
    let (format, body) =
        checked.and_then(|(body, _)| body.strip_prefix(MAGIC)?.split_first_chunk()).ok_or_else(damaged)?;
    match u16::from_be_bytes(*format) {
        FORMAT_VERSION => record::read_trusted(body).ok_or_else(damaged),
        other => Err(Error::invalid(format!(
            "the cube has format {other}, and this cubekv reads format {FORMAT_VERSION}; use a newer cubekv"
        )))
        .at(name),
    }
}

pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    write_synced(path, &seal(content))
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => unseal(&bytes.at(path)?, path).map(Some),
    }
}

/// The XXH3-64 of a file.
pub fn hash_of(path: &Path) -> Result<u64> {
    let mut hasher = Xxh3Default::new();
    File::open(path).and_then(|file| feed(&mut hasher, file)).at(path).map(|()| hasher.digest())
}

pub fn feed(hasher: &mut Xxh3Default, bytes: impl Read) -> io::Result<()> {
    let mut bytes = BufReader::with_capacity(1 << 18, bytes);
    while let read @ 1.. = bytes.fill_buf()?.len() {
        hasher.update(bytes.buffer());
        bytes.consume(read);
    }
    Ok(())
}

pub fn write_synced(path: &Path, bytes: &[u8]) -> Result<()> {
    File::create(path).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all())).at(path)
}

/// Makes a file's content, or a folder's names, durable.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}
