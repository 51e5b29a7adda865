//! What a limiter needs beyond its rules to serve a fleet, where an attempt is admitted first and sent later, or
//! never, by a process that tells of it later still.

use std::ops::Range;
use std::time::{Duration, Instant};

use rand::Rng;
use serde::{Deserialize, Serialize};

use super::admission::Limiter;
use super::ledger::Ticket;
use super::time::Seconds;
use super::types::{Cost, Hold, Limits, Signals, Usage};

/// A grant expires whole, so its permits are admitted within this time.
const GRANT_SPAN: Seconds = 0.2;
/// A permit for a waiting call is collected within this time, unless something has gone wrong.
const MOST_LAG: Seconds = 0.1;
/// A quota with less than this share left is scarce.
const PLENTY: f64 = 0.5;

/// How admitted attempts turned out to differ from what they were admitted as.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Corrections {
    /// By their numbers, with the weight of each.
    unsent: Vec<(Range<u64>, f64)>,
    /// More or fewer tokens, by the second of admission.
    tokens: Vec<(u64, f64)>,
    /// The latest, as a sample.
    usage: Option<(Cost, Usage)>,
}

/// Attempts that were admitted in a row and at one cost, and are still to be sent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Grant {
    first: Ticket,
    count: u32,
    /// For calls to come. They take no slots until they are sent.
    is_spare: bool,
}

impl Grant {
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn slots(&self) -> u32 {
        if self.is_spare { 0 } else { self.count }
    }

    pub fn is_spare(&self) -> bool {
        self.is_spare
    }

    pub fn is_trial(&self) -> bool {
        self.first.is_trial
    }

    /// Of each.
    pub fn cost(&self) -> Cost {
        self.first.cost
    }

    pub fn admitted_at(&self) -> Seconds {
        self.first.sent_at
    }

    pub fn split_first(&mut self) -> Self {
        let first = Self { count: 1, ..*self };
        self.first.number += 1;
        self.first.burst += self.first.weight as f32;
        self.first.weight_before += self.first.weight;
        self.count -= 1;
        first
    }
}

impl Ticket {
    pub fn is_trial(&self) -> bool {
        self.is_trial
    }

    pub fn number(&self) -> u64 {
        self.number
    }
}

impl Corrections {
    /// Each attempt that was not sent is gone over, so their number must be one that a process could have held.
    pub fn count_unsent(&self) -> u64 {
        let counts = self.unsent.iter().map(|(numbers, _)| numbers.end.saturating_sub(numbers.start));
        counts.fold(0, u64::saturating_add)
    }

    pub fn give_back(&mut self, &Grant { first, count, .. }: &Grant) {
        self.unsent.push((first.number..first.number + u64::from(count), first.weight));
        self.add_tokens(first.sent_at, -f64::from(first.ceiling_tokens) * f64::from(count));
    }

    /// The attempt was sent, and refused for a reason of its own.
    pub fn take_back(&mut self, admitted_at: Seconds, ticket: &Ticket) {
        self.unsent.push((ticket.number..ticket.number + 1, ticket.weight));
        self.add_tokens(admitted_at, -f64::from(ticket.ceiling_tokens));
    }

