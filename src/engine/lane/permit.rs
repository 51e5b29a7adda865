//! Leave to send one attempt, and how its lane hears what became of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::admission::{AdmissionRequest, Denial};
use super::handle::Lane;
use crate::engine::runtime::now;
use crate::engine::waiter::Grant;
use crate::policy::limiter::{Signals, Usage};
use crate::policy::streak::{Refusal, Streak, Suspicion, UNLUCKY};
use crate::wire::TokenUsage;

/// Dropping it frees the slot, so an abort or a timeout cannot leak one.
pub struct Permit {
    pub lane: Arc<Lane>,
    grant: Grant,
    is_over: bool,
}

/// Lets the attempt report the headers of its reply, while the call keeps the permit.
pub struct Receipt {
    lane: Arc<Lane>,
    grant: Grant,
}

/// What a lane makes of a 429.
pub struct Throttled {
    pub is_taking_calls: bool,
    pub suspicion: Suspicion,
}

impl Permit {
    /// A permit, if the call would be first in line and may go now.
    pub fn try_take(lane: &Arc<Lane>, now: Instant, request: &mut AdmissionRequest) -> Result<Self, Denial> {
        lane.with(|line| line.try_admit(now, request)).map(|grant| Self::new(lane.clone(), grant))
    }

    pub(super) fn new(lane: Arc<Lane>, grant: Grant) -> Self {
        Self { lane, grant, is_over: false }
    }

    pub fn receipt(&self) -> Receipt {
        Receipt { lane: self.lane.clone(), grant: self.grant }
    }

    /// A call's answer has come, or its stream's first content.
    pub fn answered(&self, now: Instant) {
        let Grant { departure, is_stream, .. } = self.grant;
        self.lane.with(|line| {
            line.latencies[usize::from(is_stream)].record(now - departure.at);
            line.throttle.congestion.answered(now, departure);
        });
    }

    /// The answer is whole.
    pub fn succeeded(mut self, now: Instant, usage: Option<&TokenUsage>) {
        self.is_over = true;
        let usage = usage.map(|usage| Usage { input: usage.input, output: usage.output });
        self.lane.change(|line| {
            line.throttle.finished(now, self.grant.ticket, usage);
            line.queue.ended(now, &self.grant, usage.map_or(0, |usage| usage.output));
            line.throttle.congestion.finished(now, self.grant.departure);
            line.retry_budget.succeeded();
            if let Some(usage) = usage {
                line.usual_output.record(usage.output);
            }
        });
    }

    /// A 429. `streak` is the call's own in this lane, and `max_delay` bounds a pause of the limiter's choosing.
    pub fn refused(mut self, signals: &Signals, streak: &mut Option<Streak>, max_delay: Duration) -> Throttled {
        self.is_over = true;
        let (now, Grant { ticket, prompt_tokens, departure, .. }) = (now(), self.grant);
        self.lane.change(|line| {
            line.replies.refusals += 1;
            line.queue.drain.returned(departure.at, prompt_tokens);
            let others_wait = line.queue.iter().any(|entry| entry.request.refusals < UNLUCKY);
            line.wants_fresh_trial = streak.is_some();
            let refusal = Refusal { attempt: departure.number, prompt_tokens, replies: line.replies, others_wait };
            let refused = Streak::extend(streak, now, &refusal);
            if refused.teaches {
                line.throttle.refused(now, ticket, signals, max_delay);
            } else {
                line.throttle.forget(now, ticket, signals);
            }
            Throttled { is_taking_calls: line.throttle.is_taking_calls(now), suspicion: refused.suspicion }
        })
    }

    /// Nothing was sent, so the limit has its tokens back.
    pub fn give_back(mut self) {
        self.is_over = true;
        self.lane.change(|line| line.throttle.forget(now(), self.grant.ticket, &Signals::default()));
    }

    /// Whether the attempt only timed out in a queue inside the server.
    pub fn timed_out_in_queue(self, now: Instant) -> bool {
        self.lane.with(|line| {
            let in_flight = line.throttle.limiter.in_flight();
            line.throttle.congestion.timed_out(now, self.grant.departure, in_flight)
        })
    }

    /// A hedge was answered first.
    pub fn outrun(self) {
        self.lane.with(|line| line.latencies[usize::from(self.grant.is_stream)].record_outrun());
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if !self.is_over {
            let now = now();
            self.lane.change(|line| {
                line.throttle.finished(now, self.grant.ticket, None);
                line.queue.ended(now, &self.grant, 0);
            });
        }
    }
}

impl Receipt {
    /// The headers of a 2xx have come.
    pub fn accepted(&self, signals: &Signals) {
        self.lane.change(|line| {
            line.replies.newest_accepted = line.replies.newest_accepted.max(self.grant.departure.number);
            line.throttle.accepted(now(), &self.grant.ticket, signals);
            line.queue.accepted(signals);
        });
    }
}
