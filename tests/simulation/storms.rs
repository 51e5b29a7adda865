//! Storms of about ten seconds, each also at other rates, latencies and window phases.

use llm_breakwater::policy::limiter::Counts;

use crate::outcome::percentile;
use crate::provider::{Meter, Provider, Strays};
use crate::world::{Call, World, at_once, sized, steady};
use crate::{Bounds, sample};

const SEEDS: [u64; 4] = [0, 1, 2, 3];
/// Factors on a storm's rates and calls, and on the time of its answers.
const VARIANTS: [(f64, f64); 7] = [(1.0, 1.0), (0.3, 1.0), (0.6, 2.0), (2.0, 0.5), (3.0, 1.0), (1.0, 0.3), (1.0, 3.0)];

/// Checks the worst of several seeds. `storm` takes the factors and the seed.
///
/// The 429s of the first round trip are as many at any limit, so a smaller storm is allowed the count of a full one.
fn check<const N: usize>(name: &str, storm: impl Fn(f64, f64, u64) -> [(&'static str, f64, f64); N]) {
    let mut bounds = Bounds::default();
    for &(rate, latency) in sample(&VARIANTS, 4) {
        let runs: Vec<_> = sample(&SEEDS, 1).iter().map(|&seed| storm(rate, latency, seed)).collect();
        let worst = |i: usize| runs.iter().map(|run| run[i]).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        let figures = std::array::from_fn::<_, N, _>(worst)
            .map(|(figure, value, most)| (figure, value, if figure == "429s" { most / rate.min(1.0) } else { most }));
        bounds.check(&format!("{name} rate x{rate} latency x{latency}"), &figures);
    }
    bounds.assert_met();
}

fn batch(world: World, seed: u64, ideal: f64, most: (f64, f64)) -> [(&'static str, f64, f64); 2] {
    let outcome = world.run(seed);
    [("time", outcome.elapsed / ideal, most.0), ("429s", outcome.refused_pct(), most.1)]
}

/// Advertised by the minute, enforced by the second.
fn metered(rpm: f64, latency: f64, round_trip: f64) -> Provider {
    Provider::new(&[Meter::bucket(rpm, 1.0), Meter::advertised(rpm, Counts::Requests)], latency, round_trip)
}

#[test]
fn headroom_is_not_paced() {
    check("headroom", |rate, latency, seed| {
        let provider = Provider::new(&[Meter::advertised(6000.0 * rate, Counts::Requests)], latency, 0.02);
        let outcome = World::new(provider, at_once(500.0 * rate)).run(seed);
        [("delay", outcome.elapsed - latency, 0.75 * rate.sqrt().max(1.0)), ("429s", outcome.refused_pct(), 0.0)]
    });
}

#[test]
fn burst_obeys_retry_after_and_loses_no_time() {
    check("burst", |rate, latency, seed| {
        let provider = Provider { sends_retry_after: true, ..metered(6000.0 * rate, 0.2 * latency, 0.02) };
        batch(World::new(provider, at_once(1000.0 * rate)), seed, 9.0 + 0.2 * latency, (1.1, 4.0))
    });
}

#[test]
fn blind_limit_is_learned_from_bare_429s() {
    check("blind", |rate, latency, seed| {
        let provider = Provider::new(&[Meter::bucket(6000.0 * rate, 1.0)], 0.2 * latency, 0.02);
        batch(World::new(provider, at_once(1000.0 * rate)), seed, 9.0 + 0.2 * latency, (1.1, 7.0))
    });
}

#[test]
fn far_provider_with_slow_refusals() {
    check("far", |rate, latency, seed| {
        let provider = metered(6000.0 * rate, 0.8 * latency, 0.25);
        batch(World::new(provider, at_once(1000.0 * rate)), seed, 9.0 + 0.8 * latency, (1.1, 25.0))
    });
}

#[test]
fn rise_of_the_limit_is_followed() {
    check("rise", |rate, latency, seed| {
        let provider = Provider::new(&[Meter::bucket(3000.0 * rate, 1.0)], 0.2 * latency, 0.02);
        let world = World::new(Provider { change: Some((4.0, 4.0)), ..provider }, at_once(1500.0 * rate));
        batch(world, seed, 10.25 + 0.2 * latency, (1.2, 4.5))
    });
}

#[test]
fn windows_are_filled_at_any_phase() {
    check("windows", |rate, latency, seed| {
        let phase = ((seed as f64 + rate + latency) / SEEDS.len() as f64).fract();
        let provider = Provider::new(&[Meter::window(6000.0 * rate, 2.0, phase)], 0.2 * latency, 0.02);
        // A first window that closes before the cold ramp can fill it is lost to any client with a ramp.
        let first = 2.0 * (1.0 - phase);
        let ideal = first + if first < 0.1 + 0.25 * rate { 10.0 } else { 8.0 } + 0.2 * latency;
        batch(World::new(provider, at_once(1200.0 * rate)), seed, ideal, (1.25, 8.0))
    });
}

#[test]
fn stray_429s_slow_no_other_call() {
    check("stray", |rate, latency, seed| {
        let provider = Provider { strays: Strays::Every(50), ..Provider::new(&[], 0.2 * latency, 0.02) };
        let outcome = World::new(provider, steady(200.0 * rate, 1600.0 * rate)).run(seed);
        let delay = |share| percentile(&outcome.latencies, share) - 0.2 * latency;
        [("p90 delay", delay(0.9), 0.01), ("p99 delay", delay(0.99), 0.05)]
    });
}

#[test]
fn tokens_are_paced_by_the_headers() {
    check("tokens", |rate, latency, seed| {
        let tokens = Meter::advertised(3e6 * rate, Counts::ReservedTokens).with_level(1e5 * rate);
        let provider = Provider::new(&[Meter::advertised(1e5, Counts::Requests), tokens], 0.2 * latency, 0.02);
        let world = World::new(provider, sized(at_once(400.0 * rate), &[100, 400, 1500, 4000]));
        batch(World { estimate: [1.0, 0.75, 1.3][seed as usize % 3], ..world }, seed, 10.0 + 0.2 * latency, (1.1, 6.0))
    });
}

#[test]
fn concurrency_limit_is_found() {
    check("concurrency", |rate, latency, seed| {
        let provider =
            Provider { max_concurrent: Some((40.0 * rate) as u32), ..Provider::new(&[], 0.4 * latency, 0.02) };
        batch(World::new(provider, at_once(1000.0 * rate)), seed, 10.0 * latency, (1.1, 4.0))
    });
}

#[test]
fn priority_calls_pass_a_backlog() {
    check("priority", |rate, latency, seed| {
        let mut calls = at_once(800.0 * rate);
        let backlog = calls.len();
        calls.extend(steady(10.0 * rate, 40.0 * rate).iter().map(|call| Call {
            at: call.at + 1.0,
            priority: 1,
            ..*call
        }));
        let outcome = World::new(metered(6000.0 * rate, 0.2 * latency, 0.02), calls).run(seed);
        [("urgent delay", percentile(&outcome.latencies[backlog..], 0.99) - 0.2 * latency, 0.2)]
    });
}

#[test]
fn spill_keeps_the_first_provider_full() {
    check("spill", |rate, latency, seed| {
        let world = World::new(metered(6000.0 * rate, 0.2 * latency, 0.02), steady(250.0 * rate, 3000.0 * rate));
        let outcome = World { spills: true, ..world }.run(seed);
        [
            ("spilled", outcome.spilled as f64 / rate, 1800.0),
            ("429s", outcome.refused_pct(), 1.0),
            ("p99 delay", percentile(&outcome.latencies, 0.99) - 0.2 * latency, 0.2),
        ]
    });
}

#[test]
fn a_lane_whose_first_calls_were_all_refused_is_soon_at_full_speed() {
    check("shut at first", |rate, latency, seed| {
        let open = Provider::new(&[], 0.2 * latency, 0.02);
        let provider = Provider { strays: Strays::Between(0.0, 0.5), ..open };
        let outcome = World::new(provider, at_once(200.0 * rate)).run(seed);
        [("delay", outcome.elapsed - 0.2 * latency, 2.0)]
    });
}
