//! The integration tests, as one binary, since each one links RocksDB and DataFusion.

mod commands;
mod definitions;
mod durability;
mod expressions;
mod files;
mod histories;
mod joins;
mod oracle;
mod reads;
mod refresh;
mod sandbox;
mod sketches;
mod sql;
mod store;
mod typed_files;
