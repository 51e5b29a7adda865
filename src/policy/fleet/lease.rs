//! One process's side of a shared lane: what its calls may do, from the permits in hand alone.
//!
//! A call also passes the process's own limiter, called `local` here. That one learns no rate from a refusal that the
//! fleet hears of, or it would take its own part for the whole limit.

use std::time::{Duration, Instant};

use rand::Rng;
use rustc_hash::FxHashMap;

use super::permits::Permits;
use super::replica::Replica;
use super::report::{CircuitNews, News};
use super::schedule::Schedule;
use super::share::Share;
use crate::policy::limiter::{
    Backlog, Cost, Hold, LONGEST_WAIT, Limiter, Limits, Reason, Seconds, Signals, TRIAL_EVERY, Ticket, Usage,
};

/// The call at the head of a process's line.
#[derive(Clone, Copy)]
pub struct Request {
    pub priority: u32,
    pub cost: Cost,
    /// If not, it goes now or never. Where nothing is scarce it then takes its permit afterwards.
    pub can_wait: bool,
}

pub(super) enum Attempt {
    Leased { ticket: Ticket, admitted_at: Seconds },
    OnShare { cost: Cost, is_trial: bool },
}

pub struct Lease {
    /// Of the calls that are waiting here; set it before `post`.
    pub has_tenants: bool,
    pub(super) id: u32,
    pub(super) replica: Replica,
    pub(super) permits: Permits,
    pub(super) schedule: Schedule,
    pub(super) news: News,
    /// By the numbers of their local tickets. Kept here, so that a call outside a fleet carries nothing.
    pub(super) attempts: FxHashMap<u64, Attempt>,
    /// Attempts that went without a permit, to be paid for.
    pub(super) borrowed: u32,
    /// The priority of the calls that the fleet knows to be waiting here.
    pub(super) asked: Option<u32>,
    pub(super) held_by: Reason,
    pub(super) paused_until: Option<Instant>,
    pub(super) trial_at: Option<Instant>,
    /// The fleet's limits were reset, and `local` has yet to follow.
    pub(super) is_reset: bool,
    pub(super) share: Option<Box<Share>>,
}

impl Lease {
    pub fn new(now: Instant, id: u32) -> Self {
        Self {
            has_tenants: false,
            id,
            replica: Replica::new(now),
            permits: Permits::default(),
            schedule: Schedule::new(now),
            news: News::default(),
            attempts: FxHashMap::default(),
            borrowed: 0,
            asked: None,
            held_by: Reason::Ramp,
            paused_until: None,
            trial_at: None,
            is_reset: false,
            share: None,
        }
    }

    /// As `Limiter::admit`. A hold with no time may also last until `hear` or `lose`.
    pub fn admit(
        &mut self,
        now: Instant,
        request: Request,
        local: &mut Limiter,
        rng: &mut impl Rng,
    ) -> Result<Ticket, Hold> {
        let (at, in_flight) = (self.replica.time(now), local.in_flight());
        self.schedule.used_at = now;
        self.share.take_if(|share| share.is_over(now));
        self.pass_on_reset(now, local);
        let pause = self.paused_until(now).map(|end| self.trial_at.map_or(end, |trial| trial.min(end)));
        // In a pause, the only permit that the fleet grants is the trial's.
        if pause.is_some_and(|until| until > now) && self.permits.count() == 0 {
            // An alert that ends it may have been lost.
            self.schedule.within_heartbeat();
            return Err(Hold { until: pause, reason: Reason::Pause });
        }
        if let Some(share) = &self.share {
            share.check(now, in_flight, local.ceilings())?;
        }
        self.permits.expire(at, &mut self.news.corrections);
        let is_covered = self.permits.covers(request.cost, in_flight) > 0;
        if !is_covered && !self.is_cut_off() && (request.can_wait || pause.is_some() || !self.may_borrow(local)) {
            if self.asked.is_none_or(|asked| request.priority < asked) {
                self.schedule.lacking_since.get_or_insert(now);
            }
            return Err(Hold { until: None, reason: self.held_by });
        }
        self.schedule.lacking_since = None;
        let ticket = local.admit(now, request.cost, rng)?;
        self.trial_at = self.trial_at.map(|_| now + TRIAL_EVERY);

        if let Some(share) = self.share.as_mut().filter(|share| share.is_cut_off()) {
            share.send(now, request.cost);
            self.attempts.insert(ticket.number(), Attempt::OnShare { cost: request.cost, is_trial: pause.is_some() });
        } else if let Some(permit) = is_covered.then(|| self.permits.take(request.cost, in_flight)).flatten() {
            let limiter = &self.replica.fleet.limiter;
            let beside = limiter.in_flight().saturating_sub(self.permits.slots()) + in_flight;
            let leased = limiter.issue(at, &permit, request.cost, beside, &mut self.news.corrections);
            let attempt = Attempt::Leased { ticket: leased, admitted_at: permit.admitted_at() };
            self.attempts.insert(ticket.number(), attempt);
            if self.permits.is_running_low() {
                self.schedule.soon();
            }
        } else {
            self.borrowed += 1;
            self.schedule.soon();
        }
        Ok(ticket)
    }

