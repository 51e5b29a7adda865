//! A copy of each quota that the provider advertises, so that a call waits here and is not refused there.
//!
//! A header is as old as its request, which may be a minute. It is dated by when that was sent, and everything sent
//! since is subtracted.

use serde::{Deserialize, Serialize};

use super::ledger::{Charge, Ledger, Ticket};
use super::time::{FORGET, Ready, Seconds};
use super::types::{Counts, Limits, Quota, Reason, Signals};

/// Refill left unspent, since attempts do not arrive with quite the spacing they left with.
const MARGIN: Seconds = 0.08;
/// Bounds on how far headers may correct our estimates: cached prompts cost little, other users of the key add.
const SCALE: (f64, f64) = (0.05, 4.0);
/// A correction is measured over this share of the limit, which evens out rounding and reordering.
const SCALE_SPAN: f64 = 0.1;
/// A call that seems larger than a whole quota may be cached, or the plan raised. It goes for this share of the quota.
const OVERSIZED_SHARE: f64 = 0.05;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Advertised {
    /// Requests, tokens and output tokens.
    mirrors: [Option<Box<Mirror>>; 3],
}

impl Advertised {
    pub fn observe(&mut self, now: Seconds, ticket: &Ticket, signals: &Signals, ledger: &Ledger) {
        for (mirror, quota) in self.mirrors.iter_mut().zip(quotas(signals)) {
            let Some(quota) = quota else { continue };
            let reading = Reading::new(quota, ticket);
            match mirror {
                Some(mirror) if mirror.latest.quota.counts == quota.counts => mirror.observe(now, reading, ledger),
                _ => *mirror = Some(Box::new(Mirror::new(now, reading, ledger))),
            }
        }
    }

    /// Whether a refusal's own headers show a quota too low for the call.
    pub fn explains(signals: &Signals, charge: &Charge) -> bool {
        quotas(signals).iter().flatten().any(|quota| quota.remaining < charge.of(quota.counts).max(1.0))
    }

    pub fn ready(&self, charge: &Charge) -> Ready {
        self.all().map(|mirror| mirror.ready(charge)).fold(Ready::NOW, Ready::later)
    }

    pub fn is_too_small_for(&self, charge: &Charge) -> bool {
        self.all().any(|mirror| charge.of(mirror.latest.quota.counts) > mirror.latest.quota.limit)
    }

    /// Whether at least this share of every quota is left.
    pub fn has_left(&self, now: Seconds, share: f64) -> bool {
        self.all().all(|it| it.level + (now - it.level_at) * it.latest.refill() >= it.latest.quota.limit * share)
    }

    pub fn send(&mut self, now: Seconds, charge: &Charge) {
        for slot in &mut self.mirrors {
            // Some limits show only in refusals, so no later reply would tell that they have risen.
            slot.take_if(|mirror| now - mirror.heard_at > FORGET);
            if let Some(mirror) = slot {
                mirror.send(now, charge);
            }
        }
    }

    /// The soonest that the provider's own figures allow so many calls, and so many prompt tokens.
    pub fn certain_at(&self, calls: f64, tokens: f64) -> Seconds {
        let scale = self.mirrors[1].as_ref().map_or(1.0, |mirror| mirror.scale().min(1.0));
        let needs = self.mirrors.iter().zip([calls, tokens * scale]);
        needs.filter_map(|(mirror, need)| Some(mirror.as_ref()?.latest.certain_at(need))).fold(0.0, f64::max)
    }

    /// Calls a second that the provider says it can sustain.
    pub fn call_rate(&self) -> Option<f64> {
        let latest = &self.mirrors[0].as_ref()?.latest;
        latest.quota.per_minute().map(|_| latest.best_refill())
    }

    pub fn limits(&self) -> Limits {
        Limits { rpm: self.per_minute(0), tpm: self.per_minute(1), max_concurrent: None }
    }

    fn per_minute(&self, index: usize) -> Option<f64> {
        self.mirrors[index].as_ref()?.latest.quota.per_minute()
    }

    fn all(&self) -> impl Iterator<Item = &Mirror> {
        self.mirrors.iter().flatten().map(Box::as_ref)
    }
}

fn quotas(signals: &Signals) -> [Option<Quota>; 3] {
    [signals.requests, signals.tokens, signals.output_tokens]
}

/// A quota, and where our own books stood when the request that reported it was sent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Reading {
    quota: Quota,
    at: Seconds,
    number: u64,
    spent: f64,
    refusals: u32,
}

impl Reading {
    fn new(quota: Quota, ticket: &Ticket) -> Self {
        let spent = ticket.total.of(quota.counts);
        Self { quota, at: ticket.sent_at, number: ticket.number, spent, refusals: ticket.refusals_before }
    }

