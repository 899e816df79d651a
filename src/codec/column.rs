//! One column of a page: its minimum, and each value's distance from it, bit-packed.
//!
//! Distances wider than 32 bits are cut into planes of 32. A column with NULL codes or empty
//! states keeps distance zero for them, so that they do not stretch its range.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::packing::{self, Plane};
use super::runs::Runs;
use crate::measure::EMPTY;
use crate::speed::{prefetch, vectorised};

/// Below one row in this many, reading rows one by one beats unpacking their blocks.
const SPARSE: usize = 12;

// Pages store these by position: add new variants at the end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Header {
    Constant(i128),
    Packed {
        base: i128,
        span: u128,
    },
    /// Distance zero is `EMPTY`, which as a limb is zero.
    Holed {
        base: i128,
        span: u128,
    },
    Empty,
    Bytes(u32),
    /// Not a column: it says how the one plane of the column before it is stored.
    Runs(Runs),
}

impl Header {
    fn of(min: i128, max: i128, holed: bool) -> Self {
        match holed {
            true if min > max => Self::Empty,
            true => Self::Holed { base: min - 1, span: max.abs_diff(min - 1) },
            false if min >= max => Self::Constant(min),
            false => Self::Packed { base: min, span: max.abs_diff(min) },
        }
    }

    /// The base, the span, and whether distance zero is a hole.
    fn parts(self) -> (i128, u128, bool) {
        match self {
            Self::Constant(value) => (value, 0, false),
            Self::Packed { base, span } => (base, span, false),
            Self::Holed { base, span } => (base, span, true),
            Self::Empty => (0, 0, true),
            Self::Bytes(_) | Self::Runs(_) => (0, 0, false),
        }
    }
}

fn bits_of(span: u128) -> u8 {
    (u128::BITS - span.leading_zeros()) as u8
}

fn bounds<T: Copy + Ord>(values: &[T]) -> (T, T) {
    vectorised(
        #[inline(always)]
        || values.iter().fold((values[0], values[0]), |(min, max), &value| (value.min(min), value.max(max))),
    )
}

/// Collects the columns of one page.
#[derive(Default)]
pub struct ColumnWriter {
    pub headers: Vec<Header>,
    pub body: Vec<u8>,
    plane: Vec<u32>,
}

impl ColumnWriter {
    /// Writes the low 32 bits, or all if fewer, of each distance.
    #[inline(always)]
    fn plane(&mut self, bits: u8, distances: impl ExactSizeIterator<Item = u32>) {
        if bits > 0 {
            self.plane.resize(distances.len(), 0);
            vectorised(
                #[inline(always)]
                || self.plane.iter_mut().zip(distances).for_each(|(slot, distance)| *slot = distance),
            );
            let only_plane = self.headers.last().is_some_and(|header| bits_of(header.parts().1) <= 32);
            match only_plane.then(|| Runs::pack(&self.plane, bits, &mut self.body)).flatten() {
                Some(runs) => self.headers.push(Header::Runs(runs)),
                None => packing::pack(&self.plane, bits.min(32), &mut self.body),
            }
        }
    }

    pub fn limbs(&mut self, limbs: &[u32]) {
        let (min, max) = bounds(limbs);
        let below_least = match min {
            0 if max > u8::MAX.into() => {
                limbs.iter().fold(u32::MAX, |least, limb| least.min(limb.wrapping_sub(1)))
            }
            _ => 0,
        };
        let header = match below_least {
            0 => Header::of(min.into(), max.into(), false),
            _ => Header::of(i128::from(below_least) + 1, max.into(), true),
        };
        let (base, span, _) = header.parts();
        self.headers.push(header);
        self.plane(bits_of(span), limbs.iter().map(|limb| limb.saturating_sub(base as u32)));
    }

    pub fn narrow(&mut self, values: &[i64]) {
        let (min, max) = bounds(values);
        let bits = bits_of(max.abs_diff(min).into());
        self.headers.push(Header::of(min.into(), max.into(), false));
        self.plane(bits, values.iter().map(|value| value.wrapping_sub(min) as u32));
        self.plane(
            bits.saturating_sub(32),
            values.iter().map(|value| (value.wrapping_sub(min) >> 32) as u32),
        );
    }

    pub fn wide(&mut self, values: impl ExactSizeIterator<Item = i128> + Clone) {
        let (mut min, mut max, mut holed) = (i128::MAX, i128::MIN, false);
        for value in values.clone() {
            if value == EMPTY {
                holed = true;
            } else {
                (min, max) = (value.min(min), value.max(max));
            }
        }
        let header = Header::of(min, max, holed);
        let (base, span, _) = header.parts();
        self.headers.push(header);
        for shift in (0..bits_of(span)).step_by(32) {
            let distance =
                |value: i128| if value == EMPTY { 0 } else { (value.abs_diff(base) >> shift) as u32 };
            self.plane(bits_of(span) - shift, values.clone().map(distance));
        }
    }

    /// Two columns: twice where each text ends, plus one if it is absent; then the texts.
    pub fn texts<'a>(&mut self, texts: impl Iterator<Item = Option<&'a str>> + Clone) {
        let ends = texts.clone().scan(0, |end, text| {
            *end += text.map_or(0, str::len) as i128;
            Some(*end * 2 + i128::from(text.is_none()))
        });
        self.wide(Vec::from_iter(ends).iter().copied());
        let start = self.body.len();
        texts.flatten().for_each(|text| self.body.extend(text.as_bytes()));
        self.headers.push(Header::Bytes((self.body.len() - start) as u32));
    }
}

/// Some of a page's rows, in order.
#[derive(Clone, Debug)]
pub enum Rows<'a> {
    Run(Range<usize>),
    Listed(&'a [u32]),
}

