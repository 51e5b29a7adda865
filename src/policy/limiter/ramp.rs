//! The cold ramp. A backlog sent at once to an unknown limit is refused almost whole, before the first 429 is back.
//!
//! It goes by time, not by answers, which take seconds; and it widens with use, so a busy lane does not feel it.

use serde::{Deserialize, Serialize};

use super::time::{MINUTE, Ready, Seconds};
use super::types::{Cost, Reason};

/// Sent at once, and then a wait in which a small limit can refuse some of them.
const OPENING_CALLS: f64 = 32.0;
const OPENING_WAIT: Seconds = 0.1;
/// Calls a second for the first `STEADY_CALLS`. Steady, since growth overshoots where refusals are slow.
const STEADY_RATE: f64 = 800.0;
const STEADY_CALLS: f64 = 400.0;
/// Each further call adds this many calls a second: the rate doubles every 0.17 s.
const GROWTH: f64 = 4.0;
/// A prompt of more tokens than this counts as several calls, since it is a limit on tokens that those will meet.
const CALL_TOKENS: f64 = 500.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ramp {
    /// Calls sent in about the last minute.
    warmth: f64,
    credit: f64,
    /// When `credit` held; in the future during the opening wait.
    at: Seconds,
}

impl Default for Ramp {
    fn default() -> Self {
        Self { warmth: 0.0, credit: OPENING_CALLS, at: 0.0 }
    }
}

impl Ramp {
    pub fn ready(&self) -> Ready {
        let at = if self.credit >= 1.0 { 0.0 } else { self.at + (1.0 - self.credit) / self.rate() };
        Ready { at, reason: Reason::Ramp }
    }

    pub fn send(&mut self, now: Seconds, cost: Cost) {
        if now >= self.at {
            self.warmth *= ((self.at - now) / MINUTE).exp();
            self.credit = (self.credit + (now - self.at) * self.rate()).min(OPENING_CALLS + self.proven());
            let opens = self.warmth < OPENING_CALLS / 2.0 && self.credit >= OPENING_CALLS;
            self.at = if opens { now + OPENING_WAIT } else { now };
        }
        // However large, one prompt leaves room for others.
        let calls = (f64::from(cost.prompt) / CALL_TOKENS).clamp(1.0, OPENING_CALLS / 2.0);
        self.credit -= calls;
        self.warmth += calls.sqrt();
    }

    fn proven(&self) -> f64 {
        (self.warmth - STEADY_CALLS).max(0.0)
    }

    fn rate(&self) -> f64 {
        STEADY_RATE + GROWTH * self.proven()
    }
}
