//! A cap on attempts in flight. A bare 429 does not say whether the rate or the concurrency was too high, and no rate
//! fits a concurrency limit for long, since answers vary in length.
//!
//! So every cut takes the number in flight as a cap, and probes above it then confirm or drop it.

use super::Seconds;

/// The cap is dropped once this many probes pass, each one higher than the last.
const PROBES: u32 = 2;
/// Probes refused in a row before the cap is reported as a limit.
const CONFIRMATIONS: u32 = 3;
const LONGEST_WAIT: Seconds = 60.0;

#[derive(Clone, Copy, Debug)]
pub struct Slots {
    cap: u32,
    /// Probes sent above the cap since one was last refused.
    probes: u32,
    refused_probes: u32,
    next_probe_at: Seconds,
    wait: Seconds,
}

impl Slots {
    /// `None` if the provider refused with nothing in flight.
    pub fn new(now: Seconds, cap: u32, round: Seconds) -> Option<Self> {
        (cap > 0).then_some(Self { cap, probes: 0, refused_probes: 0, next_probe_at: now + round, wait: round })
    }

    pub fn confirmed(&self) -> Option<u32> {
        (self.refused_probes >= CONFIRMATIONS).then_some(self.cap)
    }

    pub fn is_disproved(&self, now: Seconds) -> bool {
        self.probes >= PROBES && now >= self.next_probe_at
    }

    pub fn ready_at(&self, in_flight: u32) -> Seconds {
        if in_flight < self.cap + self.probes { 0.0 } else { self.next_probe_at }
    }

    pub fn send(&mut self, now: Seconds, beside: u32, round: Seconds) {
        if beside >= self.cap + self.probes {
            self.probes += 1;
            self.next_probe_at = now + round;
        }
    }

    /// Whether the cap accounts for the refusal of an attempt sent beside so many. If so, the next probe waits longer.
    pub fn absorbs(&mut self, now: Seconds, beside: u32, retry_after: Seconds) -> bool {
        if beside >= self.cap && self.probes > 0 {
            self.wait = (self.wait.max(retry_after) * 2.0).min(LONGEST_WAIT);
            self.next_probe_at = now + self.wait;
            self.refused_probes += 1;
            self.probes = 0;
        }
        beside >= self.cap
    }
}
