//! One call's state, and what each fault does to it.

use std::time::{Duration, Instant};

use rand::Rng;

use super::candidate::{Candidate, Retry, Standing};
use super::fault::{Blame, Check, Fault, FaultKind, Step, Verdict};
use super::rules::Rules;
use crate::policy::limiter::TRIAL_EVERY;
use crate::policy::streak::Suspicion;

const WAIT_FOR_SOCKET: Duration = Duration::from_millis(100);
/// From its second 429 on, a call stands aside for this long, doubling, since the lane may not pause for it.
const STAND_ASIDE: Duration = Duration::from_millis(50);
/// A batch item's last faults are checked against another request. Earlier ones are not worth that request.
const CHECKED_FAULTS: u32 = 3;

#[derive(Clone, Debug)]
pub struct Plan {
    /// In the order of trying.
    pub(super) candidates: Box<[Candidate]>,
    /// The candidate that the call would use if all were well.
    pub preferred: usize,
    /// That of the latest attempt that was no hedge.
    pub current: usize,
    pub attempts: u32,
    pub(super) retries: u32,
    /// The backoffs so far, those of an outage included.
    pub(super) backoffs: u32,
    /// A poor answer is in hand, which is better than waiting for a circuit.
    pub(super) has_answer: bool,
    deadline: Instant,
}

impl Plan {
    pub fn new(candidates: usize, preferred: usize, deadline: Instant) -> Self {
        let candidates = vec![Candidate::default(); candidates].into();
        Self {
            candidates,
            preferred,
            current: preferred,
            attempts: 0,
            retries: 0,
            backoffs: 0,
            has_answer: false,
            deadline,
        }
    }

    pub fn sent(&mut self, candidate: usize) {
        self.attempts += 1;
        self.candidates[candidate].attempts += 1;
    }

    pub fn attempts_at(&self, candidate: usize) -> u32 {
        self.candidates[candidate].attempts
    }

    pub fn has_timed_out_at(&self, candidate: usize) -> bool {
        self.candidates[candidate].timeouts > 0
    }

    /// Whether it may be sent there now, at no cost in retries.
    pub fn is_free(&self, candidate: usize) -> bool {
        self.candidates[candidate].standing == Standing::FREE
    }

    pub fn is_ready(&self, candidate: usize) -> bool {
        matches!(self.candidates[candidate].standing, Standing::Ready { .. })
    }

    /// Whether only a lack of retries keeps the call from trying there again.
    pub fn is_exhausted(&self, rules: &Rules, candidate: usize) -> bool {
        let candidate = &self.candidates[candidate];
        candidate.is_out_of_timeouts() || (candidate.has_failed() && self.retries >= rules.max_retries)
    }

    pub fn rule_out(&mut self, candidate: usize) {
        self.candidates[candidate].standing = Standing::RuledOut;
    }

    /// The request has been changed for this candidate, and goes again at no cost in retries.
    pub fn resend(&mut self, candidate: usize) {
        self.candidates[candidate].standing = Standing::FREE;
    }

    /// The provider's limits have been reset, so no Retry-After of a 429 holds any more.
    pub fn end_pause(&mut self, candidate: usize) {
        if let Standing::Ready { at, retry: None | Some(Retry::AfterRateLimit) } =
            &mut self.candidates[candidate].standing
        {
            *at = None;
        }
    }

    pub fn keep_poor_answer(&mut self) {
        self.has_answer = true;
    }

    pub fn failed(&mut self, rules: &Rules, now: Instant, index: usize, fault: &Fault) -> Verdict {
        if fault.kind == FaultKind::NoSocket {
            self.attempts -= 1;
            self.candidates[index].attempts -= 1;
            self.candidates[index].standing = Standing::Ready { at: Some(now + WAIT_FOR_SOCKET), retry: None };
            return Verdict { blame: Blame::None, step: Step::Continue };
        }
        let may_repeat = rules.retries(fault) && fault.retry_after.is_none_or(|wait| now + wait < self.deadline);
        if may_repeat && waits_its_turn(rules, fault) {
            return Verdict { blame: Blame::None, step: self.requeue(rules, now, index, fault) };
        }

        let candidate = &mut self.candidates[index];
        candidate.timeouts = candidate.timeouts.saturating_add(u8::from(fault.kind == FaultKind::Timeout));
        let at = fault.retry_after.map(|wait| now + wait.min(TRIAL_EVERY));
        candidate.standing = match fault.kind {
            _ if !may_repeat || candidate.is_out_of_timeouts() => Standing::RuledOut,
            FaultKind::RateLimit | FaultKind::Congestion => Standing::Failed { at, retry: Retry::AfterRateLimit },
            _ => Standing::Failed { at, retry: Retry::AfterFault },
        };
        Verdict { blame: self.blame(rules, index, fault), step: self.step(rules, index, fault, may_repeat) }
    }