impl Rows<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        (0..self.len()).map(|at| match self {
            Self::Run(run) => run.start + at,
            Self::Listed(rows) => rows[at] as usize,
        })
    }
}

/// Where a column lies in its page's body.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    base: i128,
    start: u32,
    /// Saturates when the column has more than one plane.
    span: u32,
    bits: u8,
    holed: bool,
}

impl Slot {
    /// Moves a column from the start of `stored` to the end of `body`.
    pub fn load(
        header: Header,
        runs: Option<Runs>,
        count: usize,
        stored: &mut &[u8],
        body: &mut Vec<u8>,
    ) -> Option<Self> {
        let (base, span, holed) = header.parts();
        base.checked_add_unsigned(span)?;
        let (bits, start) = (bits_of(span), u32::try_from(body.len()).ok()?);
        let (span, len) = match header {
            Header::Bytes(len) => (len, len as usize),
            _ => (span.try_into().unwrap_or(u32::MAX), packing::packed_len(count, bits)),
        };
        match runs {
            Some(runs) => runs.expand(stored, bits, count, body)?,
            None => body.extend_from_slice(stored.split_off(..len)?),
        }
        Some(Self { base, start, span, bits, holed })
    }
}

/// A column of a page, ready to read.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub(super) slot: &'a Slot,
    pub(super) body: &'a [u8],
    pub(super) count: usize,
}

impl<'a> Column<'a> {
    #[inline(always)]
    pub(super) fn plane(self, shift: u8) -> Plane<'a> {
        let start = self.slot.start as usize + self.count * usize::from(shift / 8);
        Plane { bytes: &self.body[start..], count: self.count, bits: (self.slot.bits - shift).min(32) }
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> i128 {
        let mut distance = u128::from(self.plane(0).get(row));
        for shift in (32..self.slot.bits).step_by(32) {
            distance |= u128::from(self.plane(shift).get(row)) << shift;
        }
        if self.slot.holed && distance == 0 { EMPTY } else { self.slot.base.wrapping_add_unsigned(distance) }
    }

    #[inline(always)]
    pub fn limb(self, row: usize) -> u32 {
        let distance = self.plane(0).get(row);
        if self.slot.holed && distance == 0 { 0 } else { (self.slot.base as u32).wrapping_add(distance) }
    }

    /// Starts to fetch the memory at about this row.
    #[inline(always)]
    pub(super) fn prefetch(self, row: usize) {
        prefetch(
            self.body
                .as_ptr()
                .wrapping_add(self.slot.start as usize + row * usize::from(self.slot.bits.min(32)) / 8),
        );
    }

    /// The column's distances, and the one that stands for `limb`, if any can.
    #[inline(always)]
    pub(super) fn sought(self, limb: u32) -> Option<(Plane<'a>, u32)> {
        let distance =
            if self.slot.holed && limb == 0 { 0 } else { limb.checked_sub(self.slot.base as u32)? };
        let possible = distance <= self.slot.span && !(self.slot.holed && distance == 0 && limb != 0);
        possible.then(|| (self.plane(0), distance))
    }

    /// The least and the greatest limb.
    #[inline]
    pub fn limb_bounds(self) -> (u32, u32) {
        let base = self.slot.base as u32;
        (if self.slot.holed { 0 } else { base }, base.wrapping_add(self.slot.span))
    }

    /// The base and the span, if every value is the base plus a 32-bit distance.
    #[inline]
    pub(super) fn frame(self) -> Option<(i128, u32)> {
        (self.slot.bits <= 32 && !self.slot.holed).then_some((self.slot.base, self.slot.span))
    }

    /// The low 32 bits of the distances of `rows`.
    pub(super) fn distances<'b>(self, rows: &Rows<'_>, buffer: &'b mut Vec<u32>) -> &'b mut [u32] {
        let plane = self.plane(0);
        let listed = match rows {
            Rows::Run(run) => return plane.unpack(run.clone(), buffer),
            Rows::Listed(listed) => *listed,
        };
        let run =
            listed.first().map_or(0, |&row| row as usize)..listed.last().map_or(0, |&row| row as usize + 1);
        if listed.len() * SPARSE < run.len() {
            buffer.clear();
            buffer.extend(listed.iter().map(|&row| plane.get(row as usize)));
            return buffer;
        }
        let unpacked = plane.unpack(run.clone(), buffer);
        for (at, &row) in listed.iter().enumerate() {
            unpacked[at] = unpacked[row as usize - run.start];
        }
        &mut unpacked[..listed.len()]
    }

    pub fn limbs<'b>(self, rows: &Rows<'_>, buffer: &'b mut Vec<u32>) -> &'b [u32] {
        let (limbs, base) = (self.distances(rows, buffer), self.slot.base as u32);
        if self.slot.holed {
            limbs.iter_mut().for_each(|limb| *limb = if *limb == 0 { 0 } else { limb.wrapping_add(base) });
        } else if base != 0 {
            limbs.iter_mut().for_each(|limb| *limb = limb.wrapping_add(base));
        }
        limbs
    }

    pub(super) fn numbers(self, rows: &Rows<'_>) -> impl Iterator<Item = i128> {
        rows.iter().map(move |row| self.get(row))
    }

    /// The text of a row, where this column holds the ends and `bytes` the texts.
    pub(super) fn text(self, bytes: Self, row: usize) -> Option<&'a str> {
        let (start, end) = (row.checked_sub(1).map_or(0, |before| self.get(before)), self.get(row));
        let texts = bytes.body[bytes.slot.start as usize..].get(..bytes.slot.span as usize)?;
        let text = texts.get(start as usize / 2..end as usize / 2).filter(|_| end % 2 == 0)?;
        std::str::from_utf8(text).ok()
    }
}
