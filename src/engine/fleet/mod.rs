//! Redis, through which a fleet of processes shares its lanes and its budgets.

mod alerts;
mod link;
mod log;
mod spend;

pub use alerts::Alerts;
pub use link::{FleetMember, Link, PATIENCE};
pub use spend::{Counters, Wanted};
