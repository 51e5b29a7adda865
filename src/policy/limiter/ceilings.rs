//! Limits that a user gave. Spending a minute's worth at once would meet them on paper and still be refused by a
//! provider that enforces by the second, so calls are spread evenly.

use serde::{Deserialize, Serialize};

use super::{Limits, Seconds, Ticket};

/// How far calls may bunch, which makes up for late timers.
const CALL_BUNCHING: Seconds = 0.02;
const TOKEN_BUNCHING: Seconds = 1.0;
/// A little over a minute, so that neither bunching nor the network fits one call more into the provider's minute.
const MINUTE: Seconds = 60.1;
/// One for each second of a minute, and for the part seconds at its ends.
const SLOTS: usize = 62;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ceilings {
    given: Limits,
    /// When the calls, and the tokens, sent so far are paid off at the given rate.
    calls_paid_at: Seconds,
    tokens_paid_at: Seconds,
    /// Even spacing alone would let one large call overfill a minute.
    minute: Option<Box<TokenLog>>,
}

impl Ceilings {
    pub fn given(&self) -> Limits {
        self.given
    }

    pub fn set(&mut self, now: Seconds, limits: Limits) {
        let usable = |limit: Option<f64>| limit.filter(|limit| limit.is_finite() && *limit > 0.0);
        let (rpm, tpm) = (usable(limits.rpm), usable(limits.tpm));
        // What is still owed is paid off at the new rate, within a minute or the time of one call.
        // A debt outlives its ceiling: with a client for each request, none is alive between two calls.
        let rescale = |paid_at: Seconds, old: Option<f64>, new: Option<f64>| match (old, new) {
            (Some(old), Some(new)) if paid_at > now => now + ((paid_at - now) * old / new).min(MINUTE / new.min(1.0)),
            (None, Some(new)) => paid_at.min(now + MINUTE / new),
            _ => paid_at,
        };
        self.calls_paid_at = rescale(self.calls_paid_at, self.given.rpm, rpm);
        self.tokens_paid_at = rescale(self.tokens_paid_at, self.given.tpm, tpm);
        self.minute = self.minute.take().or_else(|| tpm.map(|_| Box::default()));
        self.given = Limits { rpm, tpm, max_concurrent: limits.max_concurrent.map(|most| most.max(1)) };
    }

    pub fn is_full(&self, in_flight: u32) -> bool {
        self.given.max_concurrent.is_some_and(|most| in_flight >= most)
    }

    pub fn calls_ready_at(&self, now: Seconds, calls_ahead: usize) -> Seconds {
        self.given
            .rpm
            .map_or(0.0, |rpm| self.calls_paid_at.max(now) + calls_ahead as f64 * MINUTE / rpm - CALL_BUNCHING)
    }

    pub fn tokens_ready_at(&self, tokens: f64) -> Seconds {
        let Some((tpm, minute)) = self.given.tpm.zip(self.minute.as_ref()) else { return 0.0 };
        let spaced = self.tokens_paid_at - (TOKEN_BUNCHING - tokens * MINUTE / tpm).max(0.0);
        spaced.max(minute.at_most_from((tpm - tokens).max(0.0)))
    }

    /// The soonest that so many tokens can all have gone. The largest call among them may go on credit.
    pub fn tokens_certain_at(&self, now: Seconds, tokens: f64) -> Seconds {
        self.given.tpm.map_or(0.0, |tpm| now + (tokens / tpm - 1.0) * MINUTE)
    }

    pub fn send(&mut self, ticket: &Ticket) {
        if let Some(rpm) = self.given.rpm {
            self.calls_paid_at = self.calls_paid_at.max(ticket.sent_at) + MINUTE / rpm;
        }
        self.tokens_paid_at = self.tokens_paid_at.max(ticket.sent_at);
        self.add_tokens(ticket.sent_at, ticket.ceiling_tokens.into());
    }

    /// Replaces an attempt's estimate with what it really used.
    pub fn settle(&mut self, ticket: &Ticket, tokens: f64) {
        self.add_tokens(ticket.sent_at, tokens - f64::from(ticket.ceiling_tokens));
    }

    pub fn add_tokens(&mut self, sent_at: Seconds, tokens: f64) {
        if let Some((tpm, minute)) = self.given.tpm.zip(self.minute.as_mut()) {
            // No call weighs on more than its own minute.
            self.tokens_paid_at += (tokens / tpm).clamp(-1.0, 1.0) * MINUTE;
            minute.add(sent_at as u64, tokens);
        }
    }
}

/// Tokens sent in each of the last seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct TokenLog {
    tokens: Vec<f32>,
    latest: u64,
}

impl Default for TokenLog {
    fn default() -> Self {
        Self { tokens: vec![0.0; SLOTS], latest: 0 }
    }
}

impl TokenLog {
    fn add(&mut self, second: u64, tokens: f64) {
        if second > self.latest {
            let passed = (second - self.latest).min(SLOTS as u64) as usize;
            self.tokens.rotate_right(passed);
            self.tokens[..passed].fill(0.0);
            self.latest = second;
        }
        if let Some(slot) = self.tokens.get_mut((self.latest - second) as usize) {
            *slot = (*slot + tokens as f32).max(0.0);
        }
    }

    /// From when the past minute holds no more than `room` tokens.
    fn at_most_from(&self, room: f64) -> Seconds {
        let mut sum = 0.0;
        let overfull = self.tokens.iter().position(|&tokens| {
            sum += f64::from(tokens);
            sum > room
        });
        overfull.map_or(0.0, |age| self.latest as f64 - age as f64 + 1.0 + MINUTE)
    }
}