    /// Follows `Step::CheckProvider`.
    pub fn checked(
        &mut self,
        rules: &Rules,
        now: Instant,
        index: usize,
        fault: &Fault,
        check: Check,
        rng: &mut impl Rng,
    ) -> Step {
        match check {
            Check::Answered => Step::Continue,
            Check::Denied if matches!(fault.kind, FaultKind::Auth | FaultKind::UnknownModel) => Step::StopBatch,
            Check::Denied | Check::Down => {
                let delay = self.backoff(rules, rng).max(fault.retry_after.unwrap_or_default().min(TRIAL_EVERY));
                self.retries = 0;
                let candidate = &mut self.candidates[index];
                candidate.timeouts = 0;
                candidate.standing = Standing::Ready { at: Some(now + delay), retry: Some(Retry::AfterFault) };
                Step::Requeue(delay)
            }
        }
    }

    pub(super) fn backoff(&mut self, rules: &Rules, rng: &mut impl Rng) -> Duration {
        self.backoffs += 1;
        rules.backoff.delay(self.backoffs - 1, rng)
    }

    fn requeue(&mut self, rules: &Rules, now: Instant, index: usize, fault: &Fault) -> Step {
        // A limit is in sight after all, so the earlier refusals were not this item's fault either.
        if rules.waits_out_outages {
            self.retries = 0;
        }
        let candidate = &mut self.candidates[index];
        candidate.rate_limits = candidate.rate_limits.saturating_add(u8::from(fault.kind == FaultKind::RateLimit));
        let asked = fault.retry_after.unwrap_or_default();
        // After a first 429 the lane's own pause holds the call, which so keeps its place.
        let aside = candidate.rate_limits.checked_sub(2).filter(|_| fault.kind == FaultKind::RateLimit);
        let aside = aside.map(|doublings| STAND_ASIDE.saturating_mul(2u32.saturating_pow(doublings.into())));
        let at = aside.map(|aside| now + asked.min(TRIAL_EVERY) + aside.min(rules.backoff.max));
        candidate.standing = Standing::Ready { at, retry: None };
        Step::Requeue(asked)
    }

    fn blame(&self, rules: &Rules, index: usize, fault: &Fault) -> Blame {
        use FaultKind::*;
        match fault.kind {
            _ if fault.is_excused => Blame::None,
            Server | Timeout | Oversized | Quota => Blame::Fault,
            RateLimit if fault.suspicion != Suspicion::Proven && self.is_exhausted(rules, index) => Blame::Throttling,
            Auth | UnknownModel => Blame::IfAnsweredElsewhere,
            _ => Blame::None,
        }
    }

    fn step(&self, rules: &Rules, index: usize, fault: &Fault, may_repeat: bool) -> Step {
        use FaultKind::*;
        let is_nearly_out = self.retries.saturating_add(CHECKED_FAULTS) > rules.max_retries;
        match fault.kind {
            TooLong => Step::Shorten,
            // From a backup, a 400 may be its own quirk, and must not hide the outage that led there.
            BadRequest if !may_repeat && index == self.preferred => Step::GiveUp,
            _ if !rules.waits_out_outages => Step::Continue,
            // A firewall answers 403 to the text of one request, as a provider does to a key.
            Auth if fault.status == Some(403) => Step::CheckProvider,
            Auth | Quota if !may_repeat => Step::StopBatch,
            UnknownModel | Timeout => Step::CheckProvider,
            Server | RateLimit if may_repeat && is_nearly_out => Step::CheckProvider,
            _ => Step::Continue,
        }
    }
}

/// While a provider takes other calls, its 429 only means "wait your turn".
fn waits_its_turn(rules: &Rules, fault: &Fault) -> bool {
    match (fault.kind, fault.suspicion) {
        _ if rules.is_capped => false,
        (FaultKind::Congestion, _) => true,
        (FaultKind::RateLimit, Suspicion::Proven) => false,
        (FaultKind::RateLimit, suspicion) if rules.waits_out_outages => suspicion == Suspicion::None,
        (FaultKind::RateLimit, _) => fault.is_taking_calls,
        _ => false,
    }
}
