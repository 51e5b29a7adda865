use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Lane;
use crate::policy::limiter::{Signals, Ticket, Usage};
use crate::wire::TokenUsage;

/// Leave to send one attempt. Dropping it frees the slot, so an abort or a timeout cannot leak one.
pub struct Permit {
    lane: Arc<Lane>,
    /// None once refused.
    ticket: Option<Ticket>,
    usage: Option<Usage>,
    succeeded: bool,
}

impl Permit {
    pub(super) fn new(lane: Arc<Lane>, ticket: Ticket) -> Self {
        Self { lane, ticket: Some(ticket), usage: None, succeeded: false }
    }

    pub fn accepted(&self, now: Instant, signals: &Signals) {
        if let Some(ticket) = &self.ticket {
            self.lane.change(|line| {
                line.limiter.accepted(now, ticket, signals);
                if let Some(sharing) = &mut line.sharing {
                    sharing.change(|lease| lease.accepted(ticket, signals));
                }
            });
        }
    }

    pub fn refused(&mut self, now: Instant, signals: &Signals, max_delay: Duration) {
        if let Some(ticket) = self.ticket.take() {
            self.lane.change(|line| match &mut line.sharing {
                Some(it) => it.change(|lease| lease.refused(now, ticket, signals, max_delay, &mut line.limiter)),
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
                sharing.change(|lease| lease.finished(now, &ticket, self.usage));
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
        let mut line = self.line.lock();
        line.budget.faulted();
        if let Some(sharing) = &mut line.sharing {
            sharing.change(|lease| lease.faulted());
        }
    }
}
