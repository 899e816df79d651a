//! An object, read as a file is.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Object;
use super::bucket::Pending;
use crate::error::Result;

/// A reader that goes on asks for twice as much each time, and asks ahead.
const FIRST_BYTES: u64 = 512 << 10;
const MOST_BYTES: u64 = 8 << 20;

pub struct Download {
    object: Object,
    /// Ranges that were fetched in advance, each with its start.
    fetched: Arc<[(u64, Bytes)]>,
    at: u64,
    /// The bytes from `at` on that are here, and those that follow them.
    held: Bytes,
    ahead: Option<Pending<Vec<Bytes>>>,
    stride: u64,
}

impl Download {
    pub fn new(object: Object) -> Self {
        Self { object, fetched: Arc::new([]), at: 0, held: Bytes::new(), ahead: None, stride: FIRST_BYTES }
    }

    pub fn len(&self) -> u64 {
        self.object.bytes
    }

    /// Fetches, side by side, the ranges that are about to be read.
    pub fn expect(&mut self, mut ranges: Vec<Range<u64>>) -> Result<()> {
        ranges.retain(|range| !range.is_empty() && range.end <= self.len());
        let starts = Vec::from_iter(ranges.iter().map(|range| range.start));
        self.fetched = starts.into_iter().zip(self.object.request(ranges).wait()?).collect();
        Ok(())
    }

    /// Another reader of the same object, which starts here.
    pub fn from(&self, at: u64) -> Self {
        let holds = |(start, bytes): &&(u64, Bytes)| (*start..start + bytes.len() as u64).contains(&at);
        let held = self.fetched.iter().find(holds).map(|(start, bytes)| bytes.slice((at - start) as usize..));
        Self {
            fetched: self.fetched.clone(),
            at,
            held: held.unwrap_or_default(),
            ..Self::new(self.object.clone())
        }
    }

    fn request(&self, start: u64) -> Pending<Vec<Bytes>> {
        self.object.request(Vec::from([start..self.len().min(start + self.stride); 1]))
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && self.at < self.len() {
            let next = self.ahead.take().unwrap_or_else(|| self.request(self.at));
            self.held = next.wait().map_err(io::Error::other)?.remove(0);
            let (end, goes_on) = (self.at + self.held.len() as u64, self.stride > FIRST_BYTES);
            self.stride = MOST_BYTES.min(2 * self.stride);
            self.ahead = (goes_on && end < self.len()).then(|| self.request(end));
        }
        let taken = self.held.split_to(buffer.len().min(self.held.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        self.at += taken.len() as u64;
        Ok(taken.len())
    }
}

impl Seek for Download {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(offset) => self.len().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.at.checked_add_signed(offset),
        };
        let at = at.ok_or(io::ErrorKind::InvalidInput)?;
        if at != self.at {
            *self = self.from(at);
        }
        Ok(at)
    }
}
