//! A file as a stream of UTF-8: decompressed by its suffix, and decoded.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::CrcReader;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder};
use zip::{CompressionMethod, ZipArchive};

use crate::error::{Error, Place, Result};
use crate::source::file::{Input, SourceFile};

pub type Stream = Box<dyn Read + Send>;

pub fn decompressed(source: &SourceFile) -> Result<Stream> {
    let file = BufReader::new(source.open()?);
    Ok(match source.path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("gz" | "gzip") => Box::new(MultiGzDecoder::new(file)),
        Some("zst" | "zstd") => Box::new(zstd::Decoder::with_buffer(file)?),
        Some("zip") => only_entry(file)?,
        _ => Box::new(file),
    })
}

/// A byte order mark overrides `encoding`. With neither, the bytes pass as they are.
fn decoded<R: Read>(bytes: R, encoding: Option<&'static Encoding>) -> impl Read {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes)
}

pub fn open(source: &SourceFile, encoding: Option<&'static Encoding>) -> Result<Stream> {
    Ok(Box::new(decoded(decompressed(source)?, encoding)))
}

pub fn read_to_string(path: &Path) -> Result<String> {
    io::read_to_string(decoded(File::open(path).at(path)?, None)).at(path)
}

/// The archive's own reader borrows it, and so cannot be handed from thread to thread.
fn only_entry(file: BufReader<Input>) -> Result<Stream> {
    let mut archive = ZipArchive::new(file).map_err(Error::data)?;
    let mut entries = Vec::new();
    for at in 0..archive.len() {
        let entry = archive.by_index(at).map_err(Error::data)?;
        if entry.is_file()
            && !entry.name_raw().starts_with(b"__MACOSX/")
            && !entry.name_raw().ends_with(b".DS_Store")
        {
            entries.push((entry.data_start(), entry.compressed_size(), entry.compression(), entry.crc32()));
        }
    }
    let [(Some(start), size, method, expected)] = entries[..] else {
        return Err(Error::data(format!(
            "the archive holds {} files, not one; unpack it and name the folder",
            entries.len()
        )));
    };
    let mut file = archive.into_inner();
    file.seek(SeekFrom::Start(start))?;
    let stored = file.take(size);
    let bytes: Stream = if method == CompressionMethod::Stored {
        Box::new(stored)
    } else {
        Box::new(DeflateDecoder::new(stored))
    };
    Ok(Box::new(Checked { bytes: CrcReader::new(bytes), expected }))
}

struct Checked {
    bytes: CrcReader<Stream>,
    expected: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.bytes.read(buffer)? {
            0 if !buffer.is_empty() && self.bytes.crc().sum() != self.expected => {
                Err(io::Error::new(io::ErrorKind::InvalidData, "the archive's checksum does not match"))
            }
            read => Ok(read),
        }
    }
}
