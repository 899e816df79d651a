//! Definitions, types and the cuboid lattice.
//!
//! Everything here is computed from its arguments. Reading files and binding SQL are left to
//! the modules above.

mod checks;
mod column_type;
mod cuboid;
mod datum;
mod definition;
mod design;
mod encoding;
mod facts;
mod lattice;
mod location;
mod moment;
pub(crate) mod name;
mod period;
mod positions;
mod toml_form;
mod value;
mod zone;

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
pub use facts::Fact;
pub(crate) use facts::PART_MARK;
pub(crate) use location::{Reach, check_url};
pub(crate) use moment::Moment;
pub(crate) use period::TimeRange;
pub use period::{Age, Grain};
pub use value::Value;
pub use zone::Zone;
