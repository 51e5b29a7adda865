//! Who goes next. Only the head of the line is ever offered to the limiter, so a large call is not starved by
//! small ones.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rand_chacha::ChaCha8Rng;

use super::sharing::Sharing;
use super::{Caller, Ceilings, Claim, Held};
use crate::net::max_sockets;
use crate::policy::fleet::{Lease, Post, Request};
use crate::policy::limiter::{Backlog, Cost, Hold, Limiter, Limits, Reason, Ticket};
use crate::policy::retry_budget::RetryBudget;

/// Priority, then arrival. A call keeps its place through refusals and retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub priority: u32,
    pub arrival: u64,
}

impl Place {
    pub fn last(priority: u32) -> Self {
        static ARRIVALS: AtomicU64 = AtomicU64::new(1);
        Self { priority, arrival: ARRIVALS.fetch_add(1, Ordering::Relaxed) }
    }
}

#[derive(Clone, Copy)]
pub struct Ask {
    pub place: Place,
    pub cost: Cost,
    /// The least time since the send before it.
    pub gap: Duration,
    pub deadline: Instant,
    pub is_first_attempt: bool,
    /// A retry after a fault, which needs the retry budget.
    pub needs_budget: bool,
    /// Another provider could take the call, once more than the cold ramp holds it here.
    pub could_spill: bool,
    /// Calls ahead may leave by another lane, so their number proves no wait.
    pub has_other_lanes: bool,
    /// It goes now or never, so it cannot wait for Redis.
    pub is_hedge: bool,
}

impl Ask {
    pub fn plain(place: Place, cost: Cost, deadline: Instant) -> Self {
        Self {
            place,
            cost,
            gap: Duration::ZERO,
            deadline,
            is_first_attempt: false,
            needs_budget: false,
            could_spill: false,
            has_other_lanes: false,
            is_hedge: false,
        }
    }
}

pub struct Waiter {
    pub ask: Ask,
    pub stop: usize,
    pub claim: Claim,
}

type Called = Vec<(Caller, Option<(usize, Ticket)>)>;

pub struct Line {
    pub limiter: Limiter,
    pub sharing: Option<Box<Sharing>>,
    pub budget: RetryBudget,
    /// Each distinct set that live clients gave, and how many gave it.
    pub ceilings: Vec<(Ceilings, usize)>,
    pub least_gap: Duration,
    pub held_by: Reason,
    pub is_served: bool,
    pub seats: u32,
    pub seated_bytes: usize,
    pub last_send: Option<Instant>,
    rng: ChaCha8Rng,
    /// Boxed, as a tree that is filled in order stays half empty.
    waiters: BTreeMap<Place, Box<Waiter>>,
    /// Over the retry budget, by arrival.
    retries: BTreeMap<u64, Box<Waiter>>,
    may_hold_spillers: bool,
    /// No waiter's deadline is sooner.
    soonest_deadline: Option<Instant>,
}

impl Line {
    pub fn new(now: Instant, rng: ChaCha8Rng) -> Self {
        Self {
            limiter: Limiter::new(now),
            sharing: None,
            budget: RetryBudget::new(now),
            ceilings: Vec::new(),
            least_gap: Duration::ZERO,
            held_by: Reason::Ramp,
            is_served: false,
            seats: 0,
            seated_bytes: 0,
            last_send: None,
            rng,
            waiters: BTreeMap::new(),
            retries: BTreeMap::new(),
            may_hold_spillers: false,
            soonest_deadline: None,
        }
    }

    pub fn try_admit(&mut self, now: Instant, ask: &Ask) -> Result<Ticket, Held> {
        let is_head = self.waiters.first_key_value().is_none_or(|(head, _)| ask.place < *head);
        let reason = match () {
            () if ask.needs_budget => Reason::GivenRequests,
            () if !is_head => self.held_by,
            () => match self.admit(now, ask) {
                Ok(ticket) => return Ok(ticket),
                Err(hold) => hold.reason,
            },
        };
        let is_last = self.waiters.last_key_value().is_none_or(|(last, _)| *last < ask.place);
        let ahead = if is_last && !ask.has_other_lanes { self.waiters.len() } else { 0 };
        let pause = self.paused_until(now).map_or(Duration::ZERO, |end| end - now);
        Err(Held {
            reason,
            certain_wait: self.limiter.certain_wait(now, ask.cost, Backlog { calls: ahead, tokens: 0 }).max(pause),
        })
    }

