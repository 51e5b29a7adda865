//! All that can hold back the call at the head of a line: the limiter, alone or in a fleet; the user's spacing; a
//! server's own queue; and the process's sockets.

use std::time::{Duration, Instant};

use rand_chacha::ChaCha8Rng;

use super::admission::AdmissionRequest;
use super::sharing::Sharing;
use crate::engine::waiter::Grant;
use crate::net::max_sockets;
use crate::policy::congestion::Congestion;
use crate::policy::fleet::{Lease, Request};
use crate::policy::limiter::{Backlog, Cost, Hold, Limiter, Limits, Reason, Signals, Ticket, Usage};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Ceilings {
    pub limits: Limits,
    pub least_gap: Duration,
}

pub struct Throttle {
    pub limiter: Limiter,
    pub sharing: Option<Box<Sharing>>,
    pub congestion: Congestion,
    pub last_send: Option<Instant>,
    /// Each distinct set that live clients gave, and how many gave it.
    ceilings: Vec<(Ceilings, usize)>,
    least_gap: Duration,
    rng: ChaCha8Rng,
}

impl Throttle {
    pub fn new(now: Instant, rng: ChaCha8Rng) -> Self {
        Self {
            limiter: Limiter::new(now),
            sharing: None,
            congestion: Congestion::default(),
            last_send: None,
            ceilings: Vec::new(),
            least_gap: Duration::ZERO,
            rng,
        }
    }

    pub fn admit(&mut self, now: Instant, request: &AdmissionRequest) -> Result<Grant, Hold> {
        let in_flight = self.limiter.in_flight();
        let spaced = self.last_send.map(|last| last + request.gap.max(self.least_gap));
        if spaced.is_some_and(|at| at > now) {
            return Err(Hold { until: spaced, reason: Reason::GivenRequests });
        }
        // Like the ramp, this is no reason to spill: another provider needs a socket too.
        if in_flight >= max_sockets() {
            return Err(Hold { until: None, reason: Reason::Ramp });
        }
        if self.congestion.is_full(now, in_flight) {
            return Err(Hold { until: None, reason: Reason::Concurrency });
        }
        let Self { limiter, sharing, rng, .. } = self;
        let (priority, cost) = (request.position.priority, request.cost);
        let ticket = match sharing {
            Some(sharing) => {
                let request = Request { priority, cost, can_wait: now < request.patience.waits_until };
                sharing.change(|lease| lease.admit(now, request, limiter, rng))?
            }
            None => limiter.admit(now, cost, rng)?,
        };
        self.last_send = Some(now);
        let departure = self.congestion.send(now, in_flight);
        Ok(Grant {
            position: request.position,
            ticket,
            departure,
            prompt_tokens: cost.prompt,
            is_stream: request.is_stream,
        })
    }

    pub fn accepted(&mut self, now: Instant, ticket: &Ticket, signals: &Signals) {
        self.limiter.accepted(now, ticket, signals);
        self.tell_lease(|lease| lease.accepted(ticket, signals));
    }

    pub fn refused(&mut self, now: Instant, ticket: Ticket, signals: &Signals, max_delay: Duration) {
        match &mut self.sharing {
            Some(sharing) => sharing.change(|lease| lease.refused(now, ticket, signals, max_delay, &mut self.limiter)),
            None => self.limiter.refused(now, ticket, signals, max_delay),
        }
    }

    /// Ends a refused attempt that says nothing of the limit.
    pub fn forget(&mut self, now: Instant, ticket: Ticket, signals: &Signals) {
        match &mut self.sharing {
            Some(sharing) => sharing.change(|lease| lease.forget(now, ticket, signals, &mut self.limiter)),
            None => self.limiter.forget(now, ticket, signals),
        }
    }

    pub fn finished(&mut self, now: Instant, ticket: Ticket, usage: Option<Usage>) {
        self.limiter.finished(now, ticket, usage);
        self.tell_lease(|lease| lease.finished(now, &ticket, usage));
    }

    pub fn reset(&mut self, now: Instant) {
        self.limiter.reset(now);
        self.congestion.forget();
        self.tell_lease(|lease| lease.reset(now));
    }

    pub fn tell_lease(&mut self, tell: impl FnOnce(&mut Lease)) {
        if let Some(sharing) = &mut self.sharing {
            sharing.change(tell);
        }
    }

    /// A client has come (1) or gone (-1) with these ceilings. The strictest of each kind holds for all.
    pub fn count_ceilings(&mut self, now: Instant, ceilings: Ceilings, change: isize) {
        match self.ceilings.iter_mut().find(|(known, _)| *known == ceilings) {
            Some((_, clients)) => *clients = clients.saturating_add_signed(change),
            None => self.ceilings.push((ceilings, 1)),
        }
        self.ceilings.retain(|&(_, clients)| clients > 0);
        self.least_gap = self.ceilings.iter().map(|(ceilings, _)| ceilings.least_gap).max().unwrap_or_default();
        self.limiter.set_ceilings(now, self.given());
    }

    pub fn given(&self) -> Limits {
        self.ceilings.iter().map(|(ceilings, _)| ceilings.limits).fold(Limits::default(), Limits::strictest)
    }

    /// The strictest of what was given, advertised and learned.
    pub fn limits(&self) -> Limits {
        let congestion = Limits { max_concurrent: self.congestion.cap(), ..Limits::default() };
        self.limiter.limits().strictest(self.lease().map(Lease::limits).unwrap_or_default()).strictest(congestion)
    }

    /// The least that a call must wait, on the provider's word or by what users gave.
    pub fn certain_wait(&self, now: Instant, cost: Cost, ahead: Backlog) -> Duration {
        // The permit for a fleet's trial is a round trip away, and is only asked for while a call waits.
        if ahead.calls == 0 && self.lease().is_some_and(|lease| lease.trial_at(now) == Some(now)) {
            return Duration::ZERO;
        }
        let in_fleet = self.lease().map(|lease| lease.certain_wait(now, cost, ahead)).unwrap_or_default();
        let spaced = self.least_gap.saturating_mul(ahead.calls.try_into().unwrap_or(u32::MAX));
        self.limiter.certain_wait(now, cost, ahead).max(in_fleet).max(spaced)
    }

    /// The end of a pause that the provider asked for, of this process or of another in its fleet.
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.limiter.paused_until(now).max(self.lease().and_then(|lease| lease.paused_until(now)))
    }

    pub fn is_taking_calls(&self, now: Instant) -> bool {
        self.limiter.is_taking_calls(now) || self.lease().is_some_and(|lease| lease.is_taking_calls(now))
    }

    pub fn lease(&self) -> Option<&Lease> {
        self.sharing.as_ref().map(|sharing| &sharing.lease)
    }
}
