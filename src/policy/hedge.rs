//! A few slow answers set the p99. Sending those again cuts it, but costs money, so hedges are late and few.

use std::collections::VecDeque;
use std::time::Duration;

const SAMPLES: usize = 200;
/// With fewer there is no 95th percentile.
const LEAST_SAMPLES: usize = 20;
/// Sorting on every answer would cost more than the rest of the call's policy.
const RELEARN_EVERY: usize = 10;
const MARGIN: f64 = 1.2;
/// Enough for a provider that hangs to collect the failures that open its circuit.
const BANK: f64 = 20.0;

/// Learns after how long an attempt is overdue.
#[derive(Debug, Default)]
pub struct HedgeDelay {
    latencies: VecDeque<Duration>,
    seen: usize,
    delay: Option<Duration>,
}

impl HedgeDelay {
    pub fn record(&mut self, latency: Duration) {
        if self.latencies.len() == SAMPLES {
            self.latencies.pop_front();
        }
        self.latencies.push_back(latency);
        self.seen += 1;
        if self.seen >= LEAST_SAMPLES && self.seen.is_multiple_of(RELEARN_EVERY) {
            let mut latencies: Vec<Duration> = self.latencies.iter().copied().collect();
            let rank = (latencies.len() * 95).div_ceil(100);
            self.delay = Some(latencies.select_nth_unstable(rank - 1).1.mul_f64(MARGIN));
        }
    }

    /// An attempt that lost to its hedge counts as the 95th percentile. Left out, such attempts would shrink the
    /// delay without end; at their full time, a provider that hangs would stretch it.
    pub fn record_outrun(&mut self) {
        if let Some(delay) = self.delay {
            self.record(delay.div_f64(MARGIN));
        }
    }

    pub fn get(&self) -> Option<Duration> {
        self.delay
    }
}

#[derive(Debug)]
pub struct HedgeBudget {
    share: f64,
    credit: f64,
}

impl HedgeBudget {
    /// The first hedge is lent, so that a client is covered from its first call.
    pub fn new(share: f64) -> Self {
        Self { share, credit: share.ceil() }
    }

    pub fn deposit(&mut self) {
        self.credit = BANK.min(self.credit + self.share);
    }

    pub fn allows(&self) -> bool {
        self.credit >= 1.0
    }

    pub fn withdraw(&mut self) {
        self.credit -= 1.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_is_a_fifth_over_the_95th_percentile_of_recent_answers() {
        let mut delay = HedgeDelay::default();
        (0..19).for_each(|_| delay.record(Duration::from_secs(900)));
        assert_eq!(delay.get(), None);
        (0..401).for_each(|n| delay.record(Duration::from_secs(1 + n % 100)));
        assert_eq!(delay.get(), Some(Duration::from_secs(114)));
    }

    #[test]
    fn hedges_keep_to_their_share_of_calls() {
        for (share, most) in [(0.0, 0), (0.0625, 101)] {
            let mut budget = HedgeBudget::new(share);
            let mut hedges = 0;
            for _ in 0..1600 {
                budget.deposit();
                if budget.allows() {
                    budget.withdraw();
                    hedges += 1;
                }
            }
            assert_eq!(hedges, most);
        }
    }
}
