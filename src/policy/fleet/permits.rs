//! The permits and the slots that a process has in hand. Asking for each one would add a round trip to every call, so
//! where there is headroom it keeps about as many as it has lately used. A permit is used once, a slot again and again.

use std::collections::VecDeque;

use super::report::{Want, Wanted};
use super::timing::PERMIT_LIFE;
use crate::policy::limiter::{Corrections, Cost, Grant, Seconds};

/// Spare permits are for this many seconds of calls, at a rate of at least the second figure a second.
const SPARE: (Seconds, f64) = (1.75, 2.0);
/// Every process replays every grant, so no request is larger.
const MOST_ASKED: u32 = 8192;
/// Waiting calls are asked for up to this many, plus this many times the last second's. A process that something
/// else slows down would waste more.
const NEED: f64 = 8.0;
/// Calls within twice each other's tokens, once this many are added, share a price.
const SMALL_CALL: u64 = 500;
/// Slots are kept for this many times the most calls lately in flight, and this many more.
const SLOT_MARGIN: (f64, u32) = (1.25, 4);
const PEAK_MEMORY: Seconds = 5.0;

#[derive(Default)]
pub struct Permits {
    /// The oldest first.
    grants: VecDeque<Grant>,
    count: u32,
    refill_at: Option<u32>,
    /// Tokens that calls have taken beyond their own permits', from those of the rest, since the last report.
    overdraft: u64,
    /// In use or not.
    slots: u32,
    /// While no token limit is known, any permit does for any call; and while no cap is, it needs no slot.
    pub counts_tokens: bool,
    pub counts_slots: bool,
    /// Calls, and the sums of their prompts and of their caps: since the last report, and in about a second before.
    fresh: [f64; 3],
    recent: [f64; 3],
    peak_in_flight: f64,
}

impl Permits {
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn add(&mut self, grants: Vec<Grant>, slots: u32) {
        self.count += grants.iter().map(Grant::count).sum::<u32>();
        self.slots = self.slots.saturating_add(slots);
        self.grants.extend(grants);
        self.refill_at = Some(self.count / 5).filter(|&left| left > 0 && self.has_spares());
    }

    pub fn has_spares(&self) -> bool {
        self.grants.iter().any(Grant::is_spare)
    }

    pub fn is_running_low(&self) -> bool {
        self.refill_at == Some(self.count)
    }

    pub fn give_back(&mut self, to: &mut Corrections, is_returned: impl Fn(&Grant) -> bool) {
        self.grants.retain(|grant| {
            if is_returned(grant) {
                self.count -= grant.count();
                to.give_back(grant);
            }
            !is_returned(grant)
        });
    }

    pub fn expire(&mut self, now: Seconds, to: &mut Corrections) {
        let is_old = |grant: &Grant| now >= grant.admitted_at() + PERMIT_LIFE;
        if self.grants.front().is_some_and(is_old) {
            self.give_back(to, is_old);
        }
    }

    /// How many calls of this cost it has permits and slots for, at most.
    pub fn covers(&self, cost: Cost, in_flight: u32) -> u32 {
        let mut tokens = 0;
        let has_tokens = |grant: &Grant| {
            tokens += grant.cost().tokens() * u64::from(grant.count());
            tokens >= cost.tokens() + self.overdraft
        };
        match () {
            () if self.counts_tokens && !self.grants.iter().any(has_tokens) => 0,
            () if self.counts_slots => self.count.min(self.slots.saturating_sub(in_flight)),
            () => self.count,
        }
    }

    /// A grant of one, for a call that goes beside so many of this process.
    pub fn take(&mut self, cost: Cost, in_flight: u32) -> Option<Grant> {
        let permit = self.take_unused()?;
        self.overdraft = (self.overdraft + cost.tokens()).saturating_sub(permit.cost().tokens());
        self.fresh.iter_mut().zip([1, cost.prompt, cost.max_output]).for_each(|(sum, more)| *sum += f64::from(more));
        self.peak_in_flight = self.peak_in_flight.max(f64::from(in_flight + 1));
        Some(permit)
    }

