//! Processes that each learn a limit alone overshoot it together. Here they run one limiter between them.
//!
//! Each process appends a `Report` to one log, and replays the log into its own copy of the `Fleet`. The same reports
//! at the same times give every copy the same state, so all agree on who got which permits, and whatever keeps the
//! log needs to know no rule. A `Lease` is one process's side of this. `docs/redis.md` gives the behaviour.

mod lease;
mod report;
mod state;
mod stock;
#[cfg(test)]
mod tests;

pub use lease::{Lease, Outage};
pub use report::{CircuitNews, Entry, Page, Post};
pub use stock::Leased;

use super::limiter::Seconds;

/// Part of every key. It changes with the layout of a report or a snapshot, the limiter's included.
pub const FORMAT: &str = "v1";
/// A process that uses a lane reports at least this often.
const HEARTBEAT: Seconds = 1.0;
/// A permit that is not used in this time is given back.
const PERMIT_LIFE: Seconds = 2.0;
