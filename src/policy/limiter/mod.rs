//! Learns a provider's limits, so that calls wait in line here and not in a storm of 429s.
//!
//! A call goes once every gate lets it: the user's `ceilings`, the `advertised` quotas, the cold `ramp`, and what
//! refusals have taught (`pause`, `pace`, `slots`). Those are plain values; the `ledger` alone knows of single
//! attempts. `docs/limits.md` gives the rules.

mod advertised;
mod ceilings;
mod ledger;
mod pace;
mod pause;
mod ramp;
mod slots;
mod types;

use std::time::{Duration, Instant};

use rand::Rng;

use advertised::Advertised;
use ceilings::Ceilings;
use ledger::Ledger;
pub use ledger::Ticket;
use pace::{Mark, Pace};
use pause::Pause;
use ramp::Ramp;
use slots::Slots;
pub use types::{Cost, Counts, Hold, Limits, Quota, Reason, Signals, Usage};

/// A length of time, or a moment counted from the limiter's creation.
type Seconds = f64;

/// No wait is longer, whatever a provider asks for.
pub const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
/// What has neither held a call nor been heard again for this long is dropped.
const FORGET: Seconds = 600.0;
/// A refusal is alone if no other came within this many sends.
const LONE_SENDS: u64 = 10;
/// A prompt has at least this share of its estimated tokens.
const LEAST_OF_ESTIMATE: f64 = 0.7;
/// A wait shorter than this is a rounding error.
const NO_WAIT: Seconds = 1e-6;

/// The limits of one lane.
#[derive(Clone, Debug)]
pub struct Limiter {
    created: Instant,
    latest: Seconds,
    ceilings: Ceilings,
    advertised: Advertised,
    ramp: Ramp,
    pause: Pause,
    pace: Option<Pace>,
    slots: Option<Slots>,
    ledger: Ledger,
    refusals: Refusals,
}

/// The latest burst of refusals.
#[derive(Clone, Copy, Debug, Default)]
struct Refusals {
    began_at: Seconds,
    /// The first attempt sent after the lane reacted. Refusals of earlier ones are old news.
    trial: u64,
    /// Whether the reaction was a cut.
    was_cut: bool,
    last_refused: Option<u64>,
}

