//! The integration tests, as one binary, since each one links RocksDB and DataFusion.

mod commands;
mod definitions;
mod expressions;
mod files;
mod joins;
mod oracle;
mod reads;
mod sandbox;
mod sql;
mod store;
mod typed_files;
