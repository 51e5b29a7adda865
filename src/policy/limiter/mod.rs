//! Learns a provider's limits, so that calls wait in line here and not in a storm of 429s.
//!
//! A call goes once every gate lets it: the user's `ceilings`, the `advertised` quotas, the cold `ramp`, and what
//! refusals have taught (`learned`). Those are plain values; the `ledger` alone knows of single
//! attempts. `docs/limits.md` gives the rules.

mod advertised;
mod ceilings;
mod learned;
mod ledger;
mod pace;
mod pause;
mod ramp;
mod refusals;
mod shared;
mod slots;
#[cfg(test)]
mod tests;
mod types;

use std::time::{Duration, Instant};

use rand::Rng;
use serde::{Deserialize, Serialize};

use advertised::Advertised;
use ceilings::Ceilings;
use learned::{Learned, Refusal};
use ledger::Ledger;
pub use ledger::Ticket;
use pace::Pace;
use ramp::Ramp;
pub use shared::{Corrections, Lot};
pub use types::{Backlog, Cost, Counts, Hold, Limits, Quota, Reason, Signals, Usage};

/// A length of time, or a moment counted from the limiter's creation.
pub type Seconds = f64;

/// No wait is longer, whatever a provider asks for.
pub const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
/// What has neither held a call nor been heard again for this long is dropped.
const FORGET: Seconds = 600.0;
/// A prompt has at least this share of its estimated tokens.
const LEAST_OF_ESTIMATE: f64 = 0.7;
/// However long the provider says to stay away, one call tries it this often: plans are raised, and headers err.
pub const TRIAL_EVERY: Duration = Duration::from_secs(60);
/// A wait shorter than this is a rounding error.
const NO_WAIT: Seconds = 1e-6;

/// The limits of one lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limiter {
    /// Only a point to count from, so a copy in another process may have its own.
    #[serde(skip, default = "Instant::now")]
    created: Instant,
    latest: Seconds,
    ceilings: Ceilings,
    advertised: Advertised,
    ramp: Ramp,
    learned: Learned,
    ledger: Ledger,
}

impl Limiter {
    pub fn new(now: Instant) -> Self {
        Self {
            created: now,
            latest: 0.0,
            ceilings: Ceilings::default(),
            advertised: Advertised::default(),
            ramp: Ramp::default(),
            learned: Learned::default(),
            ledger: Ledger::default(),
        }
    }

    /// Sets the limits that users gave, at any time.
    pub fn set_ceilings(&mut self, now: Instant, ceilings: Limits) {
        let now = self.advance(now);
        self.ceilings.set(now, ceilings);
    }

    /// Lets the call at the head of the line go, or says when to ask again. Ask again too after any reply.
    pub fn admit(&mut self, now: Instant, cost: Cost, rng: &mut impl Rng) -> Result<Ticket, Hold> {
        let at = self.advance(now);
        let (charge, in_flight) = (self.ledger.charge(cost), self.ledger.in_flight);
        self.learned.pause.draw_jitter(rng);
        let learned = self.learned.ask(at, in_flight);
        let limits = [
            (Reason::GivenRequests, self.ceilings.calls_ready_at(at, 0)),
            (Reason::GivenTokens, self.ceilings.tokens_ready_at(self.ledger.most_tokens(cost))),
            self.or_trial(self.advertised.ready_at(&charge)),
            learned,
        ];
        let gates = [
            self.or_trial((Reason::Pause, self.learned.pause.until())),
            limits.into_iter().fold((Reason::Requests, 0.0), later),
            (Reason::Ramp, self.ramp.ready_at()),
        ];
        let shut = gates.into_iter().find(|(_, ready_at)| ready_at - at > NO_WAIT);
        if self.ceilings.is_full(in_flight) && !matches!(shut, Some((Reason::Pause, _))) {
            return Err(Hold { until: None, reason: Reason::GivenConcurrency });
        }
        if let Some((reason, ready_at)) = shut {
            return Err(Hold { until: Some(now + duration(ready_at - at)), reason });
        }

        let ticket = self.ledger.send(at, cost);
        self.ceilings.send(&ticket);
        self.advertised.send(at, &charge);
        self.ramp.send(at);
        self.learned.send(&ticket, self.ledger.round(), rng);
        Ok(ticket)
    }

    /// The headers of a 2xx arrived. The attempt stays in flight until `finished`.
    pub fn accepted(&mut self, now: Instant, ticket: &Ticket, signals: &Signals) {
        let now = self.advance(now);
        self.ledger.accept(now);
        self.learned.pause.accept(ticket.sent_at);
        self.advertised.observe(now, ticket, signals, &self.ledger);
    }

    /// A 429 ended the attempt. `max_delay` bounds a pause of the limiter's own choosing.
    pub fn refused(&mut self, now: Instant, ticket: Ticket, signals: &Signals, max_delay: Duration) {
        let now = self.advance(now);
        self.ledger.refuse(now, &ticket);
        self.ceilings.settle(&ticket, 0.0);
        self.advertised.observe(now, &ticket, signals, &self.ledger);
        let refusal = Refusal {
            ticket: &ticket,
            retry_after: signals.retry_after.map(|wait| wait.min(LONGEST_WAIT).as_secs_f64()),
            is_explained: Advertised::explains(signals, &self.ledger.charge(ticket.cost)),
            max_delay: max_delay.min(LONGEST_WAIT).as_secs_f64(),
        };
        self.learned.refuse(now, &refusal, &self.ledger);
    }