    pub fn take_unused(&mut self) -> Option<Grant> {
        let permit = self.grants.front_mut()?.split_first();
        if self.grants[0].count() == 0 {
            self.grants.pop_front();
        }
        self.count -= 1;
        Some(permit)
    }

    /// Begins a report, so long after the last.
    pub fn age(&mut self, elapsed: Seconds) {
        let kept = (-elapsed).exp();
        // The fresh calls are taken to be spread evenly over that time.
        let fresh_kept = if elapsed > 1e-6 { (1.0 - kept) / elapsed } else { 1.0 };
        for (recent, fresh) in self.recent.iter_mut().zip(std::mem::take(&mut self.fresh)) {
            *recent = *recent * kept + fresh * fresh_kept;
        }
        self.peak_in_flight *= (-elapsed / PEAK_MEMORY).exp();
        self.overdraft = 0;
    }

    pub fn is_busy(&self) -> bool {
        self.recent[0] >= SPARE.1
    }

    /// `waiting` gives each call's priority and cost, from the head of the line.
    pub fn want(&self, waiting: impl Iterator<Item = (u32, Cost)>, in_flight: u32, keeps_spares: bool) -> Want {
        let mut waiting = waiting.peekable();
        let (priority, head) = waiting.peek().copied().unwrap_or_default();
        let size = |cost: Cost| cost.tokens() + SMALL_CALL;
        let is_alike = |cost| !self.counts_tokens || (size(head) / 2..=size(head) * 2).contains(&size(cost));
        let most = ((NEED * (1.0 + self.recent[0])) as usize).min(MOST_ASKED as usize);
        let alike = waiting.take(most).take_while(|&(rank, cost)| rank == priority && is_alike(cost));
        let costs: Vec<_> = alike.map(|(_, cost)| cost).collect();
        let mut need = Wanted { count: costs.len() as u32, cost: self.price(&costs) };
        need.count = need.count.saturating_sub(self.covers(head, in_flight));

        let target = if keeps_spares { ((self.recent[0] * SPARE.0) as u32).min(MOST_ASKED) } else { 0 };
        let usual = |sum: f64| (sum / self.recent[0]).round() as u32;
        let cost = Cost { prompt: usual(self.recent[1]), max_output: usual(self.recent[2]) };
        Want { priority, has_tenants: false, need, spare: Wanted { count: target.saturating_sub(self.count), cost } }
    }

    /// Where permits carry tokens, each must cover any of the calls. Elsewhere their sum should be true.
    fn price(&self, costs: &[Cost]) -> Cost {
        if self.counts_tokens {
            return costs.iter().copied().max_by_key(|cost| cost.tokens()).unwrap_or_default();
        }
        let mean = |of: fn(&Cost) -> u32| {
            costs.iter().map(|cost| u64::from(of(cost))).sum::<u64>() / costs.len().max(1) as u64
        };
        Cost { prompt: mean(|cost| cost.prompt) as u32, max_output: mean(|cost| cost.max_output) as u32 }
    }

    /// Lets go of the slots that it has no use for. Returns those that it keeps, and how many more it would like.
    pub fn trim_slots(&mut self, in_flight: u32, keeps_spares: bool) -> (u32, u32) {
        let useful = match keeps_spares && self.counts_slots {
            true => (self.peak_in_flight.max(in_flight.into()) * SLOT_MARGIN.0) as u32 + SLOT_MARGIN.1,
            false => in_flight + self.grants.iter().map(Grant::slots).sum::<u32>(),
        };
        self.slots = self.slots.min(useful).max(in_flight);
        (self.slots, if keeps_spares { useful - self.slots } else { 0 })
    }

    pub fn slots(&self) -> u32 {
        self.slots
    }
}
