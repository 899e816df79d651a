//! Definitions, types and the cuboid lattice.
//!
//! Everything here is computed from its arguments. Reading files and binding SQL are left to
//! the modules above.

mod column_type;
mod cuboid;
mod datum;
mod definition;
mod design;
mod encoding;
mod lattice;
pub(crate) mod name;
mod period;
mod toml_form;
mod value;

pub use column_type::{ColumnType, Precision};
pub use cuboid::CuboidId;
pub(crate) use datum::{
    Datum, OwnedDatum, Values, batch, float_of, for_each_datum, order_of, to_array, values_of,
};
pub use definition::{
    Compression, Definition, Dimension, Format, Group, Join, JoinType, Rowkey, Segments, Storage, Table,
};
pub(crate) use design::{Design, Segmenting};
pub use encoding::Encoding;
pub(crate) use period::TimeRange;
pub use period::{Age, Grain};
pub use value::Value;
