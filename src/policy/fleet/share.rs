//! A process's part of the last known limits, for as long as it cannot know what the others do.

use std::time::Instant;

use super::{HEARTBEAT, span};
use crate::policy::limiter::{Cost, Hold, Limiter, Limits, Reason, Ticket, Usage};

pub struct Share {
    /// Has the part of the rates as its ceilings.
    pacer: Limiter,
    /// Admitted for a call that something else still holds.
    next: Option<Ticket>,
    slots: Option<u32>,
    /// Set once the log is back. The others need a moment to say what they have in flight.
    ends_at: Option<Instant>,
}

impl Share {
    pub fn new(now: Instant, limits: Limits, members: usize) -> Self {
        let (members, mut pacer) = (members.max(1) as u32, Limiter::new(now));
        let part = |limit: f64| limit / f64::from(members);
        pacer.set_ceilings(now, Limits { rpm: limits.rpm.map(part), tpm: limits.tpm.map(part), max_concurrent: None });
        Self { pacer, next: None, slots: limits.max_concurrent.map(|most| (most / members).max(1)), ends_at: None }
    }

    pub fn is_cut_off(&self) -> bool {
        self.ends_at.is_none()
    }

    pub fn wind_down(&mut self, now: Instant) {
        self.ends_at = Some(now + span(HEARTBEAT));
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.ends_at.is_some_and(|end| now >= end)
    }

    pub fn check(&mut self, now: Instant, cost: Cost, in_flight: u32) -> Result<(), Hold> {
        if self.slots.is_some_and(|slots| in_flight >= slots) {
            return Err(Hold { until: self.ends_at, reason: Reason::Concurrency });
        }
        if self.is_cut_off() && self.next.is_none() {
            self.next = Some(self.pacer.admit_by_rates(now, cost)?);
        }
        Ok(())
    }

    /// None once the fleet grants permits again.
    pub fn take(&mut self) -> Option<Ticket> {
        self.next.take().filter(|_| self.is_cut_off())
    }

    pub fn finished(&mut self, now: Instant, ticket: Ticket, usage: Option<Usage>) {
        self.pacer.finished(now, ticket, usage);
    }
}
