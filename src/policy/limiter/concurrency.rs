//! A cap on attempts in flight. A bare 429 does not say whether the rate or the concurrency was too high, and no rate
//! fits a concurrency limit for long, since answers vary in length.
//!
//! So a cut takes the number in flight as a cap, and probes above it then confirm or drop it.

use serde::{Deserialize, Serialize};

use super::ledger::Ticket;
use super::time::{FORGET, Seconds};

/// The cap is dropped once this many probes have passed; a likely cap takes more, and is raised by each.
const DISPROOF: (u32, u32) = (2, 4);
/// Refusals within a tenth under the cap lower it, this many times. More of them mean that it is not the cause.
const LOWERINGS: u32 = 6;
/// Refused probes before the cap is reported as a limit.
const CONFIRMATIONS: u32 = 4;
/// Each refused probe multiplies the wait for the next by this, but it is never longer than the cap has stood.
const BACKOFF: f64 = 3.0;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Concurrency {
    cap: Option<Cap>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Cap {
    /// The fewest beside which an attempt was refused.
    base: u32,
    lowerings_left: u32,
    /// What probes have raised it to.
    most: u32,
    /// How far the probe that is out goes above the base, less the attempts that have ended since it left: an answer
    /// on its way back has already freed its slot. Only a probe that keeps a margin proves anything by passing.
    margin: u32,
    passes: u32,
    refused_probes: u32,
    set_at: Seconds,
    refused_at: Seconds,
    next_probe_at: Seconds,
    wait: Seconds,
}

impl Concurrency {
    pub fn cut(&mut self, now: Seconds, in_flight: u32, round: Seconds) {
        self.cap = (in_flight > 0).then_some(Cap {
            lowerings_left: LOWERINGS,
            base: in_flight,
            most: in_flight,
            margin: 0,
            passes: 0,
            refused_probes: 0,
            set_at: now,
            refused_at: now,
            next_probe_at: now + round,
            wait: round,
        });
    }

    /// A later refusal of the cut's burst shows better how many the provider held.
    pub fn correct(&mut self, in_flight: u32) {
        let corrected = |cap| Cap { base: in_flight, most: in_flight, ..cap };
        self.cap = self.cap.filter(|_| in_flight > 0).map(corrected);
    }

    pub fn drop_cap(&mut self) {
        self.cap = None;
    }

    /// Returns whether it dropped the cap.
    pub fn drop_if_disproved(&mut self, now: Seconds) -> bool {
        let is_likely = self.is_likely();
        if let Some(cap) = self.cap.as_mut().filter(|cap| cap.margin > 0 && now >= cap.next_probe_at) {
            cap.base += if is_likely { cap.margin } else { 0 };
            cap.most = cap.most.max(cap.base);
            cap.margin = 0;
            cap.passes += 1;
        }
        self.cap.take_if(|cap| cap.passes >= if is_likely { DISPROOF.1 } else { DISPROOF.0 }).is_some()
    }

    /// Whether probes have borne the cap out so far.
    pub fn is_likely(&self) -> bool {
        self.cap.is_some_and(|cap| cap.refused_probes >= CONFIRMATIONS / 2)
    }

    pub fn cap(&self) -> Option<u32> {
        self.cap.map(|cap| cap.base)
    }

    pub fn confirmed(&self) -> Option<u32> {
        self.cap.filter(|cap| cap.refused_probes >= CONFIRMATIONS).map(|cap| cap.base)
    }

    pub fn ready_at(&self, in_flight: u32) -> Seconds {
        self.cap.filter(|cap| in_flight >= cap.most).map_or(0.0, |cap| cap.next_probe_at)
    }

    /// While the cap is in doubt, each probe goes twice as far above the base.
    pub fn send(&mut self, now: Seconds, beside: u32, round: Seconds) {
        if let Some(cap) = self.cap.as_mut().filter(|cap| beside >= cap.most) {
            cap.most += if cap.refused_probes < 2 { (cap.most - cap.base).max(1) } else { 1 };
            cap.margin = cap.most - cap.base;
            cap.next_probe_at = now + round;
        }
    }

    pub fn finish(&mut self) {
        if let Some(cap) = &mut self.cap {
            cap.margin = cap.margin.saturating_sub(1);
        }
    }

    /// Whether an attempt sent beside so many was a probe.
    pub fn is_probe(&self, beside: u32) -> bool {
        self.cap.is_some_and(|cap| beside >= cap.base)
    }

    /// Whether the cap accounts for a refusal. If so, the next probe waits longer.
    pub fn absorbs(&mut self, now: Seconds, refused: &Ticket, retry_after: Seconds) -> bool {
        let is_near = |cap: &&mut Cap| {
            let may_lower = cap.refused_probes > 0 && cap.lowerings_left > 0;
            refused.beside >= cap.base - if may_lower { cap.base / 10 } else { 0 }
        };
        let Some(cap) = self.cap.as_mut().filter(is_near) else { return false };
        if refused.sent_at >= cap.refused_at {
            cap.wait = (cap.wait * BACKOFF).min(now - cap.set_at).max(retry_after * BACKOFF).min(FORGET);
            cap.passes = 0;
            cap.refused_probes += 1;
            cap.refused_at = now;
        }
        if refused.beside < cap.base {
            cap.base = refused.beside;
            cap.lowerings_left -= 1;
        }
        cap.most = cap.base;
        cap.margin = 0;
        cap.next_probe_at = now + cap.wait;
        true
    }
}