    /// Follows `Limiter::accepted`.
    pub fn accepted(&mut self, ticket: &Ticket, signals: &Signals) {
        match self.attempts.get(&ticket.number()) {
            Some(Attempt::Leased { ticket, .. }) => {
                if self.news.accepted.is_none_or(|(latest, _)| latest.number() < ticket.number()) {
                    self.news.accepted = Some((*ticket, *signals));
                }
                if ticket.is_trial() || self.replica.fleet.limiter.is_news(signals) {
                    self.schedule.soon();
                }
            }
            Some(Attempt::OnShare { is_trial: true, .. }) => {
                self.paused_until = None;
                self.trial_at = None;
            }
            _ => {}
        }
    }

    /// In place of `Limiter::refused`.
    pub fn refused(&mut self, now: Instant, ticket: Ticket, signals: &Signals, most: Duration, local: &mut Limiter) {
        match self.attempts.remove(&ticket.number()) {
            Some(Attempt::Leased { ticket: leased, .. }) => {
                local.forget(now, ticket, signals);
                let pause = signals.retry_after.map(|wait| now + wait.min(LONGEST_WAIT));
                self.paused_until = self.paused_until.max(pause);
                if pause > Some(now + 2 * TRIAL_EVERY) {
                    self.trial_at = Some(now + TRIAL_EVERY);
                }
                self.news.refused.push((leased, *signals, most));
                self.permits.give_back(&mut self.news.corrections, |_| true);
            }
            on_share => {
                local.refused(now, ticket, signals, most);
                self.end(on_share, Some(Usage::default()));
            }
        }
        self.schedule.by(now);
    }

    /// In place of `Limiter::forget`.
    pub fn forget(&mut self, now: Instant, ticket: Ticket, signals: &Signals, local: &mut Limiter) {
        local.forget(now, ticket, signals);
        if let Some(Attempt::Leased { ticket, admitted_at }) = self.attempts.remove(&ticket.number()) {
            self.news.corrections.take_back(admitted_at, &ticket);
        }
        self.finished(now, &ticket, None);
    }

    /// `Limiter::reset` for the whole fleet.
    pub fn reset(&mut self, now: Instant) {
        self.paused_until = None;
        self.trial_at = None;
        self.news.accepted = None;
        self.news.refused.clear();
        self.news.reset = true;
        self.schedule.by(now);
    }

    /// Call after `hear`: another process may have reset the fleet's limits.
    pub fn pass_on_reset(&mut self, now: Instant, local: &mut Limiter) {
        if std::mem::take(&mut self.is_reset) {
            local.reset(now);
        }
    }

    /// As `Limiter::certain_wait`, by what the fleet knows. `ahead` is this process's line.
    pub fn certain_wait(&self, now: Instant, cost: Cost, ahead: Backlog) -> Duration {
        let pause = self.paused_until(now).map_or(Duration::ZERO, |end| end - now);
        if self.news.reset || self.is_cut_off() {
            return pause;
        }
        // Wanted in hand are paid for already.
        let Some(calls) = ahead.calls.checked_sub(self.permits.count() as usize) else { return pause };
        let tokens = if calls == ahead.calls { ahead.tokens } else { 0 };
        let limiter = &self.replica.fleet.limiter;
        limiter.certain_wait(limiter.instant(self.replica.time(now)), cost, Backlog { calls, tokens }).max(pause)
    }

    /// As `Limiter::trial_at`. The fleet has one trial between all its processes.
    pub fn trial_at(&self, now: Instant) -> Option<Instant> {
        self.trial_at.map(|at| if self.permits.count() > 0 { now } else { at.max(now) })
    }

    /// Follows `Limiter::finished`.
    pub fn finished(&mut self, now: Instant, ticket: &Ticket, usage: Option<Usage>) {
        let attempt = self.attempts.remove(&ticket.number());
        self.end(attempt, usage);
        // Another process may be waiting for the slot, and this one may be about to exit.
        if self.permits.counts_slots && !self.keeps_spares() {
            self.schedule.by(now);
        } else {
            self.schedule.within_heartbeat();
        }
    }

    /// The fleet may know already that the provider is down.
    pub fn faulted(&mut self) {
        self.schedule.soon();
    }

    pub fn tell(&mut self, now: Instant, news: CircuitNews) {
        self.news.circuit = Some(news);
        if matches!(news, CircuitNews::Opened { .. }) {
            self.permits.give_back(&mut self.news.corrections, |_| true);
        }
        self.schedule.by(now);
    }

    /// The end of a pause that the provider asked for.
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.paused_until.filter(|&end| end > now)
    }

    pub fn limits(&self) -> Limits {
        self.replica.limits
    }

    pub fn is_taking_calls(&self, now: Instant) -> bool {
        self.replica.fleet.limiter.was_accepted_lately(self.replica.time(now))
    }

    fn end(&mut self, attempt: Option<Attempt>, usage: Option<Usage>) {
        match (attempt, usage, &mut self.share) {
            (Some(Attempt::Leased { ticket, admitted_at }), Some(usage), _) => {
                self.news.corrections.settle(admitted_at, &ticket, usage);
            }
            (Some(Attempt::OnShare { cost, .. }), Some(usage), Some(share)) => share.settle(cost, usage),
            _ => {}
        }
    }

    fn may_borrow(&self, local: &Limiter) -> bool {
        let fleet = &self.replica.fleet;
        fleet.members.waiting() == 0 && !self.permits.counts_slots && local.slots().is_none()
    }

    pub(super) fn keeps_spares(&self) -> bool {
        self.permits.is_busy() && self.replica.fleet.has_headroom()
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.share.as_ref().is_some_and(|share| share.is_cut_off())
    }
}
