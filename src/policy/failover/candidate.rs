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
}

impl Default for Candidate {
    fn default() -> Self {
        Self { standing: Standing::FREE, attempts: 0, timeouts: 0, rate_limits: 0, repairs: 0 }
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
