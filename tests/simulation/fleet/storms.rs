//! A fleet meets a limit that it was not told, at several sizes, rates and latencies.

use llm_breakwater::policy::limiter::Counts;

use super::world::World;
use super::{after, rush, traffic, unlimited};
use crate::Bounds;
use crate::outcome::percentile;
use crate::provider::{Meter, Provider, Strays};
use crate::world::sized;

/// Processes, factors on the rates and on the time of an answer, and Redis's round trip.
const VARIANTS: [(usize, f64, f64, f64); 7] = [
    (8, 1.0, 1.0, 0.001),
    (4, 0.5, 0.3, 0.001),
    (2, 1.0, 3.0, 0.001),
    (8, 0.3, 1.0, 0.001),
    (8, 3.0, 1.0, 0.001),
    (16, 1.0, 2.0, 0.01),
    (40, 1.0, 1.0, 0.002),
];

/// A rush of 1,600 calls, in so many of the variants. From the factors, `storm` makes the provider and the ideal time.
///
/// The 429s of the first round trip are as many at any limit, so a smaller storm is allowed the count of a full one.
fn check(name: &str, variants: usize, most: (f64, f64), prompts: &[u32], storm: impl Fn(f64, f64) -> (Provider, f64)) {
    let mut bounds = Bounds::default();
    for (seed, &(processes, rate, latency, redis_round_trip)) in (0..).zip(&VARIANTS[..variants]) {
        let (provider, ideal) = storm(rate, latency);
        let calls = rush(processes, 1600.0 * rate).into_iter().map(|calls| sized(calls, prompts)).collect();
        let outcome = World { redis_round_trip, ..World::new(provider, calls) }.run(seed);
        let (time, refused) = (outcome.elapsed / ideal, outcome.refused_pct());
        let case = format!("fleet {name}, {processes} processes, rate x{rate} latency x{latency}");
        bounds.check(&case, &[("time", time, most.0), ("429s", refused, most.1 / rate.min(1.0))]);
    }
    bounds.assert_met();
}

#[test]
fn blind_limit_is_learned_once() {
    check("blind", VARIANTS.len(), (1.15, 6.0), &[20], |rate, latency| {
        (Provider::new(&[Meter::bucket(6000.0 * rate, 1.0)], 0.2 * latency, 0.02), 15.0 + 0.2 * latency)
    });
}

#[test]
fn retry_after_pauses_all() {
    check("burst", 2, (1.15, 6.0), &[20], |rate, latency| {
        let meters = [Meter::bucket(6000.0 * rate, 1.0), Meter::advertised(6000.0 * rate, Counts::Requests)];
        (Provider { sends_retry_after: true, ..Provider::new(&meters, 0.2 * latency, 0.02) }, 15.0 + 0.2 * latency)
    });
}

#[test]
fn advertised_tokens_are_one_budget() {
    check("tokens", 2, (1.15, 6.0), &[100, 400, 1500, 4000], |rate, latency| {
        let tokens = Meter::advertised(8.4e6 * rate, Counts::ReservedTokens).with_level(3e5 * rate);
        (Provider::new(&[tokens], 0.2 * latency, 0.02), 15.0 + 0.2 * latency)
    });
}

#[test]
fn hidden_concurrency_limit_is_found() {
    check("concurrency", 2, (1.2, 6.0), &[20], |rate, latency| {
        (Provider { max_concurrent: Some((40.0 * rate) as u32), ..unlimited(0.4 * latency) }, 16.0 * latency)
    });
}

#[test]
fn a_limit_that_is_met_with_spare_permits_in_hand_is_learned_too() {
    let mut bounds = Bounds::default();
    for seed in 0..2 {
        let mut calls = traffic(4, 15.0, 5.0, seed);
        calls.iter_mut().zip(traffic(4, 50.0, 8.0, seed)).for_each(|(calls, more)| calls.extend(after(5.0, more)));
        let outcome = World::new(Provider::new(&[Meter::bucket(6000.0, 1.0)], 0.2, 0.02), calls).run(seed);
        let ideal = 5.2 + (outcome.between(5.0, f64::INFINITY).count() as f64 - 100.0) / 100.0;
        let figures = [("time", outcome.elapsed / ideal, 1.15), ("429s", outcome.refused_pct(), 6.0)];
        bounds.check("fleet outgrows a limit", &figures);
    }
    bounds.assert_met();
}

#[test]
fn stray_429s_slow_no_other_call() {
    let mut bounds = Bounds::default();
    for seed in 0..2 {
        let provider = Provider { strays: Strays::Every(50), ..unlimited(0.2) };
        let waits = World::new(provider, traffic(4, 50.0, 8.0, seed)).run(seed).waits(|_| true);
        let figures = [("p90 wait", percentile(&waits, 0.9), 0.03), ("p99 wait", percentile(&waits, 0.99), 0.1)];
        bounds.check("fleet stray", &figures);
    }
    bounds.assert_met();
}
