//! Who goes next, and who cannot go in time. Only the head of the line is ever offered to the throttle, so a large
//! call is not starved by small ones.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rand_chacha::ChaCha8Rng;

use super::admission::{AdmissionRequest, Denial, Held};
use super::occupancy::Occupancy;
use super::queue::{Entry, Queue};
use super::throttle::Throttle;
use crate::engine::waiter::{Grant, Position, Shed, WAKES_PER_TURN, Waiter, Wake, wake_in_turns};
use crate::policy::latency::{Latencies, Latency};
use crate::policy::limiter::{Backlog, Cost, Hold, LONGEST_WAIT, Reason};
use crate::policy::retry_budget::RetryBudget;
use crate::policy::shedding::{Forecast, WaitReason, worth_waiting};
use crate::policy::streak::Replies;
use crate::policy::usual_output::UsualOutput;

/// Those in line are looked over this often, and less often by the second figure for each of them.
const REVIEW_EVERY: (Duration, Duration) = (Duration::from_millis(250), Duration::from_micros(50));
/// A fresh trial is sought among so many from the head.
const TRIAL_CHOICES: usize = 64;

pub struct Line {
    pub throttle: Throttle,
    pub queue: Queue,
    pub occupancy: Occupancy,
    pub retry_budget: RetryBudget,
    pub replies: Replies,
    /// The latest 429 was not its call's first. The next attempt is then a call that has been refused less, so that
    /// requests which always draw one cannot take every trial.
    pub wants_fresh_trial: bool,
    /// To a whole answer, and to a stream's first content.
    pub latencies: [Latencies; 2],
    pub usual_output: UsualOutput,
    /// What last held the head of the line.
    pub hold: Hold,
    /// When more than the ramp last did.
    pub limited_at: Option<Instant>,
    pub reset_at: Option<Instant>,
    /// Over the retry budget, by arrival.
    retries: BTreeMap<u64, Box<Entry>>,
    review_at: Instant,
    /// Some may be staying only for the ramp.
    has_ramp_waiters: bool,
}

