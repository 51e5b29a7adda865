//! The clients' backoff and breaker, for a function that JavaScript runs itself.

use std::time::{Duration, Instant};

use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::options::{Checked, Fields, read_backoff, read_rng};
use crate::policy::backoff::Backoff;
use crate::policy::breaker::{Breaker, BreakerConfig, Clearance};

pub enum Verdict {
    RetryIn(Duration),
    /// A 4xx: the caller's own fault, which neither a retry nor the circuit can mend.
    NotRetried,
    Exhausted,
}

pub struct RetryHandler {
    pub breaker: Breaker,
    backoff: Backoff,
    max_attempts: u32,
    rng: ChaCha8Rng,
    in_flight: FxHashMap<u32, Clearance>,
}

impl RetryHandler {
    pub fn new(options: &str) -> Checked<Self> {
        Fields::parse(options)?.read_all(|fields| {
            let failures_in_a_row = fields.count("circuitBreakerThreshold", 1)?.unwrap_or(3);
            let reset = fields.delay("circuitResetTimeout")?.unwrap_or(Duration::from_secs(60));
            let config = BreakerConfig { failures_in_a_row, reset: (reset, reset), ..BreakerConfig::disabled() };
            Ok(Self {
                breaker: Breaker::new(config),
                backoff: read_backoff(fields, Backoff::default())?,
                max_attempts: fields.count("maxAttempts", 1)?.unwrap_or(5),
                rng: read_rng(fields)?,
                in_flight: FxHashMap::default(),
            })
        })
    }

    /// False if the circuit lets no attempt through.
    pub fn begin(&mut self, now: Instant, id: u32) -> bool {
        let Some(clearance) = self.breaker.admit(now) else { return false };
        self.in_flight.insert(id, clearance);
        true
    }

    pub fn succeeded(&mut self, now: Instant, id: u32) {
        if let Some(clearance) = self.in_flight.remove(&id) {
            self.breaker.succeeded(now, clearance);
        }
    }

    /// The attempt is over and says nothing, as after an abort.
    pub fn ended(&mut self, now: Instant, id: u32) -> Option<Clearance> {
        self.in_flight.remove(&id).inspect(|&clearance| self.breaker.ended(now, clearance))
    }

    /// `attempts` includes the one that failed.
    pub fn failed(&mut self, now: Instant, id: u32, attempts: u32, status: Option<u32>) -> Verdict {
        let Some(clearance) = self.ended(now, id).filter(|_| !matches!(status, Some(400..500))) else {
            return Verdict::NotRetried;
        };
        if attempts < self.max_attempts && !clearance.is_trial {
            return Verdict::RetryIn(self.backoff.delay(attempts.saturating_sub(1), &mut self.rng));
        }
        self.breaker.failed(now, clearance);
        Verdict::Exhausted
    }
}
