//! One call's state, and what each fault does to it.

use std::ops::Range;
use std::time::{Duration, Instant};

use rand::Rng;

use super::candidate::{Candidate, Finding, Retry, Standing};
use super::fault::{Blame, Check, Fault, FaultKind, Step, Verdict};
use super::rules::Rules;
use crate::policy::limiter::TRIAL_EVERY;
use crate::policy::streak::Suspicion;

const WAIT_FOR_SOCKET: Duration = Duration::from_millis(100);
/// From its second 429 on, a call stands aside for this long, doubling, since the lane may not pause for it.
const STAND_ASIDE: Duration = Duration::from_millis(50);
/// A batch item's last faults are checked against another request. Earlier ones are not worth that request.
const CHECKED_FAULTS: u32 = 3;
/// Most providers name one thing in each refusal.
const MOST_REPAIRS: u8 = 4;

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
    /// The preferred candidate has called the request bad, and one other may still show that it is not.
    pub(super) seeks_second_opinion: bool,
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
            seeks_second_opinion: false,
            deadline,
        }
    }

    pub fn with_pools(mut self, are_peers: impl Fn(usize, usize) -> bool) -> Self {
        for (index, candidate) in self.candidates.iter_mut().enumerate() {
            candidate.first_peer = (0..index).find(|&other| are_peers(other, index)).map(|first| first as u16);
        }
        self
    }

    /// Whether they are one candidate, or members of one pool.
    pub fn are_peers(&self, a: usize, b: usize) -> bool {
        let first_peer = |index: usize| self.candidates[index].first_peer.map_or(index, usize::from);
        first_peer(a) == first_peer(b)
    }

    /// If so, sending the call there is no failover.
    pub fn is_preferred(&self, candidate: usize) -> bool {
        self.are_peers(candidate, self.preferred)
    }

    pub fn has_tried_pool_of(&self, candidate: usize) -> bool {
        (0..self.candidates.len()).any(|other| self.are_peers(other, candidate) && self.attempts_at(other) > 0)
    }

    /// The members of its pool that the call has not been sent to, and still may be.
    pub fn untried_peers(&self, candidate: usize) -> impl Iterator<Item = usize> {
        let is_untried = |other: usize| self.attempts_at(other) == 0 && self.is_ready(other);
        (0..self.candidates.len()).filter(move |&other| self.are_peers(other, candidate) && is_untried(other))
    }

    /// This candidate, and the members of its pool that follow it.
    pub(super) fn pool_from(&self, first: usize) -> Range<usize> {
        first
            ..(first..self.candidates.len())
                .find(|&other| !self.are_peers(first, other))
                .unwrap_or(self.candidates.len())
    }

    /// Whether a batch item has used up its chances at a member that answers others. It then waits for no sick one.
    pub(super) fn is_bad_item(&self, rules: &Rules) -> bool {
        self.candidates.iter().enumerate().any(|(index, candidate)| {
            let is_over = candidate.standing == Standing::RuledOut || self.is_exhausted(rules, index);
            candidate.finding == Finding::BadItem && is_over
        })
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
    pub fn is_free(&self, candidate: usize, now: Instant) -> bool {
        matches!(self.candidates[candidate].standing, Standing::Ready { at, retry: None } if at.is_none_or(|at| at <= now))
    }

    pub fn is_ruled_out(&self, candidate: usize) -> bool {
        self.candidates[candidate].standing == Standing::RuledOut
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

    /// A caller writes for the first provider, and must hear if that one refuses a setting. A backup is a favour.
    pub fn may_omit_tuning(&self, candidate: usize) -> bool {
        !self.is_preferred(candidate)
    }

    /// If so, whatever ends the call, its error is the preferred candidate's.
    pub fn seeks_second_opinion(&self) -> bool {
        self.seeks_second_opinion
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
        let had_stale_key = std::mem::replace(&mut self.candidates[index].had_stale_key, fault.has_stale_key);
        if fault.has_stale_key && !had_stale_key {
            self.resend(index);
            return Verdict { blame: Blame::None, step: Step::Continue };
        }
        if fault.is_repairable && self.candidates[index].repairs < MOST_REPAIRS {
            self.candidates[index].repairs += 1;
            self.resend(index);
            return Verdict { blame: Blame::None, step: Step::Repair };
        }
        // The request may well be bad, so what it does to a backup says nothing of that backup.
        if self.seeks_second_opinion {
            return Verdict { blame: Blame::None, step: Step::GiveUp };
        }
        // A pool's error is that of the member that was tried last.
        if self.is_preferred(index) {
            self.preferred = index;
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
        candidate.finding = match fault.kind {
            _ if !rules.waits_out_outages => Finding::None,
            FaultKind::TooLong | FaultKind::Oversized => Finding::BadItem,
            FaultKind::Auth | FaultKind::Quota if !may_repeat => Finding::Denied,
            _ => Finding::None,
        };
        let mut step = self.step(rules, index, fault, may_repeat);
        if step == Step::GiveUp && fault.kind == FaultKind::BadRequest && !rules.waits_out_outages {
            step = self.seek_second_opinion();
        }
        Verdict { blame: self.blame(rules, index, fault), step }
    }

    /// Providers send a 400 for outages and quirks too, in words that no list will ever have all of.
    fn seek_second_opinion(&mut self) -> Step {
        for candidate in self.candidates.iter_mut().filter(|candidate| candidate.attempts > 0) {
            candidate.standing = Standing::RuledOut;
        }
        self.seeks_second_opinion = (0..self.candidates.len()).any(|index| self.is_ready(index));
        if self.seeks_second_opinion { Step::Continue } else { Step::GiveUp }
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
        let is_denied = check == Check::Denied && matches!(fault.kind, FaultKind::Auth | FaultKind::UnknownModel);
        self.candidates[index].finding = match check {
            Check::Answered => Finding::BadItem,
            _ if is_denied => Finding::Denied,
            _ => Finding::None,
        };
        match check {
            Check::Answered if fault.has_stale_key => {
                self.candidates[index].standing = Standing::Failed { at: None, retry: Retry::AfterFault };
                Step::Continue
            }
            Check::Answered => Step::Continue,
            Check::Denied if is_denied => self.denied(),
            Check::Denied | Check::Down => {
                let delay = self.backoff(rules, rng).max(fault.retry_after.unwrap_or_default().min(TRIAL_EVERY));
                // One member's outage does not undo the item's faults at another that is well.
                let is_suspect = self.candidates.iter().any(|candidate| candidate.finding == Finding::BadItem);
                self.retries = if is_suspect { self.retries.saturating_sub(1) } else { 0 };
                let candidate = &mut self.candidates[index];
                candidate.timeouts = 0;
                candidate.standing = Standing::Ready { at: Some(now + delay), retry: Some(Retry::AfterFault) };
                Step::Requeue(delay)
            }
        }
    }

    /// A batch goes on while any member of its pool has a key that works.
    fn denied(&self) -> Step {
        let is_denied_everywhere = self.candidates.iter().all(|candidate| candidate.finding == Finding::Denied);
        if is_denied_everywhere { Step::StopBatch } else { Step::Continue }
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

    fn has_way_out(&self, index: usize) -> bool {
        self.candidates[index].has_failed() && self.untried_peers(index).next().is_some()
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
            BadRequest | Forbidden if !may_repeat && index == self.preferred => Step::GiveUp,
            _ if !rules.waits_out_outages => Step::Continue,
            // A firewall answers 403 to the text of one request, as a provider does to a key.
            Auth if fault.status == Some(403) || fault.has_stale_key => Step::CheckProvider,
            Auth | Quota if !may_repeat => self.denied(),
            // Another member may answer it sooner than this one would a probe.
            Timeout if may_repeat && !is_nearly_out && self.has_way_out(index) => Step::Continue,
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
