//! Processes that each learn a limit alone overshoot it together. Here they run one limiter between them.
//!
//! Each process appends a `Report` to one log, and replays the log into its own `Replica` of the `Fleet`. The same
//! reports at the same times give every copy the same state, so all agree on who got which permits, and whatever keeps
//! the log needs to know no rule. A `Lease` is one process's side of this. `docs/redis.md` gives the behaviour.

mod lease;
mod members;
mod permits;
mod replica;
mod report;
mod reporting;
mod schedule;
mod share;
mod state;
#[cfg(test)]
mod tests;
mod timing;

pub use lease::{Lease, Request};
pub use replica::Outage;
pub use report::{CircuitNews, Entry, Page, Post};

/// Part of every key. It changes with the layout of a report or a snapshot, and with any rule of the limiter.
pub const FORMAT: &str = "v3";