impl Limiter {
    pub fn new(now: Instant) -> Self {
        Self {
            created: now,
            latest: 0.0,
            ceilings: Ceilings::default(),
            advertised: Advertised::default(),
            ramp: Ramp::default(),
            pause: Pause::default(),
            pace: None,
            slots: None,
            ledger: Ledger::default(),
            refusals: Refusals::default(),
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
        self.pause.draw_jitter(rng);
        let limits = [
            self.ceilings.calls_ready_at(at, 0),
            self.ceilings.tokens_ready_at(self.ledger.most_tokens(cost)),
            self.advertised.ready_at(&charge),
            self.pause.next_at(),
            self.pace.as_mut().map_or(0.0, Pace::ask),
            self.slots.map_or(0.0, |slots| slots.ready_at(in_flight)),
        ];
        let gates = [
            (Reason::Pause, self.pause.until()),
            (Reason::Limit, limits.into_iter().fold(0.0, f64::max)),
            (Reason::Ramp, self.ramp.ready_at()),
        ];
        let shut = gates.into_iter().find(|(_, ready_at)| ready_at - at > NO_WAIT);
        if self.ceilings.is_full(in_flight) && !matches!(shut, Some((Reason::Pause, _))) {
            return Err(Hold { until: None, reason: Reason::Limit });
        }
        if let Some((reason, ready_at)) = shut {
            return Err(Hold { until: Some(now + duration(ready_at - at)), reason });
        }

        let (ticket, round) = (self.ledger.send(at, cost), self.ledger.round());
        self.ceilings.send(&ticket);
        self.advertised.send(at, &charge);
        self.ramp.send(at);
        self.pause.send(at, round, rng);
        if let Some(pace) = &mut self.pace {
            pace.send();
        }
        if let Some(slots) = &mut self.slots {
            slots.send(at, in_flight, round);
        }
        Ok(ticket)
    }

    /// The headers of a 2xx arrived. The attempt stays in flight until `finished`.
    pub fn accepted(&mut self, now: Instant, ticket: &Ticket, signals: &Signals) {
        let now = self.advance(now);
        self.ledger.accept(now);
        self.advertised.observe(now, ticket, signals, &self.ledger);
    }

    /// A 429 ended the attempt. `max_delay` bounds a pause of the limiter's own choosing.
    pub fn refused(&mut self, now: Instant, ticket: Ticket, signals: &Signals, max_delay: Duration) {
        let now = self.advance(now);
        self.ledger.refuse(now, &ticket);
        self.ceilings.settle(&ticket, 0.0);
        self.advertised.observe(now, &ticket, signals, &self.ledger);
        let retry_after = signals.retry_after.map(|wait| wait.min(LONGEST_WAIT).as_secs_f64());
        if let Some(wait) = retry_after {
            self.pause.obey(now, wait);
        }

        let mark = Mark { at: ticket.sent_at, taken: self.ledger.taken_before(&ticket), burst: ticket.burst.into() };
        let previous = self.refusals.last_refused.replace(ticket.number);
        let is_lone = previous.is_none_or(|number| number.abs_diff(ticket.number) > LONE_SENDS);
        let is_trial = self.refusals.was_cut && ticket.number == self.refusals.trial;

        if ticket.number < self.refusals.trial {
            if let Some(pace) = self.pace.as_mut().filter(|_| self.refusals.was_cut) {
                pace.refine(mark);
                self.cap_slots(now, &ticket);
            }
        } else if self.slots.as_mut().is_some_and(|s| s.absorbs(now, ticket.beside, retry_after.unwrap_or(0.0))) {
            self.refusals.trial += u64::from(is_trial);
        } else if is_trial {
            self.slots = None;
            self.back_off(now, retry_after, max_delay);
        } else if is_lone && Advertised::explains(signals, &self.ledger.charge(ticket.cost)) {
            // The copy of that quota now holds calls back, and knows better than a cut how long for.
            (self.refusals.trial, self.refusals.was_cut) = (self.ledger.sent, false);
        } else if !is_lone || retry_after.is_some() || self.pace.is_some_and(|pace| pace.is_due(mark)) {
            self.cut(now, mark);
            self.cap_slots(now, &ticket);
            if retry_after.is_some() || !self.pace.is_some_and(|pace| pace.is_measured()) {
                self.back_off(now, retry_after, max_delay);
            }
        }
    }

    /// The attempt ended in any other way: an answer, a fault or an abort.
    pub fn finished(&mut self, now: Instant, ticket: Ticket, usage: Option<Usage>) {
        self.advance(now);
        self.ledger.end(&ticket);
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
        let left = self.pause.asked_until() - self.seconds(now);
        (left > NO_WAIT).then(|| now + duration(left))
    }

    /// The least that a call must wait, by the provider's word or a given ceiling; never by a learned guess.
    pub fn certain_wait(&self, now: Instant, cost: Cost, calls_ahead: usize) -> Duration {
        let (now, tokens) = (self.seconds(now), least_tokens(cost));
        let bounds = [
            self.pause.asked_until(),
            self.ceilings.calls_ready_at(now, calls_ahead),
            // An attempt in flight may yet hand tokens back.
            if self.ledger.in_flight == 0 { self.ceilings.tokens_ready_at(tokens) } else { 0.0 },
            self.advertised.certain_at(calls_ahead as f64 + 1.0, tokens),
        ];
        duration(bounds.into_iter().fold(now, f64::max) - now)
    }

    /// Whether the prompt is surely larger than a whole minute's tokens.
    pub fn never_fits(&self, cost: Cost) -> bool {
        self.limits().tpm.is_some_and(|tpm| least_tokens(cost) > tpm)
    }

    /// The strictest of what was given, advertised and learned.
    pub fn limits(&self) -> Limits {
        let (given, max_concurrent) = (self.ceilings.given(), self.slots.and_then(|slots| slots.confirmed()));
        let learned = self.pace.filter(Pace::is_measured).map(|pace| pace.rate() * 60.0);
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

    fn cut(&mut self, now: Seconds, mark: Mark) {
        match &mut self.pace {
            Some(pace) => pace.cut(mark),
            None => self.pace = Some(Pace::new(now, mark)),
        }
        self.refusals = Refusals { began_at: mark.at, trial: self.ledger.sent, was_cut: true, ..self.refusals };
    }

    fn cap_slots(&mut self, now: Seconds, refused: &Ticket) {
        let cap = self.ledger.working_beside(refused).max(self.ledger.in_flight);
        self.slots = Slots::new(now, cap, self.ledger.round());
    }

    /// Pauses before a trial: as long as the provider asks, else longer the longer it has been refusing.
    fn back_off(&mut self, now: Seconds, retry_after: Option<Seconds>, max_delay: Duration) {
        let Some(pace) = &mut self.pace else { return };
        let own = ((now - self.refusals.began_at) * 0.6).max(1.0 / pace.rate()).max(self.ledger.round() / 2.0);
        let wait = retry_after.filter(|wait| *wait > 0.0).unwrap_or(own.min(max_delay.as_secs_f64()));
        self.pause.start(now, wait);
        pace.shut_until(now + wait);
        self.refusals.trial = self.ledger.sent;
    }

    /// Never runs backwards, though callers on several threads may read the clock before they take the lock.
    fn seconds(&self, now: Instant) -> Seconds {
        now.saturating_duration_since(self.created).as_secs_f64().max(self.latest)
    }

    fn advance(&mut self, now: Instant) -> Seconds {
        let now = self.seconds(now);
        self.latest = now;
        if let Some(pace) = &mut self.pace {
            pace.advance(now, self.pause.until().max(self.pause.next_at()), self.advertised.call_rate());
        }
        self.pace.take_if(|pace| pace.is_forgotten(now));
        if self.slots.take_if(|slots| slots.is_disproved(now)).is_some() {
            // Credit was saved up behind the cap.
        }
        now
    }
}

fn least_tokens(cost: Cost) -> f64 {
    f64::from(cost.prompt) * LEAST_OF_ESTIMATE
}

fn duration(wait: Seconds) -> Duration {
    Duration::try_from_secs_f64(wait).map_or(LONGEST_WAIT, |wait| wait.min(LONGEST_WAIT))
}