    fn refill(&self) -> f64 {
        self.quota.limit / self.quota.period.as_secs_f64()
    }

    /// A fixed window, or a period under a minute, gives back sooner than a steady refill; its reset time shows that.
    fn best_refill(&self) -> f64 {
        let Quota { limit, remaining, reset, .. } = self.quota;
        reset.map_or(0.0, |reset| (limit - remaining - 1.0) / reset.as_secs_f64()).max(self.refill())
    }

    fn certain_at(&self, need: f64) -> Seconds {
        let Quota { limit, remaining, reset, .. } = self.quota;
        // Unless the reset time rules it out, a new window may begin at any moment. `remaining` is rounded down.
        let windfall = if reset.is_some() && need <= limit { 0.0 } else { limit };
        self.at + (need - remaining - 1.0 - windfall) / self.best_refill()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Mirror {
    latest: Reading,
    heard_at: Seconds,
    level: f64,
    level_at: Seconds,
    /// When refill was last lost to a full bucket.
    full_at: Seconds,
    /// What the quota really loses for each unit that we estimate, and the reading that this is next measured from.
    measured_scale: f64,
    scale_from: Reading,
}

impl Mirror {
    fn new(now: Seconds, reading: Reading, ledger: &Ledger) -> Self {
        let mut mirror = Self {
            latest: reading,
            heard_at: now,
            level: 0.0,
            level_at: now,
            full_at: 0.0,
            measured_scale: 1.0,
            scale_from: reading,
        };
        mirror.level = mirror.level_by_latest(now, ledger);
        mirror
    }

    fn observe(&mut self, now: Seconds, reading: Reading, ledger: &Ledger) {
        if reading.number < self.latest.number {
            return;
        }
        self.advance(now);
        self.rescale(reading, ledger.refusals);
        let lost_refill = self.full_at > reading.at && reading.quota.limit == self.latest.quota.limit;
        self.latest = reading;
        self.heard_at = now;
        let level = self.level_by_latest(now, ledger);
        self.level = if lost_refill { level.min(self.level) } else { level };
    }

    fn level_by_latest(&self, now: Seconds, ledger: &Ledger) -> f64 {
        let Reading { quota, at, spent, .. } = self.latest;
        let spent_since = (ledger.total.of(quota.counts) - spent) * self.scale();
        (quota.remaining + (now - at) * self.latest.refill() - spent_since).clamp(-quota.limit, quota.limit)
    }

    /// Headers are rounded, and a large call that is short by a hundredth is refused: what may be noise is ignored.
    fn scale(&self) -> f64 {
        if (0.75..1.1).contains(&self.measured_scale) { 1.0 } else { self.measured_scale }
    }

    fn rescale(&mut self, to: Reading, refusals: u32) {
        let from = self.scale_from;
        let limit = to.quota.limit;
        let estimated = to.spent - from.spent;
        let refilled = (to.at - from.at) * to.refill();
        // A bucket that may have been full hides what was drawn from it, and a refused attempt may not have drawn.
        let is_telling =
            from.quota.remaining + refilled < limit && from.refusals == refusals && from.quota.limit == limit;
        if !is_telling {
            self.scale_from = to;
        } else if estimated >= (limit * SCALE_SPAN).max(24.0) {
            let drawn = from.quota.remaining + refilled - to.quota.remaining;
            self.measured_scale = self.measured_scale.midpoint((drawn / estimated).clamp(SCALE.0, SCALE.1));
            self.scale_from = to;
        }
    }

    fn advance(&mut self, now: Seconds) {
        self.level += (now - self.level_at) * self.latest.refill();
        self.level_at = now;
        if self.level >= self.latest.quota.limit {
            self.level = self.latest.quota.limit;
            self.full_at = now;
        }
    }

    fn need(&self, charge: &Charge) -> f64 {
        let Quota { counts, limit, .. } = self.latest.quota;
        let need = charge.of(counts) * self.scale();
        if charge.of(counts) > limit { limit * OVERSIZED_SHARE } else { need.min(limit) }
    }

    fn ready(&self, charge: &Charge) -> Ready {
        let short = (self.need(charge) - self.level) / self.latest.refill() + MARGIN;
        let reason = if self.latest.quota.counts == Counts::Requests { Reason::Requests } else { Reason::Tokens };
        Ready { at: if short > 0.0 { self.level_at + short } else { 0.0 }, reason }
    }

    fn send(&mut self, now: Seconds, charge: &Charge) {
        self.advance(now);
        self.level -= self.need(charge);
    }
}
