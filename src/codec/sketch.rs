//! A sketch's bytes, and the chunks in which neighbouring cells' sketches are stored.

use datasketches::hll::{HllSketch, HllType, HllUnion};
use roaring::RoaringBitmap;

use super::record;
use crate::error::{Error, Result};
use crate::measure::{Sketch, StateKind, histogram};

/// A chunk ends with the sketch that takes it past this size.
pub const CHUNK_BYTES: usize = 16 << 10;

const ONE: u8 = 1;
const LISTED: u8 = 2;
const BITMAP: u8 = 3;
const REGISTERS: u8 = 4;
const HISTOGRAM: u8 = 5;
const LEADERS: u8 = 6;

/// Appends the sketch's length, and then its tag and its content, of which an empty one has neither.
pub fn write(sketch: &Sketch, kind: StateKind, out: &mut Vec<u8>) {
    let start = out.len();
    match &*sketch.settled(kind) {
        Sketch::Empty => {}
        &Sketch::One(bucket) if kind == StateKind::Histogram => {
            record::write(&(HISTOGRAM, &[(histogram::index(bucket as i64), 1_u64)][..]), out)
        }
        Sketch::One(item) => record::write(&(ONE, item), out),
        Sketch::Listed(items) => record::write(&(LISTED, record::gaps(items)), out),
        Sketch::Bitmap(bitmap) => {
            out.push(BITMAP);
            bitmap.serialize_into(&mut *out).expect("a vector takes any bytes");
        }
        Sketch::Registers(registers) => {
            out.push(REGISTERS);
            out.extend(registers.serialize(HllType::Hll6));
        }
        Sketch::Histogram(buckets) => {
            let steps = buckets.iter().scan(0, |before, &(bucket, count)| {
                let index = histogram::index(bucket);
                Some((index - std::mem::replace(before, index), count))
            });
            record::write(&(HISTOGRAM, Vec::from_iter(steps)), out);
        }
        Sketch::Leaders(all) => record::write(&(LEADERS, all), out),
    }
    let len = out.len() - start;
    record::write(&len, out);
    out[start..].rotate_left(len);
}

/// Reads one of a chunk's entries, which must be there.
pub fn read(entry: Option<&[u8]>) -> Result<Sketch> {
    entry.and_then(parse).ok_or_else(|| Error::damaged("a sketch"))
}

fn parse(entry: &[u8]) -> Option<Sketch> {
    let Some((&tag, content)) = entry.split_first() else { return Some(Sketch::Empty) };
    Some(match tag {
        ONE => Sketch::One(record::read(content)?.0),
        LISTED => Sketch::Listed(record::from_gaps(record::read(content)?.0)),
        BITMAP => Sketch::Bitmap(Box::new(RoaringBitmap::deserialize_from(content).ok()?)),
        REGISTERS => {
            let stored = HllSketch::deserialize(content).ok()?;
            let mut registers = HllUnion::new(stored.lg_config_k()).ok()?;
            registers.update(&stored);
            Sketch::Registers(Box::new(registers))
        }
        HISTOGRAM => {
            let (mut buckets, mut index): (Vec<(i64, u64)>, i64) = (record::read(content)?.0, 0);
            for (step, _) in &mut buckets {
                index = index.checked_add(*step)?;
                *step = histogram::at_index(index);
            }
            Sketch::Histogram(buckets)
        }
        LEADERS => Sketch::Leaders(record::read(content)?.0),
        _ => return None,
    })
}