    /// The end of a pause that the provider asked for, of this process or of another in its fleet.
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.limiter.paused_until(now).max(self.lease().and_then(|lease| lease.paused_until(now)))
    }

    pub fn lease(&self) -> Option<&Lease> {
        self.sharing.as_ref().map(|sharing| &sharing.lease)
    }

    /// The strictest that this process's clients gave.
    pub fn given(&self) -> Limits {
        self.ceilings.iter().map(|(ceilings, _)| ceilings.limits).fold(Limits::default(), Limits::strictest)
    }

    /// What a shared lane has to tell its fleet.
    pub fn post(&mut self, now: Instant) -> Option<Post> {
        let (given, in_flight) = (self.given(), self.limiter.in_flight());
        let waiting = self.waiters.iter().map(|(place, waiter)| (place.priority, waiter.ask.cost));
        Some(self.sharing.as_mut()?.lease.post(now, waiting, in_flight, given))
    }

    pub fn join(&mut self, waiter: Box<Waiter>) {
        let Ask { place, deadline, .. } = waiter.ask;
        self.may_hold_spillers |= waiter.ask.could_spill;
        self.soonest_deadline = Some(self.soonest_deadline.map_or(deadline, |soonest| soonest.min(deadline)));
        match waiter.ask.needs_budget {
            true => self.retries.insert(place.arrival, waiter),
            false => self.waiters.insert(place, waiter),
        };
    }

    /// False if it had been called already.
    pub fn leave(&mut self, place: Place) -> bool {
        self.waiters.remove(&place).or_else(|| self.retries.remove(&place.arrival)).is_some()
    }

    /// Calls everyone who may go, or should look again. Returns when to advance next, if nothing changes before.
    pub fn advance(&mut self, now: Instant, called: &mut Called) -> Option<Instant> {
        let next = [self.release_retries(now), self.admit_heads(now, called)].into_iter().flatten().min();
        let spill = self.may_hold_spillers && self.held_by != Reason::Ramp;
        let pause = self.paused_until(now).filter(|&end| self.soonest_deadline.is_some_and(|at| at < end));
        if spill || pause.is_some() {
            self.waiters.retain(|_, waiter| {
                let Waiter { ask, claim, .. } = &**waiter;
                let leaves = (spill && ask.could_spill) || pause.is_some_and(|end| ask.deadline < end);
                called.extend(leaves.then(|| claim.lock().take()).flatten().map(|sender| (sender, None)));
                !leaves
            });
            self.may_hold_spillers &= !spill;
            self.soonest_deadline = self.waiters.values().map(|waiter| waiter.ask.deadline).min();
        }
        self.is_served = !(self.waiters.is_empty() && self.retries.is_empty());
        next
    }

    fn release_retries(&mut self, now: Instant) -> Option<Instant> {
        while let Some(oldest) = self.retries.first_entry() {
            if let Err(later) = self.budget.withdraw(now) {
                return Some(later);
            }
            let mut waiter = oldest.remove();
            waiter.ask.needs_budget = false;
            self.join(waiter);
        }
        None
    }

    fn admit_heads(&mut self, now: Instant, called: &mut Called) -> Option<Instant> {
        while let Some((place, head)) = self.waiters.pop_first() {
            if head.claim.lock().is_none() {
                continue;
            }
            if self.limiter.never_fits(head.ask.cost) {
                called.extend(head.claim.lock().take().map(|sender| (sender, None)));
                continue;
            }
            match self.admit(now, &head.ask) {
                Ok(ticket) => called.extend(head.claim.lock().take().map(|sender| (sender, Some((head.stop, ticket))))),
                Err(hold) => {
                    self.waiters.insert(place, head);
                    return hold.until;
                }
            }
        }
        None
    }

    fn admit(&mut self, now: Instant, ask: &Ask) -> Result<Ticket, Hold> {
        let spaced = self.last_send.map(|last| last + ask.gap.max(self.least_gap)).filter(|&at| at > now);
        let admitted = match spaced {
            Some(at) => Err(Hold { until: Some(at), reason: Reason::GivenRequests }),
            // Like the ramp, this is no reason to spill: another provider needs a socket too.
            None if self.limiter.in_flight() >= max_sockets() => Err(Hold { until: None, reason: Reason::Ramp }),
            None => self.grant(now, ask),
        };
        self.held_by = admitted.as_ref().map_or_else(|hold| hold.reason, |_| Reason::Ramp);
        if admitted.is_ok() {
            self.last_send = Some(now);
            if ask.is_first_attempt {
                self.budget.first_attempt(now);
            }
        }
        admitted
    }

    fn grant(&mut self, now: Instant, ask: &Ask) -> Result<Ticket, Hold> {
        let Self { limiter, sharing, rng, .. } = self;
        let Some(sharing) = sharing else { return limiter.admit(now, ask.cost, rng) };
        let request = Request { priority: ask.place.priority, cost: ask.cost, can_wait: !ask.is_hedge };
        sharing.change(|lease| lease.admit(now, request, limiter, rng))
    }
}
