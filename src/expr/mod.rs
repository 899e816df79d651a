//! Binds, normalises and evaluates SQL expressions, through DataFusion.
//!
//! Where DataFusion's defaults would wrap, truncate or round, they are replaced here, once, for
//! builds and reads alike. Whole statements are left to the modules above.

mod arithmetic;
mod bound;
pub mod dialect;
mod functions;
mod normalise;
pub mod parse;
pub mod scalar;
mod scope;
pub mod time;
pub mod walk;

pub use arithmetic::{operator_of, readable};
pub use bound::{Bound, constant, keeps_values, varies};
pub use functions::FUNCTIONS;
pub use normalise::{exact, folded, physical};
pub use scope::{ColumnRef, Scope};
