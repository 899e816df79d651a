//! The only use of bincode: structured records, with variable-length integers.

use bincode::config::{Configuration, Limit, LittleEndian, Varint, standard};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The limit keeps a damaged length from becoming a huge allocation.
const LIMIT: usize = 1 << 30;
const CONFIG: Configuration<LittleEndian, Varint, Limit<LIMIT>> = standard().with_limit();

pub fn write(record: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(record, out, CONFIG).expect("records hold only plain data");
}

/// The record at the start of `bytes`, and the bytes after it.
pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (record, used) = bincode::serde::decode_from_slice(bytes, CONFIG).ok()?;
    Some((record, &bytes[used..]))
}

/// Rising numbers as the gaps between them, which take fewer bytes.
pub fn gaps(rising: &[u64]) -> Vec<u64> {
    rising.iter().scan(0, |before, &number| Some(number - std::mem::replace(before, number))).collect()
}

pub fn from_gaps(mut gaps: Vec<u64>) -> Vec<u64> {
    gaps.iter_mut().fold(0, |before, gap| {
        *gap = gap.wrapping_add(before);
        *gap
    });
    gaps
}

/// A record of any size, whose bytes a checksum has vouched for.
pub fn read_trusted<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    // The limit counts up to 16 bytes for each that is stored.
    match bytes.len() < LIMIT / 16 {
        true => read(bytes).map(|(record, _)| record),
        false => bincode::serde::decode_from_slice(bytes, standard()).ok().map(|(record, _)| record),
    }
}

/// Appends a byte string after its length.
pub fn put(bytes: &[u8], out: &mut Vec<u8>) {
    write(&bytes.len(), out);
    out.extend(bytes);
}

/// Takes such a string from the start of `bytes`.
pub fn take<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len;
    (len, *bytes) = read::<usize>(bytes)?;
    bytes.split_off(..len)
}
