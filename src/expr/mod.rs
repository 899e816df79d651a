//! Binds, normalises and evaluates SQL expressions, through DataFusion.
//!
//! Where DataFusion's defaults would wrap, truncate or round, they are replaced here, once, for
//! builds and reads alike. Whole statements are left to the modules above.

mod arithmetic;
mod bound;
mod functions;
mod normalise;
pub mod parse;
mod scope;

pub use bound::Bound;
pub use scope::{ColumnRef, Scope};
