//! Retries multiply the load on a provider that is already failing. The budget makes them wait their turn instead.

use std::time::{Duration, Instant};

use super::rolling::Rolling;

const WINDOW: Duration = Duration::from_secs(10);
const SHARE_OF_FIRST_ATTEMPTS: f64 = 0.2;
/// So that a quiet lane can retry too.
const FLOOR_PER_SECOND: f64 = 10.0;
const BANK: f64 = 10.0;
/// This many successes in a row show that the fault is over, and the backlog may go.
const SUCCESSES_TO_LIFT: u32 = 3;

#[derive(Debug)]
pub struct RetryBudget {
    first_attempts: Rolling<u32>,
    credit: f64,
    credited_at: Instant,
    successes: u32,
}

impl RetryBudget {
    pub fn new(now: Instant) -> Self {
        Self { first_attempts: Rolling::new(WINDOW), credit: BANK, credited_at: now, successes: 0 }
    }

    pub fn first_attempt(&mut self, now: Instant) {
        *self.first_attempts.current(now) += 1;
    }

    pub fn succeeded(&mut self) {
        self.successes = self.successes.saturating_add(1);
    }

    pub fn faulted(&mut self) {
        self.successes = 0;
    }

    /// Takes one retry, or says when to ask again.
    pub fn withdraw(&mut self, now: Instant) -> Result<(), Instant> {
        if self.successes >= SUCCESSES_TO_LIFT {
            return Ok(());
        }
        let recent = f64::from(self.first_attempts.recent(now).sum::<u32>());
        let per_second = FLOOR_PER_SECOND + SHARE_OF_FIRST_ATTEMPTS * recent / WINDOW.as_secs_f64();
        self.credit = BANK.min(self.credit + per_second * (now - self.credited_at).as_secs_f64());
        self.credited_at = now;
        if self.credit < 1.0 {
            return Err(now + Duration::from_secs_f64((1.0 - self.credit) / per_second) + Duration::from_micros(1));
        }
        self.credit -= 1.0;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retries_in_five_seconds(first_attempts: u32) -> u32 {
        let start = Instant::now();
        let mut budget = RetryBudget::new(start);
        (0..first_attempts).for_each(|_| budget.first_attempt(start));
        let (mut now, mut retries) = (start, 0);
        while now < start + Duration::from_millis(5010) {
            match budget.withdraw(now) {
                Ok(()) => retries += 1,
                Err(later) => now = later,
            }
        }
        retries
    }

    #[test]
    fn retries_add_the_bank_ten_a_second_and_a_fifth_of_the_traffic() {
        assert_eq!(retries_in_five_seconds(0), 10 + 50);
        assert_eq!(retries_in_five_seconds(1000), 10 + 50 + 100);
    }

    #[test]
    fn three_successes_lift_it_until_the_next_fault() {
        let now = Instant::now();
        let mut budget = RetryBudget::new(now);
        while budget.withdraw(now).is_ok() {}
        for _ in 0..3 {
            assert!(budget.withdraw(now).is_err());
            budget.succeeded();
        }
        assert!((0..1000).all(|_| budget.withdraw(now).is_ok()));
        budget.faulted();
        assert!(budget.withdraw(now).is_err());
    }
}