    pub fn settle(&mut self, admitted_at: Seconds, ticket: &Ticket, usage: Usage) {
        self.add_tokens(admitted_at, usage.total() - f64::from(ticket.ceiling_tokens));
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
    /// Wanted that are granted already still leave for about this long after a refusal is heard.
    pub fn with_lag(mut self, lag: Seconds) -> Self {
        self.ledger.lag = lag;
        self
    }

    pub fn ceilings(&self) -> Limits {
        self.ceilings.given()
    }

    pub fn instant(&self, at: Seconds) -> Instant {
        self.created + Duration::try_from_secs_f64(at).unwrap_or_default()
    }

    pub fn seconds_at(&self, instant: Instant) -> Seconds {
        instant.saturating_duration_since(self.created).as_secs_f64()
    }

    /// Admits one attempt, and adds it to the last of the `grants` where it can.
    pub fn admit_to(
        &mut self,
        grants: &mut Vec<Grant>,
        at: Seconds,
        cost: Cost,
        is_spare: bool,
        rng: &mut impl Rng,
    ) -> Result<(), Hold> {
        let held = is_spare.then(|| std::mem::take(&mut self.ledger.in_flight));
        let admitted = self.admit(self.instant(at), cost, rng);
        self.ledger.in_flight = held.unwrap_or(self.ledger.in_flight);
        let ticket = admitted?;
        let is_continued = |grant: &&mut Grant| {
            let is_next = grant.first.number + u64::from(grant.count) == ticket.number;
            is_next && (grant.cost(), grant.is_spare) == (cost, is_spare) && at - grant.admitted_at() < GRANT_SPAN
        };
        match grants.last_mut().filter(is_continued) {
            Some(grant) => grant.count += 1,
            None => grants.push(Grant { first: ticket, count: 1, is_spare }),
        }
        Ok(())
    }

    /// The ticket of a call that leaves `at` this time, `beside` so many others, on a grant's first permit.
    pub fn issue(&self, at: Seconds, permit: &Grant, cost: Cost, beside: u32, to: &mut Corrections) -> Ticket {
        let mut ticket = permit.first;
        // The limiter's reactions take as long to arrive as this permit did, so that is part of a round trip.
        ticket.sent_at = if permit.is_spare { at } else { ticket.sent_at.max(at - MOST_LAG) };
        ticket.cost = cost;
        ticket.beside = beside;
        ticket.ceiling_tokens = self.ledger.most_tokens(cost) as f32;
        to.add_tokens(permit.admitted_at(), f64::from(ticket.ceiling_tokens - permit.first.ceiling_tokens));
        ticket
    }

    /// Whether permits that may never be used would leave enough of each advertised quota.
    pub fn can_spare(&self, at: Seconds) -> bool {
        self.advertised.has_left(at, PLENTY)
    }

    /// Whether a reply's headers should not wait for a routine report: they show the first quota, or a scarce one.
    pub fn is_news(&self, signals: &Signals) -> bool {
        let known = self.advertised.limits();
        let quotas = [(signals.requests, known.rpm), (signals.tokens, known.tpm)];
        quotas.into_iter().any(|(quota, known)| {
            quota.is_some_and(|quota| {
                (known.is_none() && quota.per_minute().is_some()) || quota.remaining < quota.limit * PLENTY
            })
        })
    }

    pub fn correct(&mut self, corrections: &Corrections) {
        for (numbers, weight) in &corrections.unsent {
            for number in numbers.clone() {
                self.ledger.count_not_taken(*weight);
                self.learned.withdraw(number, *weight);
            }
        }
        for &(second, tokens) in &corrections.tokens {
            self.ceilings.add_tokens(second as f64, tokens);
        }
        if let Some((cost, usage)) = corrections.usage {
            self.ledger.learn_usage(cost, usage);
        }
    }

    /// Takes the place of `finished`: a process's count, unlike a list of ends, is right again after a lost message.
    pub fn recount_slots(&mut self, before: u32, after: u32) {
        (after..before).for_each(|_| self.learned.concurrency.finish());
        self.ledger.in_flight = self.ledger.in_flight.saturating_sub(before).saturating_add(after);
    }

    /// The cap on attempts in flight, even one that is only being tried.
    pub fn slots(&self) -> Option<u32> {
        self.ceilings.given().max_concurrent.into_iter().chain(self.learned.concurrency.cap()).min()
    }

    pub fn was_accepted_lately(&self, at: Seconds) -> bool {
        self.ledger.has_accepted_lately(at)
    }

    /// Those admitted in about the second up to the last.
    pub fn recent_attempts(&self) -> f64 {
        self.ledger.burst
    }

    pub fn is_paused(&self, at: Seconds) -> bool {
        self.learned.pause.until() > at
    }
}
