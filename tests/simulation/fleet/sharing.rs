//! Who gets what of a limit that is known.

use llm_breakwater::policy::limiter::{Counts, Limits};

use super::world::{Outcome, Sent, World};
use super::{after, rush, traffic, unlimited};
use crate::Bounds;
use crate::outcome::percentile;
use crate::provider::{Meter, Provider};
use crate::world::{Call, at_once, sized, steady};

pub fn rpm(rpm: f64) -> Limits {
    Limits { rpm: Some(rpm), ..Limits::default() }
}

pub fn slots(most: u32) -> Limits {
    Limits { max_concurrent: Some(most), ..Limits::default() }
}

fn fullest_minute(outcome: &Outcome, weight: impl Fn(&Sent) -> f64) -> f64 {
    let minutes = (0..outcome.elapsed as u32 * 2).map(|half| f64::from(half) / 2.0);
    minutes.map(|from| outcome.between(from, from + 60.0).map(&weight).sum()).fold(0.0, f64::max)
}

/// Traffic with room to save up spare permits, and then a rush that spends them.
fn calm_then_rush(processes: usize, seed: u64) -> Vec<Vec<Call>> {
    let mut calls = traffic(processes, 12.0 / processes as f64, 10.0, seed);
    calls.iter_mut().zip(rush(processes, 1500.0)).for_each(|(calls, more)| calls.extend(after(10.0, more)));
    calls
}

#[test]
fn given_rates_hold_for_the_fleet_in_every_minute_and_are_used() {
    let mut bounds = Bounds::default();
    for (seed, processes) in [(0, 1), (1, 3), (2, 12)] {
        let world = World::new(unlimited(0.5), calm_then_rush(processes, seed));
        let calls = fullest_minute(&World { ceilings: rpm(1200.0), ..world.clone() }.run(seed), |_| 1.0) / 1200.0;

        let mixed = world.calls.iter().map(|calls| sized(calls.clone(), &[100, 400, 1500, 4000])).collect();
        let world = World { ceilings: Limits { tpm: Some(1.8e6), ..Limits::default() }, calls: mixed, ..world };
        let tokens =
            fullest_minute(&world.run(seed), |sent| (sent.call.tokens.prompt + sent.call.tokens.output).into());
        let tokens = tokens / 1.8e6;
        let figures = [("rpm", calls, 1.0), ("tpm", tokens, 1.0), ("unused", 1.0 - calls.min(tokens), 0.06)];
        bounds.check(&format!("given rates, {processes} processes"), &figures);
    }
    bounds.assert_met();
}

#[test]
fn a_given_concurrency_holds_for_the_fleet_and_is_used() {
    let mut bounds = Bounds::default();
    for (seed, processes, most) in [(0, 1, 20), (1, 2, 4), (2, 3, 40), (3, 12, 10)] {
        let provider = Provider { latency: (0.2, 0.6), ..unlimited(0.0) };
        let outcome =
            World { ceilings: slots(most), ..World::new(provider, calm_then_rush(processes, seed)) }.run(seed);
        let ideal = outcome.between(10.0, f64::INFINITY).count() as f64 * 0.4 / f64::from(most) + 0.4;
        let working = outcome.most_working(0.0, f64::INFINITY);
        let figures = [("in flight", working, most.into()), ("time", (outcome.elapsed - 10.0) / ideal, 1.1)];
        bounds.check(&format!("{most} slots, {processes} processes"), &figures);
    }
    bounds.assert_met();
}

/// Each of them lets through about 50 calls a second.
fn scarcities() -> [(&'static str, Provider, Limits); 3] {
    [
        ("given rpm", unlimited(0.2), rpm(3000.0)),
        ("given slots", Provider { latency: (0.1, 0.3), ..unlimited(0.0) }, slots(10)),
        ("hidden rate", Provider::new(&[Meter::bucket(3000.0, 1.0)], 0.2, 0.02), Limits::default()),
    ]
}

#[test]
fn a_busy_process_does_not_starve_a_quiet_one() {
    let mut bounds = Bounds::default();
    for (name, provider, ceilings) in scarcities() {
        let calls = vec![at_once(1000.0), after(3.0, steady(3.0, 30.0))];
        let waits = World { ceilings, ..World::new(provider, calls) }.run(0).waits(|sent| sent.process == 1);
        let figures = [("median wait", percentile(&waits, 0.5), 0.08), ("longest", percentile(&waits, 1.0), 0.4)];
        bounds.check(&format!("quiet beside busy, {name}"), &figures);
    }
    bounds.assert_met();
}

#[test]
fn busy_processes_get_equal_parts_whatever_their_backlogs() {
    let mut bounds = Bounds::default();
    for (name, provider, ceilings) in scarcities() {
        let calls = vec![at_once(3000.0), at_once(300.0), after(2.0, at_once(300.0))];
        let outcome = World { ceilings, watched: (0.0, 14.0), ..World::new(provider, calls) }.run(0);
        let parts =
            [0, 1, 2].map(|index| outcome.between(4.0, 14.0).filter(|sent| sent.process == index).count() as f64);
        let ratio = percentile(&parts, 1.0) / percentile(&parts, 0.1);
        bounds.check(&format!("equal parts, {name}"), &[("most over least", ratio, 1.4)]);
    }
    bounds.assert_met();
}

#[test]
fn urgent_calls_pass_the_backlogs_of_all_processes() {
    let mut bounds = Bounds::default();
    for (name, provider, ceilings) in scarcities() {
        let mut calls = rush(10, 500.0);
        calls[0].extend(after(3.0, steady(10.0, 60.0)).into_iter().map(|call| Call { priority: 1, ..call }));
        let waits = World { ceilings, ..World::new(provider, calls) }.run(0).waits(|sent| sent.call.priority == 1);
        let figures = [("median wait", percentile(&waits, 0.5), 0.04), ("longest", percentile(&waits, 1.0), 0.4)];
        bounds.check(&format!("urgent, {name}"), &figures);
    }
    bounds.assert_met();
}

#[test]
fn a_later_process_begins_from_what_the_fleet_learned() {
    let provider = Provider::new(&[Meter::bucket(6000.0, 1.0)], 0.2, 0.02);
    let alone = World::new(provider.clone(), vec![at_once(1000.0)]).run(0);
    let joined = World::new(provider, vec![at_once(700.0), after(5.0, at_once(300.0))]).run(0);
    assert!(joined.refusals <= alone.refusals + 5, "{} against {}", joined.refusals, alone.refusals);
    assert!(joined.limits.iter().all(|limits| (5400.0..6600.0).contains(&limits.rpm.unwrap())), "{:?}", joined.limits);
}

#[test]
fn a_pause_stops_a_process_that_has_permits_in_hand_and_is_never_refused() {
    let provider = Provider { sends_retry_after: true, ..unlimited(0.2) };
    let mut tokens = Meter::bucket(60_000.0, 4.0).with_level(0.0);
    tokens.counts = Counts::InputTokens;
    // Only the large call is refused, and told to come back in a second.
    let calls = vec![sized(steady(50.0, 300.0), &[0]), sized(after(3.3, at_once(1.0)), &[4000])];
    let outcome = World::new(Provider { meters: vec![tokens], ..provider }, calls).run(0);
    assert_eq!((outcome.refusals, outcome.between(3.33, 4.3).count()), (1, 0));
}
