//! A process's part of the last known limits, for as long as it cannot know what the others do.

use std::time::{Duration, Instant};

use super::timing::HEARTBEAT;
use crate::policy::limiter::{Cost, Hold, Limits, Reason, Usage, duration};

/// How far calls may bunch, which makes up for late timers.
const BUNCHING: Duration = Duration::from_millis(20);

/// Tokens are spaced as evenly as calls here, since the fleet may just have spent most of the minute's.
pub struct Share {
    part: Limits,
    /// When the calls, and the tokens, sent so far are paid off.
    calls_paid_at: Instant,
    tokens_paid_at: Instant,
    /// Set once the log is back. The others need a moment to say what they have in flight.
    ends_at: Option<Instant>,
}

impl Share {
    pub fn new(now: Instant, limits: Limits, members: usize) -> Self {
        let members = members.max(1) as u32;
        let part = Limits {
            rpm: limits.rpm.map(|rpm| rpm / f64::from(members)),
            tpm: limits.tpm.map(|tpm| tpm / f64::from(members)),
            max_concurrent: limits.max_concurrent.map(|most| (most / members).max(1)),
        };
        Self { part, calls_paid_at: now, tokens_paid_at: now, ends_at: None }
    }

    pub fn is_cut_off(&self) -> bool {
        self.ends_at.is_none()
    }

    pub fn wind_down(&mut self, now: Instant) {
        self.ends_at = Some(now + duration(HEARTBEAT));
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.ends_at.is_some_and(|end| now >= end)
    }

    /// `given` tells the user's limits from the provider's.
    pub fn check(&self, now: Instant, in_flight: u32, given: Limits) -> Result<(), Hold> {
        if self.part.max_concurrent.is_some_and(|slots| in_flight >= slots) {
            let reason = if given.max_concurrent.is_some() { Reason::GivenConcurrency } else { Reason::Concurrency };
            return Err(Hold { until: self.ends_at, reason });
        }
        let (paid_at, reason) = if self.tokens_paid_at > self.calls_paid_at {
            (self.tokens_paid_at, if given.tpm.is_some() { Reason::GivenTokens } else { Reason::Tokens })
        } else {
            (self.calls_paid_at, if given.rpm.is_some() { Reason::GivenRequests } else { Reason::Requests })
        };
        if self.is_cut_off() && paid_at > now + BUNCHING {
            return Err(Hold { until: Some(paid_at - BUNCHING), reason });
        }
        Ok(())
    }

    pub fn send(&mut self, now: Instant, cost: Cost) {
        self.calls_paid_at = self.calls_paid_at.max(now) + time_for(1.0, self.part.rpm);
        self.tokens_paid_at = self.tokens_paid_at.max(now) + time_for(cost.tokens() as f64, self.part.tpm);
    }

    /// Replaces a call's estimate with what it really used.
    pub fn settle(&mut self, cost: Cost, usage: Usage) {
        let paid_at = self.tokens_paid_at + time_for(usage.total(), self.part.tpm);
        self.tokens_paid_at = paid_at - time_for(cost.tokens() as f64, self.part.tpm);
    }
}

/// No call weighs on more than its own minute, unless the part is under a call a minute.
fn time_for(amount: f64, per_minute: Option<f64>) -> Duration {
    per_minute.map_or(Duration::ZERO, |limit| duration(60.0 * amount.min(limit.max(1.0)) / limit))
}
