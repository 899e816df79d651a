//! The integration tests, as one binary, since each one links RocksDB and DataFusion.

mod advice;
mod commands;
mod concepts;
mod definitions;
mod durability;
mod estimates;
mod experiments;
mod expressions;
mod facts;
mod files;
mod grains;
mod histories;
mod imports;
mod joins;
mod oracle;
mod query_log;
mod reads;
mod refresh;
mod sandbox;
mod serve;
mod shop;
mod sketches;
mod snapshots;
mod sql;
mod store;
mod typed_files;