    /// The attempt ended in any other way: an answer, a fault or an abort.
    pub fn finished(&mut self, now: Instant, ticket: Ticket, usage: Option<Usage>) {
        self.advance(now);
        self.ledger.end(&ticket);
        self.learned.slots.finish();
        if let Some(usage) = usage {
            self.ledger.learn_usage(ticket.cost, usage);
            self.ceilings.settle(&ticket, usage.input as f64 + usage.output as f64);
        }
    }

    /// Whether the provider took a call in the last 65 s, or is working on one: then a 429 is a limit, not an outage.
    pub fn is_taking_calls(&self, now: Instant) -> bool {
        self.ledger.is_taking_calls(self.seconds(now))
    }

    /// The end of a pause that the provider asked for.
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        let left = self.learned.pause.asked_until() - self.seconds(now);
        (left > NO_WAIT).then(|| now + duration(left))
    }

    /// The least that a call must wait, by the provider's word or a given ceiling; never by a learned guess.
    pub fn certain_wait(&self, now: Instant, cost: Cost, ahead: Backlog) -> Duration {
        let now = self.seconds(now);
        let tokens = least_tokens(cost);
        let tokens_ahead = ahead.tokens as f64 * LEAST_OF_ESTIMATE;
        // The provider decides on a prompt over its whole limit, so that one proves no wait.
        let own_tokens = if self.advertised.tpm().is_some_and(|tpm| tokens > tpm) { 0.0 } else { tokens };
        let bounds = [
            self.learned.pause.asked_until(),
            self.ceilings.calls_ready_at(now, ahead.calls),
            self.ceilings.tokens_certain_at(now, tokens_ahead),
            // An attempt in flight may yet hand tokens back.
            if self.ledger.in_flight == 0 { self.ceilings.tokens_ready_at(tokens) } else { 0.0 },
            self.advertised.certain_at(ahead.calls as f64 + 1.0, tokens_ahead + own_tokens),
        ];
        duration(bounds.into_iter().fold(now, f64::max) - now)
    }

    /// While the provider's word blocks the lane for long, when `admit` lets one call through as a trial. It may have
    /// passed. A trial that is accepted ends the block.
    pub fn trial_at(&self, now: Instant) -> Option<Instant> {
        let at = self.seconds(now);
        let (_, quota_back_at) = self.advertised.ready_at(&self.ledger.charge(self.ledger.last_cost));
        let blocked_until = self.learned.pause.asked_until().max(quota_back_at);
        let trial_at = self.next_trial();
        (blocked_until > trial_at.max(at) + 1.0).then(|| now + duration((trial_at - at).max(0.0)))
    }

    /// Forgets pauses and all that was learned or advertised. Ceilings and attempts in flight stay.
    pub fn reset(&mut self, now: Instant) {
        self.advance(now);
        self.advertised = Advertised::default();
        self.learned = Learned::default();
    }

    /// Whether the prompt is surely larger than a whole minute of a given `tpm`. Of its own limits, the provider is
    /// the judge: the prompt may be cached, or the plan raised.
    pub fn never_fits(&self, cost: Cost) -> bool {
        self.ceilings.given().tpm.is_some_and(|tpm| least_tokens(cost) > tpm)
    }

    /// The strictest of what was given, advertised and learned.
    pub fn limits(&self) -> Limits {
        let (given, max_concurrent) = (self.ceilings.given(), self.learned.slots.confirmed());
        let learned = self.learned.pace.filter(Pace::is_measured).map(|pace| pace.rate() * 60.0);
        // A measurement is a few percent off, so an advertised figure stands unless it is clearly not what we get.
        let advertised = self.advertised.rpm();
        let learned = learned.filter(|rpm| advertised.is_none_or(|advertised| *rpm < advertised * 0.8));
        Limits {
            rpm: [given.rpm, advertised, learned].into_iter().flatten().reduce(f64::min),
            tpm: [given.tpm, self.advertised.tpm()].into_iter().flatten().reduce(f64::min),
            max_concurrent: [given.max_concurrent, max_concurrent].into_iter().flatten().min(),
        }
    }

    pub fn in_flight(&self) -> u32 {
        self.ledger.in_flight
    }

    fn next_trial(&self) -> Seconds {
        self.ledger.tried_at + TRIAL_EVERY.as_secs_f64()
    }

    /// A wait that is about over by the next trial is sat out.
    fn or_trial(&self, (reason, ready_at): (Reason, Seconds)) -> (Reason, Seconds) {
        (reason, if ready_at > self.next_trial() + 1.0 { self.next_trial() } else { ready_at })
    }

    /// Never runs backwards, though callers on several threads may read the clock before they take the lock.
    fn seconds(&self, now: Instant) -> Seconds {
        now.saturating_duration_since(self.created).as_secs_f64().max(self.latest)
    }

    fn advance(&mut self, now: Instant) -> Seconds {
        let now = self.seconds(now);
        self.latest = now;
        self.learned.advance(now, &self.ledger, self.advertised.call_rate());
        now
    }
}

fn later(a: (Reason, Seconds), b: (Reason, Seconds)) -> (Reason, Seconds) {
    if b.1 > a.1 { b } else { a }
}

fn least_tokens(cost: Cost) -> f64 {
    f64::from(cost.prompt) * LEAST_OF_ESTIMATE
}

fn duration(wait: Seconds) -> Duration {
    Duration::try_from_secs_f64(wait).map_or(LONGEST_WAIT, |wait| wait.min(LONGEST_WAIT))
}
