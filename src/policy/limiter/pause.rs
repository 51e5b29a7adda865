//! The pause after a 429. Calls that all resume at its end are refused together again, and so are processes that all
//! resume at the same moment: it ends at a jittered time, with one trial, and widens from there.

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::Seconds;

/// A pause is longer by up to this share, or this time if that is less.
const JITTER: (f64, Seconds) = (0.05, 1.0);
/// Each call sent after a pause adds this many to a round trip's calls, which about triples them each round trip.
const WIDENING: f64 = 1.3;
/// Once the trial has passed, calls go at no less than this share of a known rate.
const HEAD_START: f64 = 0.3;
/// Spacing finer than this is no longer worth keeping.
const FINEST_GAP: Seconds = 1e-4;
/// How much lateness of a timer the next calls may make up.
const LATENESS: Seconds = 0.003;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pause {
    until: Seconds,
    /// The end of the provider's own Retry-After.
    asked_until: Seconds,
    began_at: Seconds,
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

    pub fn obey(&mut self, now: Seconds, retry_after: Seconds) {
        self.asked_until = self.asked_until.max(now + retry_after);
        self.start(now, retry_after);
    }

    pub fn start(&mut self, now: Seconds, length: Seconds) {
        if now + length > self.until {
            self.until = now + length;
            self.began_at = now;
            self.undrawn = (length * JITTER.0).min(JITTER.1);
        }
        self.resumed = Some(0);
    }

    pub fn began_at(&self) -> Seconds {
        self.began_at
    }

    /// An attempt that left during the pause was its trial.
    pub fn accept(&mut self, sent_at: Seconds) {
        if sent_at > self.began_at + 1.0 && sent_at < self.until {
            self.until = sent_at;
            self.asked_until = self.asked_until.min(sent_at);
        }
    }

    pub fn draw_jitter(&mut self, rng: &mut impl Rng) {
        if self.undrawn > 0.0 {
            self.until += std::mem::take(&mut self.undrawn) * rng.random::<f64>();
        }
    }

    pub fn next_at(&self) -> Seconds {
        self.next_at
    }

    pub fn send(&mut self, now: Seconds, round: Seconds, known_rate: Option<f64>, rng: &mut impl Rng) {
        let Some(resumed) = self.resumed else { return };
        let gap = round / (1.0 + WIDENING * f64::from(resumed));
        self.next_at = match resumed {
            0 => now + gap,
            _ => self.next_at.max(now - LATENESS) + gap * (0.5 + rng.random::<f64>()),
        };
        let head_start = known_rate.map_or(0.0, |rate| rate * HEAD_START * round / WIDENING) as u32;
        self.resumed = (gap > FINEST_GAP).then(|| resumed.saturating_add(1).max(head_start));
    }
}
