//! A run of neighbouring cells as one RocksDB value: the rowkeys' limbs, then the states.

use std::cmp::Ordering;
use std::ops::{Deref, Range};

use smallvec::SmallVec;

use super::column::{Column, ColumnWriter, Header, Rows, Slot};
use super::packing::{self, Plane};
use super::{record, sketch};
use crate::error::{Error, Result};
use crate::measure::{Lane, Moments, StateKind, StateValue, Sums, Targets};
use crate::model::{Datum, Values};
use crate::speed::{partition_point, vectorised};

const FENCES: usize = 64;
const INLINE_SLOTS: usize = 16;
/// Constant columns take no bytes, so damage could claim any number of rows. A full histogram has half of these.
const MOST_ROWS: usize = 1 << 20;

/// Where a state lies among a page's state columns.
#[derive(Clone, Copy, Debug)]
pub struct StateColumn {
    pub kind: StateKind,
    first: usize,
}

impl StateColumn {
    pub fn layout(states: impl Iterator<Item = StateKind>) -> Vec<Self> {
        let mut next = 0;
        let place = |kind| {
            let column = Self { kind, first: next };
            next = column.end();
            column
        };
        states.map(place).collect()
    }

    /// The number of state columns up to and including this state's.
    pub fn end(self) -> usize {
        self.first
            + match self.kind {
                StateKind::MinText | StateKind::MaxText => 2,
                StateKind::Moments => 3,
                _ => 1,
            }
    }
}

/// Encodes one page after another, reusing its buffers.
#[derive(Default)]
pub struct PageWriter {
    pub(super) columns: ColumnWriter,
}

impl PageWriter {
    /// Adds a column of rowkey limbs. A page of one cell has none, since its key says it all.
    pub fn limbs(&mut self, limbs: &[u32]) {
        if limbs.len() > 1 {
            self.columns.limbs(limbs);
        }
    }

    /// Adds a state's columns. Sketches go to `chunk` instead, with the row at which each chunk
    /// starts, and the page holds only that row for each cell.
    pub fn states(&mut self, lane: &Lane, rows: Range<usize>, mut chunk: impl FnMut(usize, &[u8])) {
        let bits = |float: f64| i128::from(float.to_bits() as i64);
        let columns = &mut self.columns;
        match lane {
            Lane::Sums(Sums::Zeros(_) | Sums::Narrow { bound: 0, .. }) => columns.narrow(&[0]),
            Lane::Sums(Sums::Narrow { values, .. }) => columns.narrow(&values[rows]),
            Lane::Sums(Sums::Wide(values)) | Lane::Greatest(values) => {
                columns.wide(values[rows].iter().copied())
            }
            Lane::FloatSums(values) => columns.wide(values[rows].iter().map(|&sum| bits(sum))),
            Lane::Texts { values, .. } => columns.texts(values[rows].iter().map(Option::as_deref)),
            Lane::Moments(values) => {
                let moments = values[rows].iter();
                columns.wide(moments.clone().map(|moments| moments.count.into()));
                columns.wide(moments.clone().map(|moments| bits(moments.mean)));
                columns.wide(moments.map(|moments| bits(moments.squares)));
            }
            Lane::Sketches(kind, values) => {
                let (mut firsts, mut first, mut writer) = (Vec::new(), 0, sketch::ChunkWriter::new(*kind));
                for (row, sketch) in values[rows.clone()].iter().enumerate() {
                    firsts.push(first as i64);
                    writer.push(sketch);
                    if writer.is_full() || row + 1 == rows.len() {
                        chunk(std::mem::replace(&mut first, row + 1), &writer.finish());
                    }
                }
                columns.narrow(&firsts);
            }
        }
    }

    /// Adds a dictionary's values as a page's only content.
    pub(super) fn values<'a>(&mut self, values: impl Iterator<Item = Datum<'a>> + Clone) {
        match values.clone().next() {
            Some(Datum::Text(_)) => self.columns.texts(values.map(Datum::text)),
            _ => self.columns.wide(Vec::from_iter(values.filter_map(Datum::number)).iter().copied()),
        }
    }

    /// The bytes of the columns so far, with their headers.
    pub fn bytes(&self) -> usize {
        let mut headers = Vec::new();
        self.columns.headers.iter().for_each(|header| record::write(header, &mut headers));
        headers.len() + self.columns.body.len()
    }

    /// Appends the page to `out`, and starts the next.
    pub fn finish(&mut self, cells: usize, out: &mut Vec<u8>) {
        record::write(&(cells as u32, &self.columns.headers), out);
        out.extend(&self.columns.body);
        self.columns.headers.clear();
        self.columns.body.clear();
    }
}

