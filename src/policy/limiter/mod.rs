//! Learns a provider's limits, so that calls wait in line here and not in a storm of 429s.
//!
//! A call goes once all of these let it: the user's `ceilings`, the `advertised` quotas, the cold `ramp`, and what
//! refusals have taught (`learned`). Those are plain values; the `ledger` alone knows of single attempts. Start at
//! `admission`. `docs/limits.md` gives the rules.

mod admission;
mod advertised;
mod ceilings;
mod concurrency;
mod grants;
mod learned;
mod ledger;
mod pace;
mod pause;
mod ramp;
mod refusals;
#[cfg(test)]
mod tests;
mod time;
mod types;
mod unit;

pub use admission::Limiter;
pub use grants::{Corrections, Grant};
pub use ledger::Ticket;
pub use time::{LONGEST_WAIT, Seconds, TRIAL_EVERY, duration};
pub use types::{Backlog, Cost, Counts, Hold, Limits, Quota, Reason, Signals, Usage};
