//! Each aggregate's state: how a row starts it, how two merge, and how it is finished.
//!
//! A source row is first made a state of its own, so that updating is merging, and builds and
//! reads share that one operation. Grouping is left to `cells`, and bytes to `codec`.

mod aggregate;
mod function;
pub mod histogram;
mod lane;
mod leaders;
mod moments;
mod sketch;
mod sums;
mod targets;

pub use aggregate::{Measure, State, StateValue};
pub use function::{Function, StateKind};
pub use lane::{EMPTY, Lane};
pub use leaders::Leader;
pub use moments::Moments;
pub use sketch::Sketch;
pub use sums::Sums;
pub use targets::Targets;
