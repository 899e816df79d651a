//! The design lab: experiments on variants of a cube, advice, and first definitions.
//!
//! All of it works in scratch stores, and none of it changes a cube of the user's.

mod advise;
mod chart;
mod digest;
mod experiment;
mod guess;
mod kylin;
mod outcome;
mod picture;
mod profile;
mod proposal;
mod trial;
mod vary;
mod workload;

pub use advise::{Evidence, advise};
pub use experiment::Experiment;
pub use guess::guess;
pub use kylin::KylinImport;
pub use outcome::{Outcome, Variant};
pub use picture::lattice_svg;
pub use proposal::Proposal;
pub use workload::Workload;
