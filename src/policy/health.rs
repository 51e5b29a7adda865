//! A circuit says only whether calls may pass. Health also shows a provider that is failing now and then, or slow.

use std::time::{Duration, Instant};

use serde::Serialize;

const RECENT_FAILURE: Duration = Duration::from_secs(10);
const SLOW_FACTOR: f64 = 3.0;
/// Weights of the newest answer in the two averages: about the last 5 answers, and the last 200.
const RECENT_WEIGHT: f64 = 0.2;
const USUAL_WEIGHT: f64 = 0.005;
/// Below this, three times the usual latency is scheduling noise.
const NEVER_SLOW: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HealthState {
    Healthy,
    Degraded,
    Unhealthy,
    #[default]
    Unknown,
}

#[derive(Debug, Default)]
pub struct Health {
    pub successes: u64,
    pub failures: u64,
    pub consecutive_failures: u32,
    /// The end of the newest attempt or probe that said anything.
    pub last_check: Option<Instant>,
    last_failure: Option<Instant>,
    failed_probes: u32,
    /// Seconds; None before the first answer.
    recent_and_usual: Option<(f64, f64)>,
}

impl Health {
    pub fn succeeded(&mut self, now: Instant, latency: Duration) {
        self.successes += 1;
        self.reached(now);
        let latency = latency.as_secs_f64();
        let (recent, usual) = self.recent_and_usual.get_or_insert((latency, latency));
        *recent += (latency - *recent) * RECENT_WEIGHT;
        // A plain mean at first, so that one quick first answer does not define what is usual.
        let weight = if self.successes <= 5 { 1.0 / self.successes as f64 } else { USUAL_WEIGHT };
        *usual += (latency - *usual) * weight;
    }

    pub fn failed(&mut self, now: Instant) {
        self.failures += 1;
        self.missed(now);
    }

    /// A probe's one token says little about the latency of real calls, so it only stands in until there is one.
    pub fn probe_passed(&mut self, now: Instant, latency: Duration) {
        self.reached(now);
        if self.successes == 0 {
            self.recent_and_usual = Some((latency.as_secs_f64(), latency.as_secs_f64()));
        }
    }

    pub fn probe_failed(&mut self, now: Instant) {
        self.failed_probes = self.failed_probes.saturating_add(1);
        self.missed(now);
    }

    pub fn latency(&self) -> Option<Duration> {
        self.recent_and_usual.map(|(recent, _)| Duration::from_secs_f64(recent))
    }

    pub fn state(&self, now: Instant, is_down: bool, probe_threshold: u32) -> HealthState {
        let slow = |(recent, usual): (f64, f64)| recent > (usual * SLOW_FACTOR).max(NEVER_SLOW.as_secs_f64());
        if is_down || self.failed_probes >= probe_threshold {
            HealthState::Unhealthy
        } else if self.last_check.is_none() {
            HealthState::Unknown
        } else if self.has_failed_lately(now) || self.recent_and_usual.is_some_and(slow) {
            HealthState::Degraded
        } else {
            HealthState::Healthy
        }
    }

    pub fn has_failed_lately(&self, now: Instant) -> bool {
        self.consecutive_failures > 0 || self.last_failure.is_some_and(|at| now < at + RECENT_FAILURE)
    }

    /// The circuit has closed: the failures that opened it are over.
    pub fn recovered(&mut self) {
        self.last_failure = None;
        self.failed_probes = 0;
    }

    fn reached(&mut self, now: Instant) {
        if self.failed_probes > 0 {
            self.recovered();
        }
        self.consecutive_failures = 0;
        self.last_check = Some(now);
    }

    fn missed(&mut self, now: Instant) {
        self.consecutive_failures = self.consecutive_failures.saturating_add(1);
        self.last_failure = Some(now);
        self.last_check = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::HealthState::*;
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_failure_degrades_until_answers_have_followed_for_a_while() {
        let (now, mut health) = (Instant::now(), Health::default());
        assert_eq!(health.state(now, false, 3), Unknown);
        health.failed(now);
        assert_eq!(health.state(now + SECOND * 60, false, 3), Degraded);
        health.succeeded(now, SECOND);
        assert_eq!(health.state(now + SECOND * 9, false, 3), Degraded);
        assert_eq!(health.state(now + SECOND * 10, false, 3), Healthy);
        assert_eq!(health.state(now + SECOND * 10, true, 3), Unhealthy);
    }

    #[test]
    fn three_times_the_usual_latency_degrades() {
        for (factor, expected) in [(2, Healthy), (5, Degraded)] {
            let (now, mut health) = (Instant::now(), Health::default());
            (0..20).for_each(|_| health.succeeded(now, SECOND));
            (0..10).for_each(|_| health.succeeded(now, SECOND * factor));
            assert_eq!(health.state(now, false, 3), expected);
        }
    }

    #[test]
    fn failing_probes_make_it_unhealthy_until_one_passes() {
        let (now, mut health) = (Instant::now(), Health::default());
        for expected in [Degraded, Degraded, Unhealthy] {
            health.probe_failed(now);
            assert_eq!(health.state(now, false, 3), expected);
        }
        health.probe_passed(now, SECOND);
        assert_eq!(health.state(now, false, 3), Healthy);
    }
}
