//! The permits that a process has in hand. Asking for each one would add a round trip to every call, so it asks for
//! about as many as it has lately used.

use super::PERMIT_LIFE;
use super::report::{Permits, Want};
use super::state::Lot;
use crate::policy::limiter::{Corrections, Cost, Limiter, Seconds, Ticket};

/// Spare permits are for this many seconds of calls, at a rate of at least the second figure a second.
const SPARE: (Seconds, f64) = (1.5, 2.0);
/// Every process replays every grant, so no request is larger.
const MOST_ASKED: u32 = 8192;
/// Waiting calls are asked for up to this many, plus this many times the last second's. A process that something
/// else slows down would waste more.
const NEED: f64 = 4.0;
/// Calls within twice each other's tokens, once this many are added, share a price.
const SMALL_CALL: u64 = 500;

/// The fleet's leave for one attempt.
pub struct Leased {
    pub(super) ticket: Ticket,
    pub(super) admitted_at: Seconds,
}

#[derive(Default)]
pub struct Stock {
    /// The oldest first, each with the ticket of its next permit.
    lots: Vec<(Lot, Ticket)>,
    count: u32,
    /// While no token limit is known, any permit does for any call.
    pub counts_tokens: bool,
    /// Calls in about the last second, and the sums of their prompts and of their caps.
    recent: [f64; 3],
    largest: Cost,
}

impl Stock {
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn add(&mut self, lots: Vec<Lot>, limiter: &Limiter) {
        let mut later: u32 = lots.iter().map(|lot| lot.permits.count).sum();
        self.count += later;
        for lot in lots {
            self.lots.push((lot, limiter.recent_ticket(lot.permits.cost, later)));
            later -= lot.permits.count;
        }
    }

    pub fn expire(&mut self, now: Seconds, corrections: &mut Corrections) {
        while self.lots.first().is_some_and(|(lot, _)| now >= lot.admitted_at + PERMIT_LIFE) {
            let (lot, next) = self.lots.remove(0);
            self.count -= lot.permits.count;
            corrections.give_back(lot.admitted_at, &next, lot.permits.count);
        }
    }

    pub fn give_back(&mut self, corrections: &mut Corrections) {
        self.expire(f64::INFINITY, corrections);
    }

    pub fn find(&self, cost: Cost) -> Option<usize> {
        self.lots.iter().position(|(lot, _)| self.covers(lot, cost))
    }

    pub fn take(&mut self, now: Seconds, cost: Cost, limiter: &Limiter, to: &mut Corrections) -> Option<Leased> {
        let index = self.find(cost)?;
        let (lot, next) = &mut self.lots[index];
        let leased =
            Leased { ticket: limiter.issue(now, lot.admitted_at, next, cost, to), admitted_at: lot.admitted_at };
        lot.permits.count -= 1;
        if lot.permits.count == 0 {
            self.lots.remove(index);
        }
        self.count -= 1;
        self.recent.iter_mut().zip([1, cost.prompt, cost.max_output]).for_each(|(sum, more)| *sum += f64::from(more));
        self.largest = std::cmp::max_by_key(self.largest, cost, |cost| cost.tokens());
        Some(leased)
    }

    pub fn age(&mut self, elapsed: Seconds) {
        self.recent = self.recent.map(|sum| sum * (-elapsed).exp());
    }

    /// How many permits to keep for calls to come.
    pub fn target(&self) -> u32 {
        if self.recent[0] < SPARE.1 { 0 } else { ((self.recent[0] * SPARE.0) as u32).min(MOST_ASKED) }
    }

    /// `waiting` gives each call's priority and cost, from the head of the line.
    pub fn want(&self, waiting: impl Iterator<Item = (u32, Cost)>, target: u32) -> Want {
        let mut waiting = waiting.peekable();
        let (priority, head) = waiting.peek().copied().unwrap_or_default();
        let size = |cost: Cost| cost.tokens() + SMALL_CALL;
        let is_alike = |cost| !self.counts_tokens || (size(head) / 2..=size(head) * 2).contains(&size(cost));
        let most = ((NEED * (1.0 + self.recent[0])) as usize).min(MOST_ASKED as usize);
        let mut need = Permits::default();
        for (_, cost) in waiting.take(most).take_while(|&(rank, cost)| rank == priority && is_alike(cost)) {
            need = Permits { count: need.count + 1, cost: std::cmp::max_by_key(need.cost, cost, |cost| cost.tokens()) };
        }
        let covered = self.lots.iter().filter(|(lot, _)| self.covers(lot, head)).map(|(lot, _)| lot.permits.count);
        need.count = need.count.saturating_sub(covered.sum());

        // One huge call must not set the price of a whole lot.
        let twice_usual = |sum: f64| (2.0 * sum / self.recent[0]) as u32;
        let twice_usual = Cost { prompt: twice_usual(self.recent[1]), max_output: twice_usual(self.recent[2]) };
        let cost = std::cmp::min_by_key(self.largest, twice_usual, |cost| cost.tokens());
        Want { priority, need, spare: Permits { count: target.saturating_sub(self.count), cost } }
    }

    fn covers(&self, lot: &Lot, cost: Cost) -> bool {
        !self.counts_tokens || cost.tokens() <= lot.permits.cost.tokens()
    }
}
