//! Processes that each learn a limit alone overshoot it together. Here they run one limiter between them.
//!
//! Each process appends a `Report` to one log, and replays the log into its own `Replica` of the `Fleet`. The same
//! reports at the same times give every copy the same state, so all agree on who got which permits, and whatever keeps
//! the log needs to know no rule. A `Lease` is one process's side of this. `docs/redis.md` gives the behaviour.

mod agenda;
mod lease;
mod replica;
mod report;
mod roster;
mod share;
mod state;
mod stock;

use std::time::Duration;

pub use lease::{Lease, Request};
pub use replica::Outage;
pub use report::{CircuitNews, Entry, Page, Post};

use super::limiter::{LONGEST_WAIT, Seconds};

/// Part of every key. It changes with the layout of a report or a snapshot, and with any rule of the limiter.
pub const FORMAT: &str = "v2";
/// A process that has or wants permits reports at least this often.
const HEARTBEAT: Seconds = 1.0;
/// A process that is silent for this long loses its slots and its ceilings.
const MEMBER_LAPSES: Seconds = 10.0;
/// A permit that is not used in this time is given back.
const PERMIT_LIFE: Seconds = 2.0;

fn span(seconds: Seconds) -> Duration {
    Duration::try_from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64())).unwrap_or_default()
}