/// A page with its header decoded. Its columns stay packed.
///
/// A lookup mostly waits for memory, so all that it needs before the columns is in this one place.
#[derive(Debug)]
pub struct Page {
    cells: usize,
    limbs: usize,
    slots: SmallVec<[Slot; INLINE_SLOTS]>,
    body: Box<[u8]>,
    /// The start of the last key of each of so many equal runs of rows.
    fences: [u32; FENCES],
}

impl Page {
    /// Reads a page whose last cell has the limbs `key`, and which has `state_columns` after them.
    pub fn decode(bytes: &[u8], key: &[u32], state_columns: usize) -> Result<Self> {
        let page =
            Self::parse(bytes, key, MOST_ROWS).filter(|page| page.slots.len() == key.len() + state_columns);
        page.ok_or_else(|| Error::damaged("a page"))
    }

    fn parse(bytes: &[u8], key: &[u32], most: usize) -> Option<Self> {
        let head = record::read::<(u32, Vec<Header>)>(bytes);
        let ((cells, headers), mut stored) = head.filter(|&((cells, _), _)| cells as usize <= most)?;
        let (cells, mut body, mut slots) =
            (cells as usize, Vec::with_capacity(stored.len() * 3 / 2), SmallVec::new());
        let implied = key.iter().filter(|_| cells == 1).map(|&limb| Header::Constant(limb.into()));
        let mut headers = implied.chain(headers).peekable();
        while let Some(header) = headers.next() {
            let runs =
                headers.next_if_map(|next| if let Header::Runs(runs) = next { Ok(runs) } else { Err(next) });
            slots.push(Slot::load(header, runs, cells, &mut stored, &mut body)?);
        }
        body.extend([0; packing::SLACK]);
        let whole = stored.is_empty() && cells > 0 && slots.len() >= key.len();
        let mut page = whole.then_some(Self {
            cells,
            limbs: key.len(),
            slots,
            body: body.into(),
            fences: [u32::MAX; FENCES],
        })?;
        let step = cells.div_ceil(FENCES);
        for (at, row) in (step - 1..cells).step_by(step).enumerate() {
            let planes = (0..page.limbs).map(|limb| page.column(limb).plane(0));
            page.fences[at] = fence(planes.map(|plane| (plane.bits, plane.get(row))));
        }
        Some(page)
    }

    /// Reads a page of dictionary values.
    pub(super) fn decode_values(bytes: &[u8]) -> Option<Values> {
        // They are distinct, so all but the first take a bit at least.
        let page = Self::parse(bytes, &[], 8 * bytes.len())?;
        let value = |row| match page.slots.len() {
            1 => Some(Datum::Number(page.column(0).get(row))),
            2 => page.column(0).text(page.column(1), row).map(Datum::Text),
            _ => None,
        };
        (0..page.cells).map(value).collect()
    }

    pub fn cells(&self) -> usize {
        self.cells
    }

