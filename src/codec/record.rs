//! The only use of bincode: structured records, with variable-length integers.

use bincode::config::{Configuration, Limit, LittleEndian, Varint, standard};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The limit keeps a damaged length from becoming a huge allocation.
const CONFIG: Configuration<LittleEndian, Varint, Limit<{ 1 << 30 }>> = standard().with_limit();

pub fn write(record: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(record, out, CONFIG).expect("records hold only plain data");
}

/// The record at the start of `bytes`, and the bytes after it.
pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (record, used) = bincode::serde::decode_from_slice(bytes, CONFIG).ok()?;
    Some((record, &bytes[used..]))
}
