//! What a limiter needs beyond its rules to serve a fleet, where an attempt is admitted first and sent later, or
//! never, by a process that tells of it later still.

use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Cost, Limiter, Seconds, Signals, Ticket, Usage};

/// How admitted attempts turned out to differ from what they were admitted as.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Corrections {
    /// By their numbers.
    unsent: Vec<Range<u64>>,
    /// More or fewer tokens, by the second of admission.
    tokens: Vec<(u64, f64)>,
    /// The latest, as a sample.
    usage: Option<(Cost, Usage)>,
}

impl Corrections {
    /// The `count` attempts from `first` on will not be sent.
    pub fn give_back(&mut self, admitted_at: Seconds, first: &Ticket, count: u32) {
        self.unsent.push(first.number..first.number + u64::from(count));
        self.add_tokens(admitted_at, -f64::from(first.ceiling_tokens) * f64::from(count));
    }

    pub fn settle(&mut self, admitted_at: Seconds, ticket: &Ticket, usage: Usage) {
        self.add_tokens(admitted_at, usage.input as f64 + usage.output as f64 - f64::from(ticket.ceiling_tokens));
        self.usage = Some((ticket.cost, usage));
    }

    fn add_tokens(&mut self, admitted_at: Seconds, tokens: f64) {
        match self.tokens.iter_mut().rfind(|(second, _)| *second == admitted_at as u64) {
            Some((_, sum)) => *sum += tokens,
            None => self.tokens.push((admitted_at as u64, tokens)),
        }
    }
}

impl Limiter {
    pub fn instant(&self, at: Seconds) -> Instant {
        self.created + Duration::try_from_secs_f64(at).unwrap_or_default()
    }

    pub fn seconds_at(&self, instant: Instant) -> Seconds {
        instant.saturating_duration_since(self.created).as_secs_f64()
    }

    /// A ticket for the first of the last `count` attempts admitted.
    pub fn recent_ticket(&self, cost: Cost, count: u32) -> Ticket {
        let mut ticket = self.ledger.ticket(self.latest, cost);
        ticket.number = ticket.number.saturating_sub(count.into());
        ticket.beside = ticket.beside.saturating_sub(count);
        ticket
    }

    /// Turns `next` into the ticket of a call that leaves now, and moves it on to the attempt after.
    pub fn issue(
        &self,
        at: Seconds,
        admitted_at: Seconds,
        next: &mut Ticket,
        cost: Cost,
        to: &mut Corrections,
    ) -> Ticket {
        let mut ticket = *next;
        (ticket.sent_at, ticket.cost, ticket.ceiling_tokens) = (at, cost, self.ledger.most_tokens(cost) as f32);
        to.add_tokens(admitted_at, f64::from(ticket.ceiling_tokens - next.ceiling_tokens));
        next.number += 1;
        next.beside += 1;
        ticket
    }

    pub fn correct(&mut self, corrections: &Corrections) {
        for number in corrections.unsent.iter().cloned().flatten() {
            // Like a refused attempt, it was counted but not taken.
            self.ledger.refusals += 1;
            self.learned.withdraw(number);
        }
        corrections.tokens.iter().for_each(|&(second, tokens)| self.ceilings.add_tokens(second as f64, tokens));
        corrections.usage.into_iter().for_each(|(cost, usage)| self.ledger.learn_usage(cost, usage));
    }

    /// Takes the place of `finished`: a count, unlike a list of ends, is right again after a lost message.
    pub fn set_in_flight(&mut self, in_flight: u32) {
        (in_flight..self.ledger.in_flight).for_each(|_| self.learned.slots.finish());
        self.ledger.in_flight = in_flight;
    }

    /// Ends a refused attempt whose lesson is another limiter's to learn.
    pub fn forget(&mut self, now: Instant, ticket: Ticket, signals: &Signals) {
        self.finished(now, ticket, None);
        self.ceilings.settle(&ticket, 0.0);
        self.advertised.observe(self.latest, &ticket, signals, &self.ledger);
    }

    /// The cap on attempts in flight, even one that is only being tried.
    pub fn slots(&self) -> Option<u32> {
        self.ceilings.given().max_concurrent.into_iter().chain(self.learned.slots.cap()).min()
    }

    pub fn was_accepted_lately(&self, at: Seconds) -> bool {
        self.ledger.has_accepted_lately(at)
    }

    pub fn is_paused(&self, at: Seconds) -> bool {
        self.learned.pause.until() > at
    }

    /// Whether refusals have set a rate.
    pub fn is_paced(&self) -> bool {
        self.learned.pace.is_some()
    }
}
