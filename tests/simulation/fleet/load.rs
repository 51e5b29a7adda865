//! What a fleet asks of Redis. `docs/redis.md` quotes these figures.

use llm_breakwater::policy::limiter::{Counts, Limits};

use super::sharing::{rpm, slots};
use super::world::World;
use super::{rush, traffic, unlimited};
use crate::Bounds;
use crate::outcome::percentile;
use crate::provider::{Meter, Provider};
use crate::world::sized;

#[test]
fn with_headroom_calls_neither_wait_for_redis_nor_cost_it_much() {
    let meters = [Meter::advertised(6e4, Counts::Requests), Meter::advertised(9e7, Counts::ReservedTokens)];
    let cases = [
        ("no limit", unlimited(0.2), Limits::default()),
        ("advertised", Provider::new(&meters, 0.2, 0.02), Limits::default()),
        ("given rates", unlimited(0.2), Limits { tpm: Some(9e7), ..rpm(6e4) }),
        ("given slots", Provider { latency: (0.1, 0.3), ..unlimited(0.0) }, slots(200)),
    ];
    let mut bounds = Bounds::default();
    for (name, provider, ceilings) in cases {
        for (processes, per_second) in [(1, 300.0), (4, 100.0), (8, 20.0)] {
            let calls = traffic(processes, per_second, 10.0, 0);
            let calls = calls.into_iter().map(|calls| sized(calls, &[100, 400, 1500, 4000])).collect();
            let outcome = World { ceilings, watched: (4.0, 10.0), ..World::new(provider.clone(), calls) }.run(0);
            let waits = outcome.waits(|sent| sent.at > 4.0);
            let per_call = |count: f64| count / waits.len() as f64;
            let figures = [
                ("round trips a call", per_call(outcome.load.scripts), 0.1),
                (
                    "with the commands in them",
                    per_call(outcome.load.commands),
                    if per_second < 100.0 { 0.4 } else { 0.1 },
                ),
                ("p99 wait", percentile(&waits, 0.99), 0.0001),
            ];
            bounds.check(&format!("headroom, {name}, {processes} x {per_second} a second"), &figures);
        }
    }
    bounds.assert_met();
}

#[test]
fn a_cold_rush_with_headroom_is_ramped_once_and_in_few_round_trips() {
    let mut bounds = Bounds::default();
    for processes in [1, 4, 16] {
        let outcome = World::new(unlimited(0.05), rush(processes, 4000.0)).run(0);
        let figures = [
            ("sent before any reply", outcome.between(0.0, 0.1).count() as f64, 32.0),
            ("time", outcome.elapsed, 1.75),
            ("round trips a call", outcome.load.scripts / 4000.0, 0.05),
        ];
        bounds.check(&format!("cold rush, {processes} processes"), &figures);
    }
    bounds.assert_met();
}

/// Each process has 10 calls a second, with room for them and then with far too little.
fn check_load(processes: usize, (from, to): (f64, f64)) {
    let (mut bounds, size) = (Bounds::default(), processes as f64);
    for (name, ceilings) in [("headroom", Limits::default()), ("at a rate", rpm(3000.0)), ("at a cap", slots(10))] {
        let provider = Provider { latency: (0.1, 0.3), ..unlimited(0.0) };
        let world = World { ceilings, watched: (from, to), ..World::new(provider, traffic(processes, 10.0, to, 0)) };
        let outcome = world.run(0);
        let (load, calls) = (outcome.load, outcome.between(from, to).count() as f64);
        let figures = [
            ("calls a second", calls / (to - from), 11.0 * size),
            ("round trips a second", load.scripts / (to - from), 2.0 * size + 700.0),
            ("commands a second", load.commands / (to - from), 9.0 * size + 3000.0),
            ("kB a second", load.bytes / 1e3 / (to - from), (2.0 * size + 700.0) * (2.0 + size / 25.0)),
            ("key kB", outcome.largest_log as f64 / 1e3, 10.0 + size / 10.0),
        ];
        assert!(calls / (to - from) > if name == "headroom" { 9.0 * size } else { 35.0 }, "{name}: {calls} calls");
        bounds.check(&format!("load of {processes} processes, {name}"), &figures);
    }
    bounds.assert_met();
}

#[test]
fn load_of_10_processes() {
    check_load(10, (5.0, 15.0));
}

#[test]
fn load_of_100_processes() {
    check_load(100, (4.0, 7.0));
}

#[test]
#[ignore = "takes minutes without --release"]
fn load_of_1000_processes() {
    check_load(1000, (5.0, 8.0));
}