    pub fn bytes(&self) -> usize {
        self.body.len() - packing::SLACK
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.slots) + self.body.len()
    }

    /// The column of the rowkey's `at`-th limb.
    #[inline(always)]
    pub fn column(&self, at: usize) -> Column<'_> {
        Column { slot: &self.slots[at], body: &self.body, count: self.cells }
    }

    /// The row of the cell with these limbs.
    #[inline]
    pub fn find(&self, key: &[u32]) -> Option<usize> {
        vectorised(
            #[inline(always)]
            || {
                let mut sought: SmallVec<[(Plane<'_>, u32); 8]> = SmallVec::new();
                for (at, &limb) in key.iter().enumerate() {
                    let (plane, distance) = self.column(at).sought(limb)?;
                    if plane.bits > 0 {
                        sought.push((plane, distance));
                    }
                }
                let (sought, step) = (&sought[..], self.cells.div_ceil(FENCES));
                let word = fence(sought.iter().map(|&(plane, distance)| (plane.bits, distance)));
                let below = self.fences.iter().map(|&fence| u32::from(fence < word)).sum::<u32>() as usize;
                let not_above =
                    self.fences.iter().map(|&fence| u32::from(fence <= word)).sum::<u32>() as usize;
                let rows = below * step..self.cells.min((not_above + 1) * step);
                let last = rows.clone().next_back()?;
                for at in 0..self.slots.len().min(INLINE_SLOTS) {
                    self.column(at).prefetch(rows.start);
                }
                let row = partition_point(
                    rows.start..last,
                    #[inline(always)]
                    |row| compare(sought, row).is_lt(),
                );
                compare(sought, row).is_eq().then_some(row)
            },
        )
    }

    #[inline(always)]
    pub fn state(&self, state: StateColumn, row: usize) -> StateValue<'_> {
        let column = |offset: usize| self.column(self.limbs + state.first + offset);
        let float = |offset| f64::from_bits(column(offset).get(row) as u64);
        match state.kind {
            StateKind::FloatSum => StateValue::Float(float(0)),
            StateKind::MinText | StateKind::MaxText => StateValue::Text(column(0).text(column(1), row)),
            StateKind::Moments => StateValue::Moments(Moments {
                count: column(0).get(row) as u64,
                mean: float(1),
                squares: float(2),
            }),
            _ => StateValue::Number(column(0).get(row)),
        }
    }

    /// Merges a state of each of `rows` into its target in `lane`.
    pub fn merge_into(
        &self,
        lane: &mut Lane,
        state: StateColumn,
        rows: &Rows<'_>,
        targets: Targets<'_>,
        buffer: &mut Vec<u32>,
    ) -> Result<()> {
        let column = self.column(self.limbs + state.first);
        match (&mut *lane, column.frame()) {
            (Lane::Sums(_), Some((0, 0))) => Ok(()),
            (Lane::Sums(sums), Some((base, span))) => {
                sums.absorb_offsets(base, span, column.distances(rows, buffer), targets)
            }
            _ => lane.absorb(&self.lane(state, rows, buffer), targets),
        }
    }

    /// A state of each of `rows`. It is no sketch.
    pub fn lane(&self, state: StateColumn, rows: &Rows<'_>, buffer: &mut Vec<u32>) -> Lane {
        let (column, mut read) = (self.column(self.limbs + state.first), Lane::empty(state.kind, 0));
        let small = column.frame().and_then(|(base, span)| Some((i32::try_from(base).ok()?, span)));
        match (&mut read, small) {
            (Lane::Sums(sums), Some((0, 0))) => *sums = Sums::zeros(rows.len()),
            (Lane::Sums(sums), Some((base, _))) => {
                let distances = column.distances(rows, buffer).iter();
                *sums = Sums::of(distances.map(|&distance| i64::from(base) + i64::from(distance)).collect());
            }
            (Lane::Sums(sums), None) => *sums = Sums::of_wide(column.numbers(rows).collect()),
            (Lane::Greatest(values), _) => values.extend(column.numbers(rows)),
            (Lane::FloatSums(values), _) => {
                values.extend(column.numbers(rows).map(|bits| f64::from_bits(bits as u64)))
            }
            (other, _) => rows.iter().for_each(|row| match (&mut *other, self.state(state, row)) {
                (Lane::Texts { values, .. }, StateValue::Text(text)) => values.push(text.map(Into::into)),
                (Lane::Moments(values), StateValue::Moments(moments)) => values.push(moments),
                _ => unreachable!("the lane has the state's kind"),
            }),
        }
        read
    }

    /// A sketch of each of `rows`, given a way to fetch the chunk that starts at a row.
    pub fn sketches<C: Deref<Target = [u8]>>(
        &self,
        state: StateColumn,
        rows: &Rows<'_>,
        mut chunk: impl FnMut(usize) -> Result<C>,
    ) -> Result<Lane> {
        let (firsts, mut sketches) = (self.column(self.limbs + state.first), Vec::with_capacity(rows.len()));
        let mut rows = rows.iter().peekable();
        while let Some(first) = rows.peek().map(|&row| firsts.get(row) as usize) {
            let own = std::iter::from_fn(|| rows.next_if(|&row| firsts.get(row) as usize == first));
            sketch::read(&chunk(first)?, state.kind, own.map(|row| row.wrapping_sub(first)), &mut sketches)?;
        }
        Ok(Lane::Sketches(state.kind, sketches))
    }

    /// The limbs of its last cell, which are its key.
    pub fn last_key(&self) -> impl Iterator<Item = u32> {
        (0..self.limbs).map(|limb| self.column(limb).limb(self.cells - 1))
    }
}

/// The first 32 bits of a row's distances, given with their widths.
#[inline(always)]
fn fence(distances: impl Iterator<Item = (u8, u32)>) -> u32 {
    let (mut word, mut used) = (0_u64, 0_u32);
    for (bits, distance) in distances {
        if used < u32::BITS {
            (word, used) = (word << bits | u64::from(distance), used + u32::from(bits));
        }
    }
    (word >> used.saturating_sub(u32::BITS)) as u32
}

/// Compares a row's distances with those sought. It has no branch on the data, which for random
/// keys would be a coin toss.
#[inline(always)]
fn compare(sought: &[(Plane<'_>, u32)], row: usize) -> Ordering {
    let mut difference = 0;
    for &(plane, distance) in sought.iter().rev() {
        let here = i64::from(plane.get(row)) - i64::from(distance);
        difference = std::hint::select_unpredictable(here == 0, difference, here);
    }
    difference.cmp(&0)
}
