use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Lane;
use super::line::Grant;
use crate::policy::fleet::Leased;
use crate::policy::limiter::{Signals, Ticket, Usage};
use crate::provider::answer::TokenUsage;

/// Leave to send one attempt. Dropping it frees the slot, so an abort or a timeout cannot leak one.
pub struct Permit {
    lane: Arc<Lane>,
    /// None once refused.
    ticket: Option<Ticket>,
    leased: Option<Box<Leased>>,
    usage: Option<Usage>,
    succeeded: bool,
}

impl Permit {
    pub(super) fn new(lane: Arc<Lane>, Grant { ticket, leased }: Grant) -> Self {
        Self { lane, ticket: Some(ticket), leased, usage: None, succeeded: false }
    }

    pub fn accepted(&self, now: Instant, signals: &Signals) {
        if let Some(ticket) = &self.ticket {
            self.lane.change(|line| {
                line.limiter.accepted(now, ticket, signals);
                if let Some((sharing, leased)) = line.sharing.as_mut().zip(self.leased.as_ref()) {
                    sharing.change(|lease| lease.accepted(leased, signals));
                }
            });
        }
    }

    pub fn refused(&mut self, now: Instant, signals: &Signals, max_delay: Duration) {
        if let Some(ticket) = self.ticket.take() {
            self.lane.change(|line| match line.sharing.as_mut().zip(self.leased.take()) {
                // The fleet learns from it. If this process did too, it would take its own part for the whole limit.
                Some((sharing, leased)) => {
                    line.limiter.forget(now, ticket, signals);
                    sharing.change(|lease| lease.refused(now, &leased, signals, max_delay));
                }
                None => line.limiter.refused(now, ticket, signals, max_delay),
            });
        }
    }

    pub fn succeeded(&mut self, usage: Option<&TokenUsage>) {
        self.succeeded = true;
        self.usage = usage.map(|usage| Usage { input: usage.input, output: usage.output });
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        self.lane.change(|line| {
            let now = Instant::now();
            line.limiter.finished(now, ticket, self.usage);
            if let Some(sharing) = &mut line.sharing {
                sharing.change(|lease| lease.finished(now, self.leased.as_deref(), self.usage));
            }
            if self.succeeded {
                line.budget.succeeded();
            }
        });
    }
}

impl Lane {
    /// An attempt ended in a 5xx, a network error or a timeout: the retry budget applies again.
    pub fn faulted(&self) {
        self.line.lock().budget.faulted();
    }
}
