//! Clients that share a key but pace themselves alone overshoot its limit together. A lane is the one line for a
//! key and model in the whole process.

mod admission;
mod handle;
mod line;
mod occupancy;
mod permit;
mod queue;
mod registry;
mod sharing;
mod sync;
mod throttle;
mod wait;

pub use admission::{AdmissionRequest, Denial};
pub use handle::Lane;
pub use occupancy::Occupant;
pub use permit::{Permit, Receipt};
pub use registry::Membership;
pub use throttle::Ceilings;
pub use wait::{Wait, Woken};
