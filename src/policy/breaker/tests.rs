use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::CircuitState::{Closed, HalfOpen, Open};
use super::*;

struct Bench {
    breaker: Breaker,
    now: Instant,
}

impl Bench {
    fn new(config: BreakerConfig) -> Self {
        Self { breaker: Breaker::new(config), now: Instant::now() }
    }

    fn send(&mut self) -> Clearance {
        self.breaker.admit(self.now).expect("the circuit admits")
    }

    fn end(&mut self, clearance: Clearance, ok: bool) {
        if ok {
            self.breaker.succeeded(self.now, clearance);
        } else {
            self.breaker.ended(self.now, clearance);
            self.breaker.failed(self.now, clearance);
        }
    }

    fn calls(&mut self, outcomes: &str) -> CircuitState {
        for outcome in outcomes.chars() {
            let clearance = self.send();
            self.end(clearance, outcome == '+');
        }
        self.breaker.state()
    }

    fn wait(&mut self, seconds: f64) -> CircuitState {
        self.now += Duration::from_secs_f64(seconds);
        self.breaker.tick(self.now);
        self.breaker.state()
    }
}

fn standard() -> Bench {
    Bench::new(BreakerConfig::default())
}

#[test]
fn five_failures_in_a_row_open_it() {
    let mut bench = standard();
    assert_eq!(bench.calls("++++++++++----+----"), Closed);
    assert_eq!(bench.calls("-"), Open);
    assert!(bench.breaker.admit(bench.now).is_none());
}

#[test]
fn the_share_must_be_exceeded_at_the_volume_and_within_the_window() {
    assert_eq!(standard().calls("+-+-+-+-+-"), Closed);
    assert_eq!(standard().calls("+--+--+--"), Closed);
    assert_eq!(standard().calls("+--+--+---"), Open);
    let mut bench = standard();
    bench.calls("+--+--+--");
    bench.wait(10.0);
    assert_eq!(bench.calls("-"), Closed);
}

#[test]
fn a_success_from_before_the_trip_does_not_close_it() {
    let mut bench = standard();
    let slow = bench.send();
    bench.calls("-----");
    assert_eq!(bench.wait(1.0), HalfOpen);
    bench.end(slow, true);
    assert_eq!(bench.breaker.state(), HalfOpen);
}

#[test]
fn a_slow_success_from_before_an_outage_does_not_reset_the_row() {
    let mut bench = standard();
    let slow = bench.send();
    bench.calls("----");
    bench.end(slow, true);
    assert_eq!(bench.calls("-"), Open);
}

#[test]
fn failures_slower_than_the_window_still_open_it_and_one_alone_does_not() {
    for (calls, expected) in [(50, Open), (1, Closed)] {
        let mut bench = standard();
        let sent: Vec<Clearance> = (0..calls).map(|_| bench.send()).collect();
        bench.wait(30.0);
        sent.into_iter().for_each(|clearance| bench.end(clearance, false));
        assert_eq!(bench.breaker.state(), expected);
    }
}

#[test]
fn one_trial_runs_at_a_time_and_a_trial_with_no_verdict_frees_its_place() {
    let mut bench = Bench::new(BreakerConfig { trials_to_close: 2, ..BreakerConfig::default() });
    bench.calls("-----");
    bench.wait(1.0);
    let trial = bench.send();
    assert!(bench.breaker.admit(bench.now).is_none());
    bench.breaker.ended(bench.now, trial);
    assert_eq!(bench.calls("+"), HalfOpen);
    assert_eq!(bench.calls("+"), Closed);
    assert_eq!(bench.calls("----"), Closed, "closing forgets the old failures");
}

#[test]
fn the_reset_doubles_to_a_minute_while_trials_fail() {
    let mut bench = standard();
    bench.calls("-----");
    for seconds in [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0] {
        assert_eq!(bench.wait(seconds - 0.25), Open);
        assert_eq!(bench.wait(0.25), HalfOpen);
        assert_eq!(bench.calls("-"), Open);
    }
}

#[test]
fn opened_by_hand_it_stays_open() {
    let mut bench = Bench::new(BreakerConfig::disabled());
    assert_eq!(bench.calls(&"-".repeat(100)), Closed);
    bench.breaker.hold_open();
    assert!(bench.breaker.admit(bench.now).is_none());
    assert_eq!(bench.wait(1e6), Open);
}

#[test]
fn when_failures_return_first_it_opens_exactly_if_five_were_sent_in_a_row() {
    for seed in 0..300 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut bench = Bench::new(BreakerConfig { error_percentage: 100.0, ..BreakerConfig::default() });
        let sent: Vec<(Clearance, bool)> = (0..60).map(|_| (bench.send(), rng.random_bool(0.55))).collect();
        let has_row = sent.windows(5).any(|row| row.iter().all(|(_, ok)| !ok));
        let mut returning = sent;
        returning.shuffle(rng);
        returning.sort_by_key(|&(_, ok)| ok);
        returning.into_iter().for_each(|(clearance, ok)| bench.end(clearance, ok));
        assert_eq!(bench.breaker.state() == Open, has_row, "seed {seed}");
    }
}
