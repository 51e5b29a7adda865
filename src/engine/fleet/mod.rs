//! Redis, through which a fleet of processes shares its lanes.

mod alerts;
mod link;
mod log;

pub use alerts::Alerts;
pub use link::{FleetMember, Link, PATIENCE};
