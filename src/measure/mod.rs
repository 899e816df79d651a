//! Each aggregate's state: how a row starts it, how two merge, and how it is finished.
//!
//! A source row is first made a state of its own, so that updating is merging, and builds and
//! reads share that one operation. Grouping is left to `cells`, and bytes to `codec`.

mod aggregate;
mod lane;
mod moments;
mod sums;
mod targets;

pub use aggregate::{Function, Measure, State, StateKind, StateValue};
pub use lane::{EMPTY, Lane};
pub use moments::Moments;
pub use sums::Sums;
pub use targets::Targets;
