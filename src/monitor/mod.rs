//! What an operator needs to know about the calls so far, in memory that does not grow with their number.

pub mod exposition;
pub mod history;
pub mod labels;
pub mod outages;
pub mod reading;
pub mod tally;
pub mod tenants;

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use serde::Serialize;

use crate::policy::rolling::Rolling;
use tally::{CallOutcome, Tallies};

const RECENT: Duration = Duration::from_secs(300);
const ALERT_FAILURE_SHARE: f64 = 0.05;
const ALERT_RATE_LIMITS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum AlertRule {
    Failures,
    RateLimits,
}

#[derive(Debug, Default)]
struct Counts {
    requests: u64,
    failures: u64,
    rate_limits: u64,
}

#[derive(Debug, Default)]
struct Slice {
    counts: Counts,
    /// By microseconds, rounded to three digits. Sparse, as a process may hold a client for each of many tenants.
    latencies: BTreeMap<u64, u64>,
}

#[derive(Debug)]
pub struct Monitor {
    pub tallies: Tallies,
    /// A timer is looking at the alert.
    pub is_watched: bool,
    is_alerting: bool,
    total: Counts,
    total_latency: Duration,
    circuit_opens: u64,
    last_rate_limit: Option<Instant>,
    recent: Rolling<Slice>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    total_requests: u64,
    successful_requests: u64,
    failed_requests: u64,
    rate_limit_errors: u64,
    circuit_breaker_opens: u64,
    average_latency: f64,
    p95_latency: f64,
    p99_latency: f64,
    success_rate: String,
    last_rate_limit_time: Option<u64>,
    last_rate_limit_ago: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<AlertRule>,
}

impl Default for Monitor {
    fn default() -> Self {
        Self {
            tallies: Tallies::default(),
            is_watched: false,
            is_alerting: false,
            total: Counts::default(),
            total_latency: Duration::ZERO,
            circuit_opens: 0,
            last_rate_limit: None,
            recent: Rolling::new(RECENT),
        }
    }
}

impl Monitor {
    pub fn record_call(
        &mut self,
        now: Instant,
        provider: Option<usize>,
        outcome: CallOutcome,
        latency: Duration,
        queued: Duration,
    ) {
        let tally = self.tallies.of(provider);
        tally.calls[outcome as usize] += 1;
        tally.call_duration.record(latency);
        tally.queue_wait.record(queued);
        self.record_request(now, latency, outcome == CallOutcome::Success);
    }

    fn record_request(&mut self, now: Instant, latency: Duration, success: bool) {
        self.total_latency = self.total_latency.saturating_add(latency);
        let slice = self.recent.current(now);
        *slice.latencies.entry(three_digits(latency.as_micros() as u64)).or_default() += 1;
        for counts in [&mut self.total, &mut slice.counts] {
            counts.requests += 1;
            counts.failures += u64::from(!success);
        }
    }

    /// A call has ended in a rate limit.
    pub fn record_rate_limited_call(&mut self, now: Instant) {
        self.recent.current(now).counts.rate_limits += 1;
    }

    /// Any 429. One that is healed is the limiter at work, so this raises no alert.
    pub fn record_rate_limit(&mut self, now: Instant, provider: Option<usize>) {
        self.tallies.of(provider).rate_limits += 1;
        self.total.rate_limits += 1;
        self.last_rate_limit = Some(now);
    }

    pub fn record_circuit_open(&mut self, provider: Option<usize>) {
        self.tallies.of(provider).circuit_opens += 1;
        self.circuit_opens += 1;
    }

