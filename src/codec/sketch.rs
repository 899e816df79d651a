//! The chunks in which neighbouring cells' sketches are stored.
//!
//! Most sketches of a large cuboid are short lists. Their entries are the rows of one page, so they
//! are packed as tightly as any other column. Only bitmaps and registers keep a format of their own.

use datasketches::hll::{HllSketch, HllType, HllUnion};
use roaring::RoaringBitmap;

use super::{Page, PageWriter, record};
use crate::error::{Error, Result};
use crate::measure::{EMPTY, Leader, Sketch, StateKind, histogram};
use crate::model::OwnedDatum;

/// A chunk ends with the sketch that takes it past about this size.
const CHUNK_BYTES: usize = 16 << 10;
/// What an entry counts for in that.
const ENTRY_BYTES: usize = 4;

pub struct ChunkWriter {
    kind: StateKind,
    /// For each cell, how many entries it has, and how many bytes of `large`.
    lengths: [Vec<i64>; 2],
    /// Ids, hashes or buckets, and the buckets' counts.
    items: [Vec<i128>; 2],
    leaders: Vec<Leader>,
    large: Vec<u8>,
    bytes: usize,
}

impl ChunkWriter {
    pub fn new(kind: StateKind) -> Self {
        let (lengths, items, leaders, large, bytes) = Default::default();
        Self { kind, lengths, items, leaders, large, bytes }
    }

    pub fn push(&mut self, sketch: &Sketch) {
        let ([items, counts], start) = (&mut self.items, self.large.len());
        let before = items.len() + self.leaders.len();
        let mut bucket = |&(bucket, count): &(i64, u64)| {
            items.push(histogram::index(bucket).into());
            counts.push(count.into());
        };
        match &*sketch.settled(self.kind) {
            Sketch::Empty => {}
            &Sketch::One(only) if self.kind == StateKind::Histogram => bucket(&(only as i64, 1)),
            Sketch::Histogram(buckets) => buckets.iter().for_each(bucket),
            &Sketch::One(item) => items.push(item.into()),
            Sketch::Listed(listed) => items.extend(listed.iter().map(|&item| i128::from(item))),
            Sketch::Bitmap(bitmap) => {
                bitmap.serialize_into(&mut self.large).expect("a vector takes any bytes")
            }
            Sketch::Registers(registers) => self.large.extend(registers.serialize(HllType::Hll6)),
            Sketch::Leaders(all) => {
                self.bytes += all.iter().filter_map(text).map(str::len).sum::<usize>();
                self.leaders.extend_from_slice(all);
            }
        }
        let (entries, large) = (items.len() + self.leaders.len() - before, self.large.len() - start);
        self.lengths[0].push(entries as i64);
        self.lengths[1].push(large as i64);
        self.bytes += entries * ENTRY_BYTES + large;
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= CHUNK_BYTES
    }

    /// The chunk, of at least one sketch. The next one starts empty.
    pub fn finish(&mut self) -> Vec<u8> {
        let Self { lengths, items, leaders, large, .. } = std::mem::replace(self, Self::new(self.kind));
        let (mut writer, mut page, mut chunk) = (PageWriter::default(), Vec::new(), Vec::new());
        lengths.iter().for_each(|column| writer.columns.narrow(column));
        writer.finish(lengths[0].len(), &mut page);
        record::put(&std::mem::take(&mut page), &mut chunk);
        let columns = &mut writer.columns;
        items
            .iter()
            .filter(|column| !column.is_empty())
            .for_each(|column| columns.wide(column.iter().copied()));
        if !leaders.is_empty() {
            let number = |leader: &Leader| leader.item.as_ref().and_then(|item| item.get().number());
            let whole = leaders
                .iter()
                .all(|leader| (leader.weight as u64 as f64).to_bits() == leader.weight.to_bits());
            let weight = |leader: &Leader| if whole { leader.weight as u64 } else { leader.weight.to_bits() };
            columns.wide(leaders.iter().map(|leader| number(leader).unwrap_or(EMPTY)));
            columns.texts(leaders.iter().map(text));
            columns.narrow(&[whole.into()]);
            columns.wide(leaders.iter().map(|leader| weight(leader).into()));
            columns.wide(
                leaders.iter().map(|leader| (leader.weight.to_bits() ^ leader.credit.to_bits()).into()),
            );
        }
        if let entries @ 1.. = items[0].len() + leaders.len() {
            writer.finish(entries, &mut page);
        }
        record::put(&page, &mut chunk);
        chunk.extend(large);
        chunk
    }
}

