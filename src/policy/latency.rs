//! How long a lane's answers take. Shedding, spilling, hedging and the watch for silence all go by this.

use std::collections::VecDeque;
use std::time::Duration;

const SAMPLES: usize = 200;
/// With fewer, the 95th percentile is simply the longest.
const ENOUGH_SAMPLES: usize = 20;
/// Sorting on every answer would cost more than the rest of the call's policy.
const RELEARN_EVERY: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latency {
    pub median: Duration,
    pub p95: Duration,
    /// It rests on enough answers to tell a slow one from a usual one.
    pub is_settled: bool,
}

#[derive(Debug, Default)]
pub struct Latencies {
    /// In seconds.
    samples: VecDeque<f32>,
    seen: usize,
    summary: Option<Latency>,
}

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(latency.as_secs_f32());
        self.seen += 1;
        if self.seen < ENOUGH_SAMPLES || self.seen.is_multiple_of(RELEARN_EVERY) {
            let mut samples: Vec<f32> = self.samples.iter().copied().collect();
            let mut percentile = |percent: usize| {
                let rank = (samples.len() * percent).div_ceil(100);
                Duration::from_secs_f32(*samples.select_nth_unstable_by(rank - 1, f32::total_cmp).1)
            };
            let is_settled = self.seen >= ENOUGH_SAMPLES;
            self.summary = Some(Latency { median: percentile(50), p95: percentile(95), is_settled });
        }
    }

    /// An attempt that lost to its hedge counts as the 95th percentile. Left out, such attempts would shrink it
    /// without end; at their full time, a provider that hangs would stretch it.
    pub fn record_outrun(&mut self) {
        if let Some(latency) = self.summary {
            self.record(latency.p95);
        }
    }

    pub fn get(&self) -> Option<Latency> {
        self.summary
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_of_recent_answers_and_settle_at_the_twentieth() {
        let (mut latencies, secs) = (Latencies::default(), Duration::from_secs);
        assert_eq!(latencies.get(), None);
        (1..20).for_each(|n| latencies.record(secs(n * 100)));
        assert_eq!(latencies.get(), Some(Latency { median: secs(1000), p95: secs(1900), is_settled: false }));
        (0..401).for_each(|n| latencies.record(secs(1 + n % 100)));
        assert_eq!(latencies.get(), Some(Latency { median: secs(50), p95: secs(95), is_settled: true }));
    }
}
