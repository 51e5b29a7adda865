//! A few slow answers set the p99. Sending those again cuts it, but costs money, so hedges are late and few.

use std::time::Duration;

use super::latency::Latency;

const MARGIN: f64 = 1.2;
/// Enough for a provider that hangs to collect the failures that open its circuit.
const BANK: f64 = 20.0;

/// After how long an attempt is hedged, where the user has not said.
pub fn learned_delay(latency: Option<Latency>) -> Option<Duration> {
    latency.filter(|latency| latency.is_settled).map(|latency| latency.p95.mul_f64(MARGIN))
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
