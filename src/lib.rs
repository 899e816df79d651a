//! A cuboid store: cubekv pre-aggregates a star schema, keeps the cuboids in RocksDB under ordered
//! rowkeys, and answers point and range lookups from them.
//!
//! ```
//! use cubekv::{Definition, Select, Store, Value};
//!
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! std::fs::write("orders.csv", "day,city,price\n2024-05-01,Bern,1.50\n2024-05-02,Bern,2.25\n")?;
//! let store = Store::open("cubekv-store")?;
//! store.build(&Definition::parse(
//!     r#"
//!     name = "sales"
//!     fact = "orders"
//!     dimensions = ["day", "city"]
//!     tables = { orders = "orders.csv" }
//!     measures = { revenue = "sum(price)" }
//!     "#,
//! )?)?;
//!
//! let cube = store.cube("sales")?;
//! let lookup = cube.lookup(["day", "city"])?;
//! assert_eq!(lookup.get(&["2024-05-01".into(), "Bern".into()])?, Some(vec![Value::Decimal(150, 2)]));
//! assert_eq!(lookup.total(&[Select::range("2024-05-01"..), Select::All])?, Some(vec![Value::Decimal(375, 2)]));
//! assert_eq!(cube.scan().by(["day"]).filter("city like 'B%'").run()?.num_rows(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod api;
mod build;
mod cells;
mod codec;
mod error;
mod expr;
pub mod lab;
mod lookup;
mod measure;
mod model;
mod remote;
pub mod server;
mod source;
mod speed;
mod sql;
mod store;

pub use api::{
    Cell, Column, Cube, CubeStats, CuboidStats, DimensionStats, Lookup, PlannedCuboid, Replica, Scan,
    SegmentState, SegmentStats, Store, Verified,
};

#[doc(hidden)]
pub use build::run_task;
pub use build::{Action, BuildOptions, BuildReport, JoinReport, Overwritten, Progress, SegmentChange, Stage};
pub use datafusion::arrow;
pub use error::{Error, ErrorKind, Result};
pub use lookup::{ReadStats, Select};
pub use model::{
    Age, ColumnType, Compression, CuboidId, Definition, Dimension, Encoding, Fact, Format, Grain, Group,
    Join, JoinType, Precision, Rowkey, Segments, Storage, Table, Value, Zone,
};
pub use sql::{CubeRead, Dialect, Fallback, Prepared, Report, Rows, Session};
pub use store::{LoggedFilter, LoggedQuery, Published};

/// Compiles the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
