//! What passes through the log: counts, times and limits, and never a key, a prompt or an answer.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::policy::breaker::{Breaker, CircuitState};
use crate::policy::limiter::{Corrections, Cost, Limits, Signals, Ticket};

/// Needs and holdings are totals, not changes, so the next report makes good one that was lost.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub member: u32,
    pub ceilings: Limits,
    /// Those that it holds, in use or not, and how many more it would like for calls to come.
    pub slots: u32,
    pub spare_slots: u32,
    pub want: Want,
    pub news: News,
}

impl Report {
    /// Replaying goes over each permit, so a count that no process could mean would stall every process.
    pub fn is_sane(&self) -> bool {
        let permits = u64::from(self.want.need.count) + u64::from(self.want.spare.count);
        permits.saturating_add(self.news.corrections.count_unsent()) <= 1 << 20
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Want {
    pub priority: u32,
    /// Some of the calls that are waiting name a tenant.
    pub has_tenants: bool,
    /// For calls that are waiting. Each comes with a slot.
    pub need: Wanted,
    /// For calls to come. They are granted only while nobody needs one.
    pub spare: Wanted,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Wanted {
    pub count: u32,
    /// Of each.
    pub cost: Cost,
}

/// What has happened since the last report.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct News {
    /// The latest only, since its headers supersede the rest.
    pub accepted: Option<(Ticket, Signals)>,
    /// Each with the longest pause that its client allows.
    pub refused: Vec<(Ticket, Signals, Duration)>,
    pub corrections: Corrections,
    pub circuit: Option<CircuitNews>,
    /// A user has asked to forget all limits.
    pub reset: bool,
}

impl News {
    /// All that the fleet knew of its limits is to be forgotten.
    pub fn resets_limits(&self) -> bool {
        self.reset || self.accepted.is_some_and(|(ticket, _)| ticket.is_trial())
    }

    pub fn is_urgent(&self) -> bool {
        let is_pause = self.refused.iter().any(|(_, signals, _)| signals.retry_after.is_some());
        is_pause || self.resets_limits() || matches!(self.circuit, Some(CircuitNews::Opened { .. }))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum CircuitNews {
    Opened { lasts: Duration, failed_trials: u32 },
    Closed,
}

impl CircuitNews {
    /// Of a breaker that has just changed. Opening by hand has no end that others could wait for, so it is no news.
    pub fn of(now: Instant, breaker: &Breaker) -> Option<Self> {
        let opened = |until| Self::Opened { lasts: until - now, failed_trials: breaker.failed_trials() };
        breaker.reopens_at().map(opened).or((breaker.state() == CircuitState::Closed).then_some(Self::Closed))
    }
}

/// What a process sends to the log.
#[derive(Default)]
pub struct Post {
    /// The stamp of the last entry that it has replayed; 0 for none.
    pub since: u64,
    pub report: Vec<u8>,
    /// The state as of `since`, to stand in for everything up to there; else empty.
    pub snapshot: Vec<u8>,
    /// How long a new log is kept, and an old one too if this post `renews` it.
    pub keep_for: Duration,
    pub renews: bool,
    /// The report stops or frees calls, so the others should hear of it before their next is due.
    pub alerts: bool,
    /// What the log holds is of no use, and is dropped first.
    pub discards: bool,
}

#[derive(Clone)]
pub struct Entry {
    /// Microseconds on the log's clock. No two entries have the same.
    pub stamp: u64,
    pub bytes: Vec<u8>,
}

/// What comes back. With no entries, the log is lost and the post must be made again with a snapshot.
#[derive(Default)]
pub struct Page {
    /// Where the reader must start, if the log no longer has its `since`.
    pub snapshot: Option<Vec<u8>>,
    /// Ending with its own report.
    pub entries: Vec<Entry>,
    /// Entries in the whole log.
    pub length: usize,
}
