//! Limits that a user gave. They hold in every stretch of a minute.
//!
//! Calls are spaced evenly, since providers often enforce a limit on calls by the second. Tokens are not, or one large
//! prompt would hold up all the calls behind it while most of the minute's tokens lay unused.

use serde::{Deserialize, Serialize};

use super::ledger::Ticket;
use super::time::{LATENESS, Ready, Seconds};
use super::types::{Limits, Reason};

/// A little over a minute, so that neither bunching nor the network fits one call more into the provider's minute.
const LONG_MINUTE: Seconds = 60.1;
/// This share of a minute's tokens may go at once. The rest is spread, so that no urgent call waits a whole minute.
const AT_ONCE: f64 = 0.9;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ceilings {
    given: Limits,
    /// When the calls sent so far are paid off at the given rate.
    calls_paid_at: Seconds,
    last_sent_at: Seconds,
    /// The tokens sent in each second that may still count, by that second, oldest first.
    tokens: Vec<(u64, f64)>,
}

impl Ceilings {
    pub fn given(&self) -> Limits {
        self.given
    }

    pub fn set(&mut self, now: Seconds, limits: Limits) {
        let usable = |limit: Option<f64>| limit.filter(|limit| limit.is_finite() && *limit > 0.0);
        let rpm = usable(limits.rpm);
        // A debt outlives its ceiling: with a client for each request, none is alive between two calls.
        if let Some(rpm) = rpm.filter(|_| rpm != self.given.rpm) {
            self.calls_paid_at = self.calls_paid_at.min(now + LONG_MINUTE / rpm);
        }
        self.given =
            Limits { rpm, tpm: usable(limits.tpm), max_concurrent: limits.max_concurrent.map(|most| most.max(1)) };
    }

    pub fn is_full(&self, in_flight: u32) -> bool {
        self.given.max_concurrent.is_some_and(|most| in_flight >= most)
    }

    pub fn ready(&self, tokens: f64) -> Ready {
        let calls = Ready { at: self.calls_certain_at(0.0, 0), reason: Reason::GivenRequests };
        calls.later(Ready { at: self.tokens_ready_at(tokens), reason: Reason::GivenTokens })
    }

    pub fn calls_certain_at(&self, now: Seconds, calls_ahead: usize) -> Seconds {
        let Some(rpm) = self.given.rpm else { return 0.0 };
        self.calls_paid_at.max(now) + calls_ahead as f64 * LONG_MINUTE / rpm - 2.0 * LATENESS
    }

    /// The soonest that so many tokens can all have gone. Those sent count only if they `are_settled`.
    pub fn tokens_certain_at(&self, now: Seconds, tokens: f64, are_settled: bool) -> Seconds {
        let Some(tpm) = self.given.tpm else { return 0.0 };
        let minutes = ((tokens / tpm).ceil() - 1.0).max(0.0);
        let room = tpm - (tokens - minutes * tpm);
        let overfull = self.recent_tokens().find(|&(_, sent)| are_settled && sent > room);
        overfull.map_or(now, |(back_at, _)| back_at.max(now)) + minutes * LONG_MINUTE
    }

    pub fn send(&mut self, ticket: &Ticket) {
        let now = ticket.sent_at;
        self.last_sent_at = now;
        if let Some(rpm) = self.given.rpm {
            self.calls_paid_at = self.calls_paid_at.max(now) + LONG_MINUTE / rpm;
        }
        if self.given.tpm.is_some() && self.tokens.last().is_none_or(|&(second, _)| second < now as u64) {
            self.tokens.retain(|&(second, _)| back_at(second) > now);
            self.tokens.push((now as u64, 0.0));
        }
        self.add_tokens(now, ticket.ceiling_tokens.into());
    }

    /// Replaces an attempt's estimate with what it really used.
    pub fn settle(&mut self, ticket: &Ticket, tokens: f64) {
        self.add_tokens(ticket.sent_at, tokens - f64::from(ticket.ceiling_tokens));
    }

    pub fn add_tokens(&mut self, sent_at: Seconds, tokens: f64) {
        if let Some((_, sum)) = self.tokens.iter_mut().rfind(|(second, _)| *second == sent_at as u64) {
            *sum = (*sum + tokens).max(0.0);
        }
    }

    /// What is left of the limit is spread over the time until more comes back, and a call waits for its part of that.
    fn tokens_ready_at(&self, tokens: f64) -> Seconds {
        let Some(tpm) = self.given.tpm else { return 0.0 };
        let scarce = self.recent_tokens().filter(|&(_, sent)| sent > 0.0 && sent + tokens > tpm * AT_ONCE);
        let ready_at = scarce.map(|(back_at, sent)| {
            let part = if sent + tokens < tpm { tokens / (tpm - sent) } else { 1.0 };
            self.last_sent_at + (back_at - self.last_sent_at) * part
        });
        ready_at.fold(0.0, f64::max)
    }

    /// For each second, newest first: when it stops counting, and the tokens sent in it or since.
    fn recent_tokens(&self) -> impl Iterator<Item = (Seconds, f64)> {
        self.tokens.iter().rev().scan(0.0, |sent, &(second, tokens)| {
            *sent += tokens;
            Some((back_at(second), *sent))
        })
    }
}

fn back_at(second: u64) -> Seconds {
    second as f64 + 1.0 + LONG_MINUTE
}
