//! What goes into the limiter and what comes out.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Limits as a user gives them or as the lane has learned them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub rpm: Option<f64>,
    pub tpm: Option<f64>,
    pub max_concurrent: Option<u32>,
}

impl Limits {
    pub fn strictest(self, other: Self) -> Self {
        Self {
            rpm: self.rpm.into_iter().chain(other.rpm).reduce(f64::min),
            tpm: self.tpm.into_iter().chain(other.tpm).reduce(f64::min),
            max_concurrent: self.max_concurrent.into_iter().chain(other.max_concurrent).min(),
        }
    }
}

/// A call's estimated tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    pub prompt: u32,
    /// The request's cap on its answer; 0 where it has none.
    pub max_output: u32,
}

impl Cost {
    pub fn tokens(self) -> u64 {
        u64::from(self.prompt) + u64::from(self.max_output)
    }
}

/// A call's tokens as the provider counted them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
}

impl Usage {
    pub fn total(self) -> f64 {
        self.input as f64 + self.output as f64
    }
}

/// What one reply says about limits. The default says nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signals {
    pub retry_after: Option<Duration>,
    pub requests: Option<Quota>,
    pub tokens: Option<Quota>,
    pub output_tokens: Option<Quota>,
}

/// One advertised limit, as it stood when the request arrived.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub counts: Counts,
    /// Above zero.
    pub limit: f64,
    pub remaining: f64,
    /// Until all of the limit is back.
    pub reset: Option<Duration>,
    /// The time that the limit is for. Above zero.
    pub period: Duration,
}

impl Quota {
    pub const MINUTE: Duration = Duration::from_secs(60);
    pub const DAY: Duration = Duration::from_secs(86_400);

    /// None for a quota by the hour or the day, which is no rate to send at.
    pub fn per_minute(&self) -> Option<f64> {
        (self.period <= Self::MINUTE).then(|| self.limit * Self::MINUTE.div_duration_f64(self.period))
    }
}

/// What a provider charges a call against a quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counts {
    Requests,
    /// The prompt or the cap on the answer, whichever is larger.
    ReservedTokens,
    /// The prompt and the answer.
    UsedTokens,
    InputTokens,
    OutputTokens,
}

/// What holds a call. The first three are the provider's limits, advertised or learned; `Given…` are the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    Requests,
    Tokens,
    Concurrency,
    GivenRequests,
    GivenTokens,
    GivenConcurrency,
    /// The pause after a 429.
    Pause,
    /// No limit: only the cold ramp, or a round trip to the fleet's log.
    Ramp,
}

/// The calls ahead of one in line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    pub calls: usize,
    /// The sum of their estimated prompt tokens.
    pub tokens: u64,
}

impl std::ops::AddAssign for Backlog {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.tokens += other.tokens;
    }
}

impl std::ops::SubAssign for Backlog {
    fn sub_assign(&mut self, other: Self) {
        self.calls -= other.calls;
        self.tokens -= other.tokens;
    }
}

/// Why a call may not go yet, and when to ask again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    /// Always in the future. `None`: when an attempt ends.
    pub until: Option<Instant>,
    pub reason: Reason,
}