    /// In milliseconds, by nearest rank.
    pub fn percentile(&self, now: Instant, percentile: f64) -> f64 {
        let mut latencies: Vec<(&u64, &u64)> = self.recent.recent(now).flat_map(|slice| &slice.latencies).collect();
        latencies.sort();
        // The small subtraction keeps 99.9% of 1,000 at rank 999 despite rounding.
        let rank = (percentile * self.recent_counts(now).requests as f64 / 100.0 - 1e-9).ceil() as u64;
        let mut seen = 0;
        let at_rank = latencies.into_iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        });
        at_rank.map_or(0.0, |(&micros, _)| micros as f64 / 1000.0)
    }

    pub fn should_alert(&self, now: Instant) -> bool {
        self.alert_rule(now).is_some()
    }

    pub fn alert_rule(&self, now: Instant) -> Option<AlertRule> {
        let recent = self.recent_counts(now);
        let is_failing = recent.failures as f64 > recent.requests as f64 * ALERT_FAILURE_SHARE;
        let is_limited = recent.rate_limits > ALERT_RATE_LIMITS;
        is_failing.then_some(AlertRule::Failures).or(is_limited.then_some(AlertRule::RateLimits))
    }

    /// Some once when `should_alert` has turned true, and again only after it was seen to be false.
    pub fn raises_alert(&mut self, now: Instant) -> Option<AlertRule> {
        let rule = self.alert_rule(now);
        let was_alerting = std::mem::replace(&mut self.is_alerting, rule.is_some());
        rule.filter(|_| !was_alerting)
    }

    pub fn has_recent_trouble(&self, now: Instant) -> bool {
        let recent = self.recent_counts(now);
        recent.failures + recent.rate_limits > 0
    }

    pub fn report(&self, now: Instant) -> Report {
        let Counts { requests, failures, rate_limits } = self.total;
        let successes = requests - failures;
        Report {
            total_requests: requests,
            successful_requests: successes,
            failed_requests: failures,
            rate_limit_errors: rate_limits,
            circuit_breaker_opens: self.circuit_opens,
            average_latency: millis(self.total_latency.div_f64(requests.max(1) as f64)),
            p95_latency: self.percentile(now, 95.0),
            p99_latency: self.percentile(now, 99.0),
            success_rate: match requests {
                0 => "0%".into(),
                _ => format!("{:.2}%", successes as f64 * 100.0 / requests as f64),
            },
            last_rate_limit_time: self.last_rate_limit.map(epoch_millis),
            last_rate_limit_ago: self.last_rate_limit.map_or("N/A".into(), |at| format!("{}s", (now - at).as_secs())),
            rule: self.alert_rule(now),
        }
    }

    fn recent_counts(&self, now: Instant) -> Counts {
        self.recent.recent(now).fold(Counts::default(), |sum, Slice { counts, .. }| Counts {
            requests: sum.requests + counts.requests,
            failures: sum.failures + counts.failures,
            rate_limits: sum.rate_limits + counts.rate_limits,
        })
    }
}

fn three_digits(value: u64) -> u64 {
    let unit = 10u64.pow(value.max(100).ilog10() - 2);
    (value + unit / 2) / unit * unit
}

/// Milliseconds, to the microsecond.
pub fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

/// An instant as `Date.now()` gave it then, or will.
pub fn epoch_millis(at: Instant) -> u64 {
    let now = Instant::now();
    let wall = SystemTime::now() + (at - now) - (now - at);
    wall.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_rank_to_three_digits_over_five_minutes() {
        let (now, mut monitor) = (Instant::now(), Monitor::default());
        (1..=1000).for_each(|ms| monitor.record_request(now, Duration::from_millis(ms), true));
        let at = |percentile| monitor.percentile(now, percentile);
        assert_eq!([at(0.0), at(50.0), at(95.0), at(99.9), at(100.0)], [1.0, 500.0, 950.0, 999.0, 1000.0]);
        let later = now + RECENT;
        assert_eq!(monitor.percentile(later, 50.0), 0.0);
        monitor.record_request(later, Duration::from_millis(12_351), true);
        assert_eq!(monitor.percentile(later, 50.0), 12_400.0);
    }

    #[test]
    fn the_alert_is_raised_once_when_successes_grow_old_and_again_after_it_has_cleared() {
        let (start, mut monitor) = (Instant::now(), Monitor::default());
        (0..100).for_each(|_| monitor.record_request(start, Duration::ZERO, true));
        monitor.record_request(start + RECENT / 2, Duration::ZERO, false);
        let raised =
            [RECENT / 2, RECENT, RECENT, RECENT * 2].map(|later| monitor.raises_alert(start + later).is_some());
        assert_eq!(raised, [false, true, false, false]);
        assert!(!monitor.has_recent_trouble(start + RECENT * 2));
        monitor.record_request(start + RECENT * 2, Duration::ZERO, false);
        assert_eq!(monitor.raises_alert(start + RECENT * 2), Some(AlertRule::Failures));
    }

    #[test]
    fn it_alerts_over_five_percent_failures_or_ten_rate_limits_and_clears_with_time() {
        let (now, mut failing, mut limited) = (Instant::now(), Monitor::default(), Monitor::default());
        (0..100).for_each(|n| failing.record_request(now, Duration::ZERO, n >= 5));
        (0..10).for_each(|_| limited.record_rate_limited_call(now));
        assert!(!failing.should_alert(now) && !limited.should_alert(now));
        failing.record_request(now, Duration::ZERO, false);
        limited.record_rate_limited_call(now);
        assert!(failing.should_alert(now) && limited.should_alert(now));
        assert!(!failing.should_alert(now + RECENT) && !limited.should_alert(now + RECENT));
    }
}
