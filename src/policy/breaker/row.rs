//! Failures come back sooner than answers, so counting them as they arrive would see a row in 10% errors.
//! This counts them in the order of sending.

use std::collections::BTreeMap;

/// Failures among the attempts sent after the newest one that succeeded. Attempts in flight cut them into rows.
#[derive(Debug, Default)]
pub struct Rows {
    newest_success: u64,
    /// Failures before the first attempt in flight.
    leading: u32,
    /// Each attempt in flight, with the failures between it and the next.
    in_flight: BTreeMap<u64, u32>,
}

impl Rows {
    pub fn sent(&mut self, attempt: u64) {
        self.in_flight.insert(attempt, 0);
    }

    pub fn succeeded(&mut self, attempt: u64) {
        if attempt <= self.newest_success {
            return;
        }
        self.newest_success = attempt;
        while let Some(first) = self.in_flight.first_entry().filter(|first| *first.key() <= attempt) {
            self.leading = first.remove();
        }
    }

    /// The attempt no longer cuts a row. Returns the length of the row that it stood in.
    pub fn ended(&mut self, attempt: u64) -> u32 {
        self.in_flight.remove(&attempt).map_or(0, |following| self.lengthen(attempt, following))
    }

    /// Counts an attempt that has ended. Returns the length of its row.
    pub fn failed(&mut self, attempt: u64) -> u32 {
        if attempt > self.newest_success { self.lengthen(attempt, 1) } else { 0 }
    }

    fn lengthen(&mut self, attempt: u64, by: u32) -> u32 {
        let row = self.in_flight.range_mut(..attempt).next_back().map_or(&mut self.leading, |(_, row)| row);
        *row = row.saturating_add(by);
        *row
    }
}
