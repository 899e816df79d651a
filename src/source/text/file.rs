//! One text file, as blocks of whole records.

use std::io::{BufRead, BufReader, Read};

use memchr::{memchr_iter, memrchr};

use super::fields::Fields;
use super::header::{self, Header};
use super::stream::{self, Stream};
use super::{TextOptions, json};
use crate::error::{Error, Place, Result};
use crate::model::Format;
use crate::source::SourceFile;
use crate::source::parallel::Parts;

const SAMPLE_BYTES: u64 = 1 << 18;
const BLOCK_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 1 << 26;

/// `None` is JSON Lines.
pub struct TextFile(Option<Header>);

pub struct Block {
    bytes: Vec<u8>,
    line: u64,
    /// Whether the file ends with it.
    last: bool,
}

impl TextFile {
    pub fn open(source: &SourceFile, format: Format, options: &TextOptions) -> Result<Self> {
        if format == Format::Json {
            return Ok(Self(None));
        }
        if format == Format::Hive && options.columns.is_empty() {
            return Err(Error::invalid(
                "Hive text has no header; list its columns, as in columns = [\"id bigint\", \"name string\"]",
            ));
        }
        let mut sample = Vec::new();
        stream::open(source, options.encoding)?.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        if sample.contains(&0) && format == Format::Csv {
            return Err(Error::data(
                "it has zero bytes, so it is not UTF-8 text; set `encoding`, as in \"utf-16\", or `format`",
            ));
        }
        Ok(Self(Some(header::find(&String::from_utf8_lossy(&sample), format == Format::Hive, options))))
    }

    pub fn header(&self) -> Option<&[String]> {
        self.0.as_ref()?.names.as_deref()
    }

    /// Spreadsheets write semicolons where the comma is the decimal mark.
    pub fn has_semicolons(&self) -> bool {
        self.0.as_ref().is_some_and(|header| header.dialect.delimiter == b';')
    }

    fn terminator(&self) -> u8 {
        self.0.as_ref().map_or(b'\n', |header| header.dialect.terminator)
    }

    pub fn blocks<'a>(
        &'a self,
        source: &'a SourceFile,
        options: &'a TextOptions,
    ) -> Result<Parts<'a, Block>> {
        let path = &source.path;
        let mut stream = BufReader::new(stream::open(source, options.encoding).at(path)?);
        let (lines, mut above) = (self.0.as_ref().map_or(0, |header| header.lines), Vec::new());
        for _ in 0..lines {
            stream.read_until(self.terminator(), &mut above).at(path)?;
        }
        self.decoded(Block { bytes: above, line: 1, last: false }, options).at(path)?;
        let mut rest = Block { bytes: Vec::new(), line: lines + 1, last: false };
        Ok(Box::new(std::iter::from_fn(move || self.next_block(&mut stream, &mut rest).at(path).transpose())))
    }

    /// `rest` holds what has been read past the last whole record.
    fn next_block(&self, stream: &mut BufReader<Stream>, rest: &mut Block) -> Result<Option<Block>> {
        let end = loop {
            let wanted = BLOCK_BYTES.max(rest.bytes.len());
            rest.bytes.reserve(wanted);
            stream.take(wanted as u64).read_to_end(&mut rest.bytes)?;
            rest.last = stream.fill_buf()?.is_empty();
            if rest.last {
                break rest.bytes.len();
            }
            let end = match &self.0 {
                Some(header) => header.dialect.last_record_end(&rest.bytes),
                None => memrchr(b'\n', &rest.bytes).map(|at| at + 1),
            };
            match end {
                Some(end) => break end,
                None if rest.bytes.len() < MAX_RECORD_BYTES => {}
                None => {
                    return Err(Error::data(format!(
                        "line {}: a record is longer than 64 MiB; is a quote left open?",
                        rest.line
                    )));
                }
            }
        };
        let lines = memchr_iter(self.terminator(), &rest.bytes[..end]).count() as u64;
        let after = Block { bytes: rest.bytes.split_off(end), line: rest.line + lines, last: false };
        Ok(Some(std::mem::replace(rest, after)).filter(|block| !block.bytes.is_empty()))
    }

    fn decoded(&self, Block { bytes, line, .. }: Block, options: &TextOptions) -> Result<String> {
        let (bytes, at) = match String::from_utf8(bytes) {
            // The decoder marks what it cannot decode.
            Ok(text) => match options.encoding.and_then(|_| text.find(char::REPLACEMENT_CHARACTER)) {
                Some(at) => (text.into_bytes(), at),
                None => return Ok(text),
            },
            Err(error) => {
                let at = error.utf8_error().valid_up_to();
                (error.into_bytes(), at)
            }
        };
        let line = line + memchr_iter(self.terminator(), &bytes[..at]).count() as u64;
        let near = String::from_utf8_lossy(&bytes[at.saturating_sub(12)..bytes.len().min(at + 12)])
            .replace(['\r', '\n'], " ");
        let assumed = options.encoding.unwrap_or(encoding_rs::UTF_8).name();
        Err(Error::data(format!(
            "line {line}: `{near}` is not {assumed}; set the table's `encoding`, as in encoding = \"windows-1252\""
        )))
    }

    pub fn split(&self, block: Block, options: &TextOptions) -> Result<Fields> {
        let (line, last, text) = (block.line, block.last, self.decoded(block, options)?);
        match &self.0 {
            None => json::split(text, line),
            Some(Header { names: None, .. }) if text.chars().all(|c| !c.is_alphanumeric()) => {
                Ok(Fields::default())
            }
            Some(Header { dialect, names, lines }) => {
                let mut fields =
                    dialect.split(text, line, names.as_deref().unwrap_or_default(), *lines > 0)?;
                if last && *lines > 0 {
                    fields.settle_total_row(options)?;
                }
                Ok(fields)
            }
        }
    }
}