impl Line {
    pub fn new(now: Instant, rng: ChaCha8Rng) -> Self {
        Self {
            throttle: Throttle::new(now, rng),
            queue: Queue::new(now),
            occupancy: Occupancy::default(),
            retry_budget: RetryBudget::new(now),
            replies: Replies::default(),
            wants_fresh_trial: false,
            latencies: Default::default(),
            usual_output: UsualOutput::default(),
            hold: Hold { until: None, reason: Reason::Ramp },
            limited_at: None,
            reset_at: None,
            retries: BTreeMap::new(),
            review_at: now,
            has_ramp_waiters: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.retries.is_empty()
    }

    pub fn latency(&self, is_stream: bool) -> Option<Latency> {
        self.latencies[usize::from(is_stream)].get()
    }

    /// Lets the call go if it would be first in line and may go now.
    pub fn try_admit(&mut self, now: Instant, request: &mut AdmissionRequest) -> Result<Grant, Denial> {
        if self.throttle.limiter.never_fits(request.cost) {
            return Err(Denial::NeverFits);
        }
        let (patience, latency) = (request.patience, self.latency(request.is_stream));
        let is_head = match self.fresh_trial() {
            Some(fresh) => request.refusals < fresh.request.refusals,
            None => self.queue.would_be_head(request.position),
        };
        let is_hopeless = patience.is_hopeless(now, latency);
        if request.needs_retry_budget && self.retries.is_empty() {
            request.needs_retry_budget = self.retry_budget.withdraw(now).is_err();
        }
        if is_head
            && !is_hopeless
            && !request.needs_retry_budget
            && let Some(grant) = self.admit(now, request)
        {
            return Ok(grant);
        }

        let forecast = self.forecast(now, request, self.queue.ahead_of(request.position, request.weight, request.cost));
        let reason = if request.needs_retry_budget { WaitReason::Backoff } else { WaitReason::Lane(self.hold.reason) };
        if is_hopeless || !patience.may_join(now, latency, &forecast) {
            return Err(Denial::Shed(Shed { reason, wait: forecast.expected().unwrap_or_default() }));
        }
        Err(Denial::Held(Held {
            reason,
            expected_wait: forecast.expected(),
            worth_waiting: worth_waiting(latency),
            latest_send: patience.latest_send(latency),
        }))
    }

    /// How long a new call of this priority would wait.
    pub fn expected_wait(&self, now: Instant, priority: u32) -> Duration {
        let ahead = self.queue.ahead_of(Position::last(priority), 1.0, Cost::default());
        let measured = (!self.queue.is_empty()).then(|| self.measured_wait(now, ahead, Duration::from_secs(30)));
        self.certain_wait(now, Cost::default(), ahead).max(measured.flatten().unwrap_or_default())
    }

    pub fn join(&mut self, now: Instant, entry: Box<Entry>) {
        self.has_ramp_waiters |= entry.request.only_for_ramp;
        if entry.request.needs_retry_budget {
            self.retries.insert(entry.request.position.arrival, entry);
        } else {
            self.queue.insert(now, entry);
        }
    }

    /// False if it had left already.
    pub fn leave(&mut self, now: Instant, position: Position) -> bool {
        self.queue.remove(now, position).or_else(|| self.retries.remove(&position.arrival)).is_some()
    }

    /// Wakes those who may go, or must not wait any longer. Returns when to advance next, if nothing changes before.
    pub fn advance(&mut self, now: Instant) -> Option<Instant> {
        let next_retry = self.release_retries(now);
        let next_head = self.admit_heads(now);
        self.queue.drain.update(now, !self.queue.is_empty());
        if now >= self.review_at || (self.has_ramp_waiters && self.hold.reason != Reason::Ramp) {
            self.review(now);
        }
        [next_retry, next_head, Some(self.review_at)].into_iter().flatten().min()
    }

    /// Forgets pauses and learned limits.
    pub fn reset(&mut self, now: Instant) {
        self.reset_at = Some(now);
        self.throttle.reset(now);
        self.queue.drain.forget(now);
        self.hold = Hold { until: None, reason: Reason::Ramp };
    }

    fn fresh_trial(&self) -> Option<&Entry> {
        let choices = self.wants_fresh_trial.then(|| self.queue.iter().take(TRIAL_CHOICES))?;
        choices.min_by_key(|entry| entry.request.refusals)
    }

    fn admit(&mut self, now: Instant, request: &AdmissionRequest) -> Option<Grant> {
        match self.throttle.admit(now, request) {
            Ok(grant) => {
                self.hold.until = None;
                self.wants_fresh_trial = false;
                self.queue.sent(now, request);
                if request.is_first_attempt {
                    self.retry_budget.first_attempt(now);
                }
                Some(grant)
            }
            Err(hold) => {
                self.hold = hold;
                self.queue.held_by(hold.reason);
                self.limited_at = self.limited_at.max((hold.reason != Reason::Ramp).then_some(now));
                None
            }
        }
    }

    fn release_retries(&mut self, now: Instant) -> Option<Instant> {
        while let Some(oldest) = self.retries.first_entry() {
            if let Err(later) = self.retry_budget.withdraw(now) {
                return Some(later);
            }
            let mut entry = oldest.remove();
            entry.request.needs_retry_budget = false;
            self.queue.insert(now, entry);
        }
        None
    }

    fn admit_heads(&mut self, now: Instant) -> Option<Instant> {
        for _ in 0..WAKES_PER_TURN {
            let head = self.fresh_trial().or_else(|| self.queue.head())?;
            let (request, candidate) = (head.request, head.candidate);
            let wake = if !head.waiter.is_waiting() || self.throttle.limiter.never_fits(request.cost) {
                Wake::LookAgain
            } else if request.patience.leaves_too_little(now, self.latency(request.is_stream)) {
                let wait = self.expected_wait(now, request.position.priority);
                Wake::Shed { candidate, shed: Shed { reason: WaitReason::Lane(self.hold.reason), wait } }
            } else if let Some(grant) = self.admit(now, &request) {
                Wake::Granted { candidate, grant: Box::new(grant) }
            } else {
                return self.hold.until;
            };
            let unheard = self.queue.remove(now, request.position)?.waiter.wake(wake);
            if let Some(Wake::Granted { grant, .. }) = unheard {
                self.throttle.finished(now, grant.ticket, None);
            }
        }
        Some(now)
    }

    /// Limits change and more urgent calls cut in, so a call that joined in good faith may have no hope left.
    fn review(&mut self, now: Instant) {
        let ramp_is_over = self.hold.reason != Reason::Ramp;
        let mut wakes: Vec<(Arc<Waiter>, Wake)> = Vec::new();
        let mut ahead = Backlog::default();
        for Entry { request, candidate, waiter } in self.queue.iter() {
            let (patience, latency) = (request.patience, self.latency(request.is_stream));
            let forecast =
                (patience.latest_send(latency) - now < LONGEST_WAIT).then(|| self.forecast(now, request, ahead));
            if request.only_for_ramp && ramp_is_over {
                wakes.push((waiter.clone(), Wake::LookAgain));
            } else if let Some(forecast) = forecast.filter(|forecast| !patience.may_stay(now, latency, forecast)) {
                let wait = forecast.expected().unwrap_or_default();
                let shed = Shed { reason: WaitReason::Lane(self.hold.reason), wait };
                wakes.push((waiter.clone(), Wake::Shed { candidate: *candidate, shed }));
            } else {
                ahead.calls += 1;
                ahead.tokens += u64::from(request.cost.prompt);
            }
        }
        self.has_ramp_waiters &= !ramp_is_over;
        self.review_at = now + REVIEW_EVERY.0 + REVIEW_EVERY.1 * self.queue.len() as u32;
        if !wakes.is_empty() {
            wake_in_turns(wakes.into_iter());
        }
    }

    fn forecast(&self, now: Instant, request: &AdmissionRequest, ahead: Backlog) -> Forecast {
        let horizon = request.patience.latest_expected(self.latency(request.is_stream)) - now;
        let surely_ahead = if request.has_other_lanes { Backlog::default() } else { ahead };
        Forecast {
            certain: self.certain_wait(now, request.cost, surely_ahead),
            next_turn: self.hold.until.map(|until| until - now).or_else(|| self.time_for_a_turn(now, horizon)),
            measured: self.measured_wait(now, ahead, horizon),
            is_settled: self.hold.reason != Reason::Ramp && self.queue.drain.is_settled(now, horizon),
        }
    }

    /// A pause of the limiter's own choosing is as sure as one that the provider asked for.
    fn certain_wait(&self, now: Instant, cost: Cost, ahead: Backlog) -> Duration {
        let pause = self.hold.until.filter(|_| self.hold.reason == Reason::Pause).map(|until| until - now);
        self.throttle.certain_wait(now, cost, ahead).max(pause.unwrap_or_default())
    }

    fn measured_wait(&self, now: Instant, ahead: Backlog, horizon: Duration) -> Option<Duration> {
        if ahead.calls == 0 {
            return Some(Duration::ZERO);
        }
        let by_tokens = matches!(self.hold.reason, Reason::Tokens | Reason::GivenTokens);
        self.queue.drain.time_for(now, ahead, by_tokens, horizon)
    }

    /// Where no time is known, as when the next slot will be free.
    fn time_for_a_turn(&self, now: Instant, horizon: Duration) -> Option<Duration> {
        let one = Backlog { calls: 1, tokens: 0 };
        self.queue.drain.time_for(now, one, false, horizon).filter(|_| !self.queue.is_empty())
    }
}
