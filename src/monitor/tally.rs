//! One provider's running totals, of a fixed size whatever the traffic or the callers' text.

use std::time::Duration;

use crate::policy::shedding::WaitReason;

/// Upper bounds: from a local model's answer to the default deadline.
pub const BUCKET_MILLIS: [u64; 14] =
    [10, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 20_000, 30_000, 60_000, 180_000, 600_000];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallOutcome {
    Success,
    Cache,
    Fallback,
    Failure,
    Rejected,
    Aborted,
}

impl CallOutcome {
    pub const NAMES: [&str; 6] = ["success", "cache", "fallback", "failure", "rejected", "aborted"];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AttemptResult {
    Success,
    RateLimited,
    ServerError,
    NetworkError,
    Timeout,
    /// A wrong key, or no credit.
    Denied,
    BadRequest,
    /// The caller left, or another attempt won.
    Cancelled,
}

impl AttemptResult {
    pub const NAMES: [&str; 8] =
        ["success", "rate_limited", "server_error", "network_error", "timeout", "denied", "bad_request", "cancelled"];
}

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// Not cumulative. What is over the last bound is only in `count`.
    pub buckets: [u64; BUCKET_MILLIS.len()],
    pub count: u64,
    pub seconds: f64,
}

impl Histogram {
    pub fn record(&mut self, duration: Duration) {
        if let Some(bucket) = BUCKET_MILLIS.iter().position(|&bound| duration <= Duration::from_millis(bound)) {
            self.buckets[bucket] += 1;
        }
        self.count += 1;
        self.seconds += duration.as_secs_f64();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// By `CallOutcome`.
    pub calls: [u64; CallOutcome::NAMES.len()],
    /// By `AttemptResult`.
    pub attempts: [u64; AttemptResult::NAMES.len()],
    pub rate_limits: u64,
    pub retries: u64,
    pub failovers: u64,
    pub hedges: u64,
    pub circuit_opens: u64,
    /// Streams that have begun and not ended.
    pub open_streams: u32,
    pub call_duration: Histogram,
    pub attempt_duration: Histogram,
    pub queue_wait: Histogram,
    pub first_chunk: Histogram,
    /// By what held each call longest.
    pub waits: Vec<Waits>,
}

#[derive(Clone, Debug)]
pub struct Waits {
    pub reason: WaitReason,
    pub calls: u64,
    pub seconds: f64,
}

impl Tally {
    pub fn record_wait(&mut self, reason: WaitReason, waited: Duration) {
        match self.waits.iter_mut().find(|waits| waits.reason == reason) {
            Some(waits) => (waits.calls, waits.seconds) = (waits.calls + 1, waits.seconds + waited.as_secs_f64()),
            None => self.waits.push(Waits { reason, calls: 1, seconds: waited.as_secs_f64() }),
        }
    }
}

/// Allocated on first use, as a process may hold a client for each of many tenants.
#[derive(Clone, Debug, Default)]
pub struct Tallies {
    providers: Vec<Tally>,
    /// Calls that were wrong from the start, and whatever is recorded by hand.
    unassigned: Option<Box<Tally>>,
}

impl Tallies {
    pub fn of(&mut self, provider: Option<usize>) -> &mut Tally {
        let Some(index) = provider else { return self.unassigned.get_or_insert_default() };
        if index >= self.providers.len() {
            self.providers.reserve_exact(index + 1 - self.providers.len());
            self.providers.resize_with(index + 1, Tally::default);
        }
        &mut self.providers[index]
    }

    /// A copy, in which a provider that was never called has zeros.
    pub fn read(&self, provider: usize) -> Tally {
        self.providers.get(provider).cloned().unwrap_or_default()
    }

    pub fn unassigned(&self) -> Option<Tally> {
        self.unassigned.as_deref().cloned()
    }
}
