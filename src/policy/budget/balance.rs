//! What one account has spent and reserved, as one process knows it.

use super::period::{PerPeriod, Period};

/// Ten calls of 0.1 must fit a budget of 1, whatever their sum rounds to.
const ROUNDING: f64 = 1e-9;

/// The most that may be spent in each period.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget(pub PerPeriod<Option<f64>>);

impl Budget {
    /// The longest period first.
    pub fn limits(&self) -> impl Iterator<Item = (Period, f64)> {
        Period::ALL.into_iter().zip(self.0).rev().filter_map(|(period, limit)| Some((period, limit?)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denial {
    /// Only by calls that have yet to end, and may cost less.
    Reserved,
    /// For so many milliseconds more.
    Spent { period: Period, lasts: u64 },
    /// The call is dearer than the whole budget.
    NeverFits { period: Period },
}

#[derive(Default)]
pub struct Balance {
    counters: PerPeriod<Counter>,
    reserved: f64,
    reservations: usize,
    /// By the other processes of a fleet.
    reserved_elsewhere: f64,
    /// The number of the report whose spend the fleet may or may not have counted.
    unconfirmed: Option<u64>,
}

/// What was spent in one period: the sum of the three amounts.
#[derive(Clone, Copy, Default)]
struct Counter {
    ends: u64,
    confirmed: f64,
    unconfirmed: f64,
    /// Outside a fleet, all of it.
    unreported: f64,
}

/// What a process tells its fleet.
#[derive(Debug, PartialEq)]
pub struct Report {
    /// A report that is sent again has the same, so that its spend is counted once.
    pub number: u64,
    pub at: u64,
    pub spent: PerPeriod<f64>,
    /// All that the others must leave alone: a total, not a change.
    pub reserved: f64,
}

/// The fleet's answer.
#[derive(Debug)]
pub struct Statement {
    pub spent: PerPeriod<f64>,
    pub reserved_elsewhere: f64,
}

impl Balance {
    pub fn spent(&mut self, now: u64) -> PerPeriod<f64> {
        self.turn_periods(now);
        self.counters.map(|counter| counter.confirmed + counter.unconfirmed + counter.unreported)
    }

    pub fn check(&mut self, now: u64, budget: &Budget, amount: f64) -> Result<(), Denial> {
        let spent = self.spent(now);
        let is_over = |limit: f64, total: f64| total > limit * (1.0 + ROUNDING);
        for (period, limit) in budget.limits() {
            if is_over(limit, amount) {
                return Err(Denial::NeverFits { period });
            }
            if is_over(limit, spent[period as usize] + amount) {
                return Err(Denial::Spent { period, lasts: self.counters[period as usize].ends - now });
            }
        }
        let taken = self.reserved + self.reserved_elsewhere + amount;
        let is_taken = budget.limits().any(|(period, limit)| is_over(limit, spent[period as usize] + taken));
        if is_taken { Err(Denial::Reserved) } else { Ok(()) }
    }

    pub fn reserve(&mut self, amount: f64) {
        self.reserved += amount;
        self.reservations += 1;
    }

    pub fn release(&mut self, amount: f64) {
        self.reservations -= 1;
        self.reserved = if self.reservations == 0 { 0.0 } else { (self.reserved - amount).max(0.0) };
    }

    /// A cost counts in the period in which its attempt ends.
    pub fn spend(&mut self, now: u64, cost: f64) {
        self.turn_periods(now);
        for counter in &mut self.counters {
            counter.unreported += cost;
        }
    }

    pub fn has_reservations(&self) -> bool {
        self.reservations > 0
    }

    pub fn has_news(&self) -> bool {
        self.unconfirmed.is_some() || self.counters.iter().any(|counter| counter.unreported > 0.0)
    }

    /// `number` must be higher than any before.
    pub fn report(&mut self, now: u64, number: u64) -> Report {
        self.turn_periods(now);
        if self.unconfirmed.is_none() {
            for counter in &mut self.counters {
                counter.unconfirmed = std::mem::take(&mut counter.unreported);
            }
        }
        let unreported = self.counters.iter().map(|counter| counter.unreported).fold(0.0, f64::max);
        Report {
            number: *self.unconfirmed.get_or_insert(number),
            at: now,
            spent: self.counters.map(|counter| counter.unconfirmed),
            reserved: self.reserved + unreported,
        }
    }

    /// With no statement, the process goes on alone from the totals that it last heard.
    pub fn hear(&mut self, report: &Report, statement: Option<&Statement>) {
        self.reserved_elsewhere = statement.map_or(0.0, |statement| statement.reserved_elsewhere);
        let Some(statement) = statement else { return };
        self.unconfirmed = None;
        for ((counter, period), spent) in self.counters.iter_mut().zip(Period::ALL).zip(statement.spent) {
            counter.unconfirmed = 0.0;
            if period.around(report.at).end == counter.ends {
                counter.confirmed = spent;
            }
        }
    }

    /// A clock that is set back brings no period back.
    fn turn_periods(&mut self, now: u64) {
        for (counter, period) in self.counters.iter_mut().zip(Period::ALL) {
            if now >= counter.ends {
                *counter = Counter { ends: period.around(now).end, ..Counter::default() };
            }
        }
    }
}
