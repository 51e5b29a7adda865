//! How a call stands with one provider that it may use.

use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// May be sent, from `at` on.
    Ready {
        at: Option<Instant>,
        retry: Option<Retry>,
    },
    /// Another attempt would use up a retry, and may not come before `at`.
    Failed {
        at: Option<Instant>,
        retry: Retry,
    },
    RuledOut,
}

impl Standing {
    pub const FREE: Self = Self::Ready { at: None, retry: None };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    AfterFault,
    AfterRateLimit,
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub standing: Standing,
    pub attempts: u32,
    pub timeouts: u8,
    pub rate_limits: u8,
    pub repairs: u8,
    /// Its latest fault was a stale key.
    pub had_stale_key: bool,
    /// The first candidate of its pool, unless it is that one or in none.
    pub first_peer: Option<u16>,
    pub finding: Finding,
}

/// What a batch item's faults at a candidate have come down to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    None,
    /// It answers other requests, so the item is at fault.
    BadItem,
    /// It answers no request with this key and model.
    Denied,
}

impl Default for Candidate {
    fn default() -> Self {
        Self {
            standing: Standing::FREE,
            attempts: 0,
            timeouts: 0,
            rate_limits: 0,
            repairs: 0,
            had_stale_key: false,
            first_peer: None,
            finding: Finding::None,
        }
    }
}

impl Candidate {
    /// A timed-out attempt may have been billed, so it is repeated only once.
    pub fn is_out_of_timeouts(&self) -> bool {
        self.timeouts >= 2
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.standing, Standing::Failed { .. })
    }
}
