//! Processes die, and Redis fails.

use llm_breakwater::policy::limiter::Limits;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::sharing::{rpm, slots};
use super::world::{Mishap, PATIENCE, Sent, World};
use super::{after, rush, traffic, unlimited};
use crate::provider::{Meter, Provider};
use crate::world::{at_once, steady};

#[test]
fn a_killed_process_gives_its_slots_back_within_15_s() {
    for (seed, killed_at) in [(0, 0.5), (1, 2.9), (2, 3.1), (3, 7.0)] {
        let calls = vec![at_once(50.0), after(killed_at, at_once(4.0))];
        let mishaps = vec![(killed_at, Mishap::Kill(0))];
        let outcome = World { ceilings: slots(4), mishaps, ..World::new(unlimited(60.0), calls) }.run(seed);
        let waits = outcome.waits(|sent| sent.process == 1);
        assert!(waits.len() == 4 && waits.iter().all(|wait| (5.0..15.0).contains(wait)), "{waits:?}");
    }
}

#[test]
fn a_killed_process_soon_loses_its_turns() {
    let mishaps = vec![(2.0, Mishap::Kill(0))];
    let outcome = World { ceilings: rpm(3000.0), mishaps, ..World::new(unlimited(0.2), rush(2, 1200.0)) }.run(0);
    assert!(outcome.between(6.0, 10.0).count() >= 190);
}

#[test]
fn a_call_of_ten_minutes_keeps_its_slot_even_through_a_flush_and_a_jump_of_the_clock() {
    let mishaps = vec![(100.0, Mishap::Flush), (200.0, Mishap::Jump(-3600.0))];
    let calls = vec![at_once(1.0), after(1.0, steady(1.0, 620.0))];
    let world = World { ceilings: slots(2), mishaps, long_call: Some((0, 600.0)), ..World::new(unlimited(1.5), calls) };
    let outcome = world.run(0);
    assert_eq!(outcome.most_working(0.0, f64::INFINITY), 2.0);
    // One slot's worth until the long call ends, and two from then.
    assert!((390..=401).contains(&outcome.between(0.0, 600.0).count()));
    assert!(outcome.between(600.0, 660.0).count() >= 76);
}

#[test]
fn a_frozen_redis_costs_one_wait() {
    for per_second in [0.5, 50.0, 1000.0] {
        let mishaps = vec![(5.0, Mishap::Freeze)];
        let outcome = World { mishaps, ..World::new(unlimited(0.2), traffic(2, per_second, 12.0, 0)) }.run(0);
        for process in 0..2 {
            let has_waited = |sent: &&Sent| sent.process == process && sent.at - sent.call.at > 1e-4;
            let waited: Vec<_> = outcome.between(5.0, 20.0).filter(has_waited).collect();
            assert!(waited.iter().all(|sent| sent.at - waited[0].call.at < PATIENCE + 0.01), "{per_second}");
        }
    }
}

#[test]
fn without_redis_each_keeps_to_its_share_and_then_sharing_resumes() {
    let hidden = Provider::new(&[Meter::bucket(3000.0, 1.0)], 0.2, 0.02);
    for (provider, ceilings) in
        [(unlimited(0.2), rpm(3000.0)), (unlimited(0.24), slots(12)), (hidden, Limits::default())]
    {
        // The fourth process has calls only at first, so its part lies idle until Redis is back.
        let mut calls = rush(3, 1800.0);
        calls.push(steady(1.0, 9.0));
        let mishaps = vec![(8.0, Mishap::Freeze), (22.0, Mishap::Thaw)];
        let outcome = World { ceilings, mishaps, ..World::new(provider, calls) }.run(0);
        let rate = |from, to| outcome.between(from, to).count() as f64 / (to - from);
        assert!((33.0..42.0).contains(&rate(10.0, 22.0)), "{ceilings:?}: {}", rate(10.0, 22.0));
        assert!((45.0..55.0).contains(&rate(24.0, 34.0)), "{ceilings:?}: {}", rate(24.0, 34.0));
        assert!(ceilings.max_concurrent.is_none() || outcome.most_working(0.0, f64::INFINITY) == 12.0);
    }
}

#[test]
fn a_share_is_at_least_one_slot() {
    let world =
        World { ceilings: slots(2), mishaps: vec![(0.0, Mishap::Freeze)], ..World::new(unlimited(1.0), rush(5, 15.0)) };
    let outcome = world.run(0);
    assert!(outcome.elapsed < 4.0, "{}", outcome.elapsed);
}

#[test]
fn no_run_of_mishaps_leaves_a_call_waiting() {
    for seed in 0..40 {
        let mut dice = ChaCha8Rng::seed_from_u64(seed);
        let kinds = [Mishap::Freeze, Mishap::Thaw, Mishap::Flush, Mishap::Jump(500.0), Mishap::Jump(-500.0)];
        let mut mishaps: Vec<_> =
            (0..8).map(|_| (dice.random_range(0.0..8.0), kinds[dice.random_range(0..5)])).collect();
        mishaps.push((dice.random_range(0.0..8.0), Mishap::Kill(0)));
        let ceilings = Limits {
            rpm: dice.random_bool(0.3).then_some(2400.0),
            tpm: dice.random_bool(0.3).then_some(60_000.0),
            max_concurrent: dice.random_bool(0.5).then(|| dice.random_range(2..40)),
        };
        let provider =
            Provider { sends_retry_after: dice.random(), ..Provider::new(&[Meter::bucket(1800.0, 1.0)], 0.1, 0.02) };
        let redis_round_trip = [0.0002, 0.005, 0.1][dice.random_range(0..3)];
        let calls = traffic(3, dice.random_range(1.0..15.0), 8.0, seed);
        let outcome = World { ceilings, mishaps, redis_round_trip, ..World::new(provider, calls) }.run(seed);
        assert!(outcome.elapsed < 60.0, "seed {seed}: {}", outcome.elapsed);
    }
}
