//! RocksDB with one cell per key, at its best: one uncompressed SST file with hashed data blocks,
//! opened read-only, and all of it in the block cache.

use std::path::Path;

use cubekv::{Store, Value};
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DataBlockIndexType, Options, ReadOptions, SstFileWriter,
};

use crate::{Engine, Result, Row, Sums};

pub struct PlainRocksDb {
    db: DB,
    options: ReadOptions,
    key: Vec<u8>,
}

/// Keeps the order of the values, NULL first.
fn encode<'a>(values: &[Value<'_>], key: &'a mut Vec<u8>) -> &'a [u8] {
    key.clear();
    for value in values {
        match value {
            Value::Text(text) => key.extend(text.bytes().chain([0])),
            &Value::Integer(number) => key.extend((number as u16 | 1 << 15).to_be_bytes()),
            &Value::Date(days) => key.extend((days as u16 | 1 << 15).to_be_bytes()),
            _ => key.push(0),
        }
    }
    key
}

fn decode(value: &[u8]) -> Sums {
    std::array::from_fn(|at| i64::from_le_bytes(value.as_chunks().0[at]))
}

pub fn load(path: &Path, rows: &[Row]) -> Result<PlainRocksDb> {
    let (mut options, mut table) = (Options::default(), BlockBasedOptions::default());
    table.set_block_cache(&Cache::new_hyper_clock_cache(Store::DEFAULT_CACHE_BYTES, 4096));
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::None);
    options.create_if_missing(true);
    let (mut file, mut key, sst) = (SstFileWriter::create(&options), Vec::new(), path.with_extension("sst"));
    file.open(&sst)?;
    for (values, sums) in rows {
        file.put(encode(values, &mut key), sums.map(i64::to_le_bytes).as_flattened())?;
    }
    file.finish()?;
    DB::open(&options, path)?.ingest_external_file(vec![sst])?;
    Ok(PlainRocksDb {
        db: DB::open_for_read_only(&options, path, false)?,
        options: ReadOptions::default(),
        key,
    })
}

impl Engine for PlainRocksDb {
    fn point(&mut self, key: &[Value<'static>]) -> Result<Sums> {
        Ok(decode(&self.db.get_pinned_opt(encode(key, &mut self.key), &self.options)?.ok_or("no cell")?))
    }

    fn range(&mut self, prefix: &[Value<'static>]) -> Result<Sums> {
        let (prefix, mut cursor, mut total) = (encode(prefix, &mut self.key), self.db.raw_iterator(), [0; 3]);
        cursor.seek(prefix);
        while let Some((_, value)) = cursor.item().filter(|(key, _)| key.starts_with(prefix)) {
            total.iter_mut().zip(decode(value)).for_each(|(total, sum)| *total += sum);
            cursor.next();
        }
        Ok(total)
    }
}
