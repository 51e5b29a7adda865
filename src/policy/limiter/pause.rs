//! The pause after a 429. Calls that all resume at its end are refused together again, and so are processes that all
//! resume at the same moment: it ends at a jittered time, with one trial, and widens from there.

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::time::{LATENESS, Ready, Seconds};
use super::types::Reason;

/// A pause is longer by up to this share, or a second if that is less.
const JITTER: f64 = 0.05;
/// Each call sent after a pause adds this many to a round trip's calls, which about triples them each round trip.
const WIDENING: f64 = 1.3;
/// Once the trial has passed, calls go at no less than this share of a known rate.
const HEAD_START: f64 = 0.3;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pause {
    until: Seconds,
    /// The end of the provider's own Retry-After.
    asked_until: Seconds,
    /// Jitter still to be drawn, at most.
    undrawn: Seconds,
    /// Calls sent since the pause, while they are still being spread.
    resumed: Option<u32>,
    next_at: Seconds,
}

impl Pause {
    pub fn until(&self) -> Seconds {
        self.until
    }

    pub fn asked_until(&self) -> Seconds {
        self.asked_until
    }

    /// When the next call may go, once the pause is over.
    pub fn next_at(&self) -> Seconds {
        self.next_at
    }

    pub fn obey(&mut self, now: Seconds, retry_after: Seconds) {
        self.asked_until = self.asked_until.max(now + retry_after);
        self.start(now, retry_after);
    }

    pub fn start(&mut self, now: Seconds, length: Seconds) {
        if now + length > self.until {
            self.until = now + length;
            self.undrawn = (length * JITTER).min(1.0);
        }
        self.resumed = Some(0);
    }

    pub fn ready(&mut self, rng: &mut impl Rng) -> Ready {
        if self.undrawn > 0.0 {
            self.until += std::mem::take(&mut self.undrawn) * rng.random::<f64>();
        }
        Ready { at: self.until, reason: Reason::Pause }
    }

    pub fn send(&mut self, now: Seconds, round: Seconds, known_rate: Option<f64>) {
        let Some(resumed) = self.resumed else { return };
        let gap = round / (1.0 + WIDENING * f64::from(resumed));
        self.next_at = gap + if resumed == 0 { now } else { self.next_at.max(now - LATENESS / 3.0) };
        let head_start = known_rate.map_or(0.0, |rate| rate * HEAD_START * round / WIDENING) as u32;
        self.resumed = Some(resumed.saturating_add(1).max(head_start));
    }
}
