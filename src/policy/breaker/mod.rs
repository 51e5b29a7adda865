//! Stops calls to a provider that is down. Every outcome names the period that it was sent in, so a late result
//! cannot close a circuit that has opened since, nor open one that has closed.

mod row;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use serde::Serialize;

use super::rolling::Rolling;
use row::Rows;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BreakerConfig {
    pub error_percentage: f64,
    pub volume: u32,
    pub window: Duration,
    pub failures_in_a_row: u32,
    /// From open to half-open. It doubles from the first to the second while trials fail.
    pub reset: (Duration, Duration),
    pub trials_to_close: u32,
}

impl Default for BreakerConfig {
    fn default() -> Self {
        Self {
            error_percentage: 50.0,
            volume: 10,
            window: Duration::from_secs(10),
            failures_in_a_row: 5,
            reset: (Duration::from_secs(1), Duration::from_secs(60)),
            trials_to_close: 1,
        }
    }
}

impl BreakerConfig {
    /// Opens only by hand.
    pub fn disabled() -> Self {
        Self { error_percentage: 100.0, failures_in_a_row: u32::MAX, ..Self::default() }
    }
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CircuitState {
    Closed,
    HalfOpen,
    Open,
}

#[derive(Debug, Default)]
struct Tally {
    calls: u32,
    failures: u32,
}

#[derive(Debug)]
enum State {
    Closed {
        window: Rolling<Tally>,
        rows: Rows,
        in_flight: u32,
    },
    /// With no `until` it was opened by hand.
    Open {
        until: Option<Instant>,
        failed_trials: u32,
    },
    HalfOpen {
        trial_out: bool,
        passed: u32,
        failed_trials: u32,
    },
}

/// Leave to send one attempt. It must come back through `ended` or `succeeded`.
#[derive(Clone, Copy, Debug)]
pub struct Clearance {
    period: u64,
    /// Its place in the order of sending.
    attempt: u64,
    pub is_trial: bool,
}

#[derive(Debug)]
pub struct Breaker {
    config: BreakerConfig,
    state: State,
    period: u64,
    attempts: u64,
}

impl Breaker {
    pub fn new(config: BreakerConfig) -> Self {
        Self { config, state: Self::closed(&config), period: 0, attempts: 0 }
    }

    pub fn state(&self) -> CircuitState {
        match self.state {
            State::Closed { .. } => CircuitState::Closed,
            State::Open { .. } => CircuitState::Open,
            State::HalfOpen { .. } => CircuitState::HalfOpen,
        }
    }

    /// When `tick` will turn an open circuit half-open.
    pub fn reopens_at(&self) -> Option<Instant> {
        if let State::Open { until, .. } = self.state { until } else { None }
    }

    /// The trials that have failed since an open circuit was last closed.
    pub fn failed_trials(&self) -> u32 {
        if let State::Open { failed_trials, .. } = self.state { failed_trials } else { 0 }
    }

    /// Another breaker has found the provider down. One that is open, or opens only by hand, is left as it is.
    pub fn follow(&mut self, until: Instant, failed_trials: u32) {
        if self.state() != CircuitState::Open && self.config != BreakerConfig::disabled() {
            self.enter(State::Open { until: Some(until), failed_trials });
        }
    }

    pub fn tick(&mut self, now: Instant) {
        if let State::Open { until: Some(until), failed_trials } = self.state
            && now >= until
        {
            self.enter(State::HalfOpen { trial_out: false, passed: 0, failed_trials });
        }
    }

    pub fn is_half_open(&self) -> bool {
        self.state() == CircuitState::HalfOpen
    }

    pub fn would_admit(&self) -> bool {
        matches!(self.state, State::Closed { .. } | State::HalfOpen { trial_out: false, .. })
    }

    /// Clears one attempt that is sent now.
    pub fn admit(&mut self, now: Instant) -> Option<Clearance> {
        self.tick(now);
        match &mut self.state {
            State::Closed { rows, in_flight, .. } => {
                rows.sent(self.attempts + 1);
                *in_flight += 1;
            }
            State::HalfOpen { trial_out: trial_out @ false, .. } => *trial_out = true,
            _ => return None,
        }
        self.attempts += 1;
        Some(Clearance { period: self.period, attempt: self.attempts, is_trial: self.is_half_open() })
    }

    pub fn succeeded(&mut self, now: Instant, clearance: Clearance) {
        match &mut self.state {
            _ if clearance.period != self.period => {}
            State::Closed { window, rows, in_flight } => {
                *in_flight = in_flight.saturating_sub(1);
                window.current(now).calls += 1;
                rows.succeeded(clearance.attempt);
            }
            State::HalfOpen { trial_out, passed, .. } => {
                *trial_out = false;
                *passed += 1;
                if *passed >= self.config.trials_to_close {
                    self.close();
                }
            }
            State::Open { .. } => {}
        }
    }

    /// The attempt is over, and says nothing by itself. `failed` may follow.
    pub fn ended(&mut self, now: Instant, clearance: Clearance) {
        match &mut self.state {
            _ if clearance.period != self.period => {}
            State::Closed { rows, in_flight, .. } => {
                *in_flight = in_flight.saturating_sub(1);
                if rows.ended(clearance.attempt) >= self.config.failures_in_a_row {
                    self.trip(now, 0);
                }
            }
            State::HalfOpen { trial_out, .. } => *trial_out = false,
            _ => {}
        }
    }

    /// A call gave up on this provider. `clearance` is its last attempt there, already `ended`.
    pub fn failed(&mut self, now: Instant, clearance: Clearance) {
        match &mut self.state {
            _ if clearance.period != self.period => {}
            State::Closed { window, rows, in_flight } => {
                let tally = window.current(now);
                tally.calls += 1;
                tally.failures += 1;
                let calls = *in_flight + window.recent(now).map(|tally| tally.calls).sum::<u32>();
                let failures: u32 = window.recent(now).map(|tally| tally.failures).sum();
                let over_share = f64::from(failures) * 100.0 > self.config.error_percentage * f64::from(calls);
                let in_a_row = rows.failed(clearance.attempt);
                if (calls >= self.config.volume && over_share) || in_a_row >= self.config.failures_in_a_row {
                    self.trip(now, 0);
                }
            }
            &mut State::HalfOpen { failed_trials, .. } => self.trip(now, failed_trials.saturating_add(1)),
            State::Open { .. } => {}
        }
    }

    /// Stays open until `close`.
    pub fn hold_open(&mut self) {
        self.enter(State::Open { until: None, failed_trials: 0 });
    }

    pub fn close(&mut self) {
        if self.state() != CircuitState::Closed {
            self.enter(Self::closed(&self.config));
        }
    }

    fn trip(&mut self, now: Instant, failed_trials: u32) {
        let (first, longest) = self.config.reset;
        let reset = first.saturating_mul(2u32.saturating_pow(failed_trials)).min(longest);
        self.enter(State::Open { until: Some(now + reset), failed_trials });
    }

    fn closed(config: &BreakerConfig) -> State {
        State::Closed { window: Rolling::new(config.window), rows: Rows::default(), in_flight: 0 }
    }

    fn enter(&mut self, state: State) {
        self.state = state;
        self.period += 1;
    }
}
