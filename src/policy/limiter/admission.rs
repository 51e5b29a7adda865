//! Whether the call at the head of a lane's line may go, and what its reply is taken to mean.

use std::time::{Duration, Instant};

use rand::Rng;
use serde::{Deserialize, Serialize};

use super::advertised::Advertised;
use super::ceilings::Ceilings;
use super::learned::{Learned, Refusal};
use super::ledger::{Ledger, Ticket};
use super::ramp::Ramp;
use super::time::{LONGEST_WAIT, Ready, Seconds, TRIAL_EVERY, duration};
use super::types::{Backlog, Cost, Hold, Limits, Reason, Signals, Usage};

/// A prompt has at least this share of its estimated tokens.
const LEAST_OF_ESTIMATE: f64 = 0.7;
/// A measurement is a few percent off, so an advertised limit stands unless what we get is under this share of it.
const CLEARLY_LESS: f64 = 0.8;

/// The limits of one lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limiter {
    /// Only a point to count from, so a copy in another process may have its own.
    #[serde(skip, default = "Instant::now")]
    pub(super) created: Instant,
    latest: Seconds,
    pub(super) ceilings: Ceilings,
    pub(super) advertised: Advertised,
    ramp: Ramp,
    pub(super) learned: Learned,
    pub(super) ledger: Ledger,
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
        let charge = self.ledger.charge(cost);
        let hold = |ready: Ready| Err(Hold { until: Some(now + duration(ready.at - at)), reason: ready.reason });

        let quota = self.advertised.ready(&charge);
        let pause = self.learned.pause.ready(rng);
        let is_trial = quota.later(pause).is_after(at);
        let pause = self.or_trial(pause);
        let limit = (self.learned.ask(at, cost, &self.ledger))
            .later(self.or_trial(quota))
            .later(self.ceilings.ready(self.ledger.most_tokens(cost)));
        if pause.is_after(at) {
            return hold(pause);
        }
        if self.ceilings.is_full(self.ledger.in_flight) {
            return Err(Hold { until: None, reason: Reason::GivenConcurrency });
        }
        if let Some(ready) = [limit, self.ramp.ready()].into_iter().find(|ready| ready.is_after(at)) {
            return hold(ready);
        }

        let ticket = Ticket { is_trial, ..self.ledger.send(at, cost) };
        self.ceilings.send(&ticket);
        self.advertised.send(at, &charge);
        self.ramp.send(at, cost);
        self.learned.send(&ticket, self.ledger.round());
        Ok(ticket)
    }

    /// The headers of a 2xx arrived. The attempt stays in flight until `finished`.
    pub fn accepted(&mut self, now: Instant, ticket: &Ticket, signals: &Signals) {
        if ticket.is_trial {
            // The block was no rate, so nothing that was learned from it holds.
            self.reset(now);
        }
        let now = self.advance(now);
        self.ledger.accept(now);
        self.advertised.observe(now, ticket, signals, &self.ledger);
    }

    /// A 429 ended the attempt. `max_delay` bounds a pause of the limiter's own choosing.
    pub fn refused(&mut self, now: Instant, ticket: Ticket, signals: &Signals, max_delay: Duration) {
        let now = self.end_refused(now, &ticket, signals);
        let charge = self.ledger.charge(ticket.cost);
        // No wait makes room for a call that is larger than the whole quota, so the others need not sit one out.
        let retry_after = signals.retry_after.filter(|_| !self.advertised.is_too_small_for(&charge));
        let refusal = Refusal {
            ticket: &ticket,
            retry_after: retry_after.map(|wait| wait.min(LONGEST_WAIT).as_secs_f64()),
            is_explained: Advertised::explains(signals, &charge),
            max_delay: max_delay.min(LONGEST_WAIT).as_secs_f64(),
        };
        self.learned.refuse(now, &refusal, &mut self.ledger);
    }

    /// A 429 ended the attempt, but says nothing of the lane's rate: it is that request's own, or a fleet's to learn.
    pub fn forget(&mut self, now: Instant, ticket: Ticket, signals: &Signals) {
        let now = self.end_refused(now, &ticket, signals);
        self.learned.excuse(now, &ticket);
    }

    /// The attempt ended in any other way: an answer, a fault or an abort.
    pub fn finished(&mut self, now: Instant, ticket: Ticket, usage: Option<Usage>) {
        self.advance(now);
        self.ledger.end(&ticket);
        self.learned.concurrency.finish();
        if let Some(usage) = usage {
            self.ledger.learn_usage(ticket.cost, usage);
            self.ceilings.settle(&ticket, usage.total());
        }
    }

    /// Forgets pauses and all that was learned or advertised. Ceilings and attempts in flight stay.
    pub fn reset(&mut self, now: Instant) {
        self.advance(now);
        self.advertised = Advertised::default();
        self.learned = Learned::default();
    }

    /// Whether the provider took a call in the last 65 s, or is working on one: then a 429 is a limit, not an outage.
    pub fn is_taking_calls(&self, now: Instant) -> bool {
        self.ledger.is_taking_calls(self.seconds(now))
    }

    /// The end of a pause that the provider asked for.
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        let left = duration(self.learned.pause.asked_until() - self.seconds(now));
        (left.as_micros() > 0).then(|| now + left)
    }

    /// While the provider's word blocks the lane for long, when `admit` lets one call through as a trial. A trial that
    /// is accepted ends the block.
    pub fn trial_at(&self, now: Instant) -> Option<Instant> {
        let at = self.seconds(now);
        let pause = Ready { at: self.learned.pause.asked_until(), reason: Reason::Pause };
        let block = pause.later(self.advertised.ready(&self.ledger.charge(self.ledger.last_cost)));
        let trial = self.or_trial(block);
        (block.is_after(trial.at.max(at))).then(|| now + duration(trial.at - at))
    }

    /// The least that a call must wait, by the provider's word or a given ceiling; never by a learned guess.
    pub fn certain_wait(&self, now: Instant, cost: Cost, ahead: Backlog) -> Duration {
        let now = self.seconds(now);
        let own = f64::from(cost.prompt) * LEAST_OF_ESTIMATE;
        let tokens_ahead = ahead.tokens as f64 * LEAST_OF_ESTIMATE;
        let is_too_large = self.advertised.is_too_small_for(&self.ledger.charge(cost));
        let bounds = [
            self.learned.pause.asked_until(),
            self.ceilings.calls_certain_at(now, ahead.calls),
            // An attempt in flight may yet hand tokens back.
            self.ceilings.tokens_certain_at(now, tokens_ahead + own, self.ledger.in_flight == 0),
            self.advertised.certain_at(ahead.calls as f64 + 1.0, if is_too_large { 0.0 } else { tokens_ahead + own }),
        ];
        duration(bounds.into_iter().fold(now, f64::max) - now)
    }

    /// Whether the prompt is surely larger than a whole minute of a given `tpm`. Of its own limits, the provider is
    /// the judge: the prompt may be cached, or the plan raised.
    pub fn never_fits(&self, cost: Cost) -> bool {
        self.ceilings.given().tpm.is_some_and(|tpm| f64::from(cost.prompt) * LEAST_OF_ESTIMATE > tpm)
    }

    /// The strictest of what was given, advertised and learned.
    pub fn limits(&self) -> Limits {
        let advertised = self.advertised.limits();
        let learned = self.learned.limits(&self.ledger);
        let choose = |advertised: Option<f64>, learned: Option<f64>| {
            learned.filter(|&learned| advertised.is_none_or(|limit| learned < limit * CLEARLY_LESS)).or(advertised)
        };
        let found =
            Limits { rpm: choose(advertised.rpm, learned.rpm), tpm: choose(advertised.tpm, learned.tpm), ..learned };
        found.strictest(self.ceilings.given())
    }

    pub fn in_flight(&self) -> u32 {
        self.ledger.in_flight
    }

    fn end_refused(&mut self, now: Instant, ticket: &Ticket, signals: &Signals) -> Seconds {
        let now = self.advance(now);
        self.ledger.refuse(now, ticket);
        self.ceilings.settle(ticket, 0.0);
        self.advertised.observe(now, ticket, signals, &self.ledger);
        now
    }

    /// A wait that is about over by the next trial, as a Retry-After of a minute is, is sat out.
    fn or_trial(&self, ready: Ready) -> Ready {
        let trial_at = self.ledger.tried_at + TRIAL_EVERY.as_secs_f64();
        if ready.at > trial_at + 2.0 { Ready { at: trial_at, ..ready } } else { ready }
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