fn text(leader: &Leader) -> Option<&str> {
    leader.item.as_ref()?.get().text()
}

/// A chunk of one sketch.
pub fn write(sketch: &Sketch, kind: StateKind) -> Vec<u8> {
    let mut writer = ChunkWriter::new(kind);
    writer.push(sketch);
    writer.finish()
}

/// Appends the sketches at some of a chunk's rows, which are in rising order.
pub fn read(
    chunk: &[u8],
    kind: StateKind,
    rows: impl Iterator<Item = usize>,
    out: &mut Vec<Sketch>,
) -> Result<()> {
    parse(chunk, kind, rows, out).ok_or_else(|| Error::damaged("a sketch"))
}

fn parse(
    mut chunk: &[u8],
    kind: StateKind,
    rows: impl Iterator<Item = usize>,
    out: &mut Vec<Sketch>,
) -> Option<()> {
    let columns = match kind {
        StateKind::Histogram => 2,
        StateKind::Leaders(_) => 6,
        _ => 1,
    };
    let cells = Page::decode(record::take(&mut chunk)?, &[], 2).ok()?;
    let entries = Page::decode(record::take(&mut chunk)?, &[], columns).ok();
    let (mut next, mut own, mut large) = (0, 0..0_usize, &[][..]);
    for row in rows {
        for passed in next..=Some(row).filter(|&row| row < cells.cells())? {
            let length = |column: usize| usize::try_from(cells.column(column).get(passed)).ok();
            (own, large) = (own.end..own.end.checked_add(length(0)?)?, chunk.split_off(..length(1)?)?);
        }
        next = row + 1;
        out.push(match (own.is_empty(), large, kind) {
            (true, [], _) => Sketch::Empty,
            (true, _, StateKind::Ids) => {
                Sketch::Bitmap(Box::new(RoaringBitmap::deserialize_from(large).ok()?))
            }
            (true, ..) => {
                let stored = HllSketch::deserialize(large).ok()?;
                let mut registers = HllUnion::new(stored.lg_config_k()).ok()?;
                registers.update(&stored);
                Sketch::Registers(Box::new(registers))
            }
            _ => listed(entries.as_ref().filter(|page| own.end <= page.cells())?, kind, own.clone()),
        });
    }
    Some(())
}

fn listed(page: &Page, kind: StateKind, rows: std::ops::Range<usize>) -> Sketch {
    let number = |column: usize, row: usize| page.column(column).get(row);
    let leader = |row: usize| {
        let text = page.column(1).text(page.column(2), row).map(|text| OwnedDatum::Text(text.into()));
        let (item, weight) = (number(0, row), number(4, row) as u64);
        let weight = if number(3, row) == 1 { weight as f64 } else { f64::from_bits(weight) };
        let credit = f64::from_bits(weight.to_bits() ^ number(5, row) as u64);
        Leader { item: text.or((item != EMPTY).then_some(OwnedDatum::Number(item))), weight, credit }
    };
    let bucket = |row: usize| (histogram::at_index(number(0, row) as i64), number(1, row) as u64);
    match kind {
        StateKind::Leaders(_) => Sketch::Leaders(rows.map(leader).collect()),
        StateKind::Histogram => Sketch::Histogram(rows.map(bucket).collect()),
        _ if rows.len() == 1 => Sketch::One(number(0, rows.start) as u64),
        _ => Sketch::Listed(rows.map(|row| number(0, row) as u64).collect()),
    }
}
