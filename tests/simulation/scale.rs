//! Limits as providers really set them: by the minute, with answers of seconds, for minutes to hours.
//!
//! 429s are counted from the first one's return: those of the cold start's one round trip are as many at any limit.

use llm_breakwater::policy::limiter::{Counts, Limits};

use crate::outcome::{Outcome, percentile};
use crate::provider::{Meter, Provider, Strays, Tokens};
use crate::world::{Call, World, at_once, sized, steady};
use crate::{Bounds, is_full, sample};

/// Requests a minute, and the minutes' worth of calls in a batch.
const RATES: [(f64, f64); 5] = [(480.0, 3.0), (60.0, 20.0), (18.0, 40.0), (3.0, 120.0), (6000.0, 2.0)];
/// The time of an answer and of a refusal.
const NETWORKS: [(f64, f64); 3] = [(0.1, 0.02), (5.0, 0.1), (60.0, 0.4)];

/// Answers take from half to one and a half times `latency`.
fn provider(meters: &[Meter], (latency, round_trip): (f64, f64)) -> Provider {
    Provider { latency: (latency * 0.5, latency * 1.5), ..Provider::new(meters, latency, round_trip) }
}

/// When the last attempt was sent, over the soonest that the limit allows.
fn time_over(outcome: &Outcome, ideal: f64) -> f64 {
    outcome.sends.last().unwrap().0 / ideal
}

/// A batch at every rate and over every network. The bounds are on time and 429s, first over the
/// quicker networks and then over the slowest.
fn check_batches(name: &str, [quick, slow]: [(f64, f64); 2], make: impl Fn(f64, (f64, f64)) -> Provider) {
    let mut bounds = Bounds::default();
    for (seed, &(rpm, minutes)) in (0..).zip(sample(&RATES, 3)) {
        let networks = if is_full() { &NETWORKS[..] } else { &NETWORKS[seed as usize..][..1] };
        for &network in networks {
            let (provider, most) = (make(rpm, network), if network == NETWORKS[2] { slow } else { quick });
            let Meter { capacity: first, rate, phase, .. } = provider.meters[0];
            // Calls are spread over the last window, where a client that knew its edges would send them as it opens.
            let ideal = minutes * 60.0 + phase.map_or(0.0, |_| first / rate / 2.0);
            let outcome = World::new(provider, at_once(first + rpm * minutes)).run(seed);
            let figures = [("time", time_over(&outcome, ideal), most.0), ("429s", outcome.later_refused_pct(), most.1)];
            bounds.check(&format!("{name} {rpm} rpm {network:?}"), &figures);
        }
    }
    bounds.assert_met();
}

#[test]
fn advertised_bucket() {
    check_batches("advertised", [(1.02, 1.0), (1.02, 4.0)], |rpm, network| {
        provider(&[Meter::advertised(rpm, Counts::Requests)], network)
    });
}

#[test]
fn advertised_but_enforced_by_the_second() {
    check_batches("by the second", [(1.12, 6.0), (1.3, 7.0)], |rpm, network| {
        provider(&[Meter::bucket(rpm, 1.0), Meter::advertised(rpm, Counts::Requests)], network)
    });
}

#[test]
fn advertised_window_of_a_minute() {
    check_batches("advertised window", [(1.05, 13.0), (1.2, 32.0)], |rpm, network| {
        let mut window = Meter::window(rpm, 60.0, 0.4);
        window.advertised = true;
        provider(&[window], network)
    });
}

#[test]
fn blind_bucket_of_a_minute() {
    check_batches("blind minute", [(1.03, 11.0), (1.03, 11.0)], |rpm, network| {
        provider(&[Meter::bucket(rpm, 60.0)], network)
    });
}

#[test]
fn blind_bucket_of_a_second() {
    check_batches("blind second", [(1.15, 13.0), (1.5, 13.0)], |rpm, network| {
        provider(&[Meter::bucket(rpm, 1.0)], network)
    });
}

#[test]
fn blind_window_of_a_second() {
    check_batches("window of 1 s", [(1.25, 14.0), (2.0, 14.0)], |rpm, network| {
        provider(&[Meter::window(rpm, 1.0, 0.4)], network)
    });
}

#[test]
fn blind_window_of_ten_seconds() {
    check_batches("window of 10 s", [(1.1, 14.0), (1.1, 22.0)], |rpm, network| {
        provider(&[Meter::window(rpm, 10.0, 0.4)], network)
    });
}

#[test]
fn blind_window_of_a_minute() {
    check_batches("window of 60 s", [(1.1, 17.0), (1.1, 17.0)], |rpm, network| {
        provider(&[Meter::window(rpm, 60.0, 0.4)], network)
    });
}

#[test]
fn window_of_a_minute_with_retry_after() {
    check_batches("window with Retry-After", [(1.05, 15.0), (1.05, 15.0)], |rpm, network| Provider {
        sends_retry_after: true,
        ..provider(&[Meter::window(rpm, 60.0, 0.4)], network)
    });
}

#[test]
fn hours_of_backlog_draw_few_429s_and_report_the_limit() {
    let mut bounds = Bounds::default();
    // The first minutes draw the most.
    let (minutes, refused) = if is_full() { (180.0, 6.0) } else { (25.0, 7.0) };
    for (name, meter) in [("bucket", Meter::bucket(120.0, 60.0)), ("window", Meter::window(120.0, 60.0, 0.7))] {
        let outcome = World::new(provider(&[meter], NETWORKS[1]), at_once(120.0 * (minutes + 1.0))).run(1);
        let error = (outcome.learned.rpm.unwrap() / 120.0 - 1.0).abs();
        let time = time_over(&outcome, minutes * 60.0);
        bounds.check(
            name,
            &[("time", time, 1.03), ("429s", outcome.later_refused_pct(), refused), ("rpm error", error, 0.2)],
        );
    }
    bounds.assert_met();
}

#[test]
fn a_limit_that_rises_or_falls_after_ten_minutes_is_followed() {
    let mut bounds = Bounds::default();
    for &(rpm, factor) in sample(&[(30.0, 5.0), (30.0, 0.2), (300.0, 5.0), (300.0, 0.2)], 2) {
        let provider = Provider { change: Some((600.0, factor)), ..provider(&[Meter::bucket(rpm, 10.0)], NETWORKS[1]) };
        let outcome = World::new(provider, at_once(rpm * 10.0 * (1.0 + factor))).run(1);
        // At a few calls a minute, each probe is a large share of them.
        let refused = if rpm * factor < 10.0 { 18.0 } else { 14.0 };
        let figures = [("time", time_over(&outcome, 1200.0), 1.15), ("429s", outcome.later_refused_pct(), refused)];
        bounds.check(&format!("change {rpm} rpm x{factor}"), &figures);
    }
    bounds.assert_met();
}

#[test]
fn another_user_of_the_key_is_made_room_for_and_their_leaving_is_noticed() {
    let mut bounds = Bounds::default();
    let tokens = Meter::advertised(12_000.0, Counts::ReservedTokens);
    let meters =
        [Meter::bucket(600.0, 60.0), Meter::bucket(600.0, 1.0), Meter::advertised(600.0, Counts::Requests), tokens];
    for (i, meter) in meters.into_iter().enumerate() {
        for &network in sample(&NETWORKS, 1) {
            let world = World::new(provider(&[meter.with_level(meter.rate)], network), at_once(1800.0));
            let outcome = World { other_user: Some((5.0, 120.0)), ..world }.run(1);
            let time = time_over(&outcome, (1800 + outcome.others_taken) as f64 / 10.0);
            bounds.check(
                &format!("other user {i} {network:?}"),
                &[("time", time, 1.15), ("429s", outcome.later_refused_pct(), 8.0)],
            );
        }
    }
    bounds.assert_met();
}

#[test]
fn token_limits_hold_with_wrong_estimates_and_no_large_call_starves() {
    let count = if is_full() { 1000.0 } else { 120.0 };
    let mut bounds = Bounds::default();
    for counts in [Counts::ReservedTokens, Counts::UsedTokens, Counts::InputTokens, Counts::OutputTokens] {
        for (estimate, network) in [0.75, 1.3, 1.0].into_iter().zip(NETWORKS) {
            let mut calls = sized(at_once(count), &[100, 300, 200, 25_000, 100, 2000, 500, 100]);
            calls.iter_mut().for_each(|call| (call.tokens.max_output, call.tokens.output) = (1000, 400));
            let charges: Vec<_> = calls.iter().map(|call| call.tokens.charge(counts)).collect();
            let world = World::new(provider(&[Meter::advertised(30_000.0, counts)], network), calls);
            let outcome = World { estimate, ..world }.run(1);
            // First come, first served: no call is answered much after its turn, however large.
            let turns = charges.iter().scan(0.0, |sum, charge| {
                *sum += charge;
                Some(*sum / 500.0)
            });
            let late = outcome.latencies.iter().zip(turns).map(|(took, turn)| took - turn).fold(0.0, f64::max);
            let figures = [
                ("time", time_over(&outcome, charges.iter().sum::<f64>() / 500.0 - 60.0), 1.1),
                // Most are of the cold start, before any answer has shown the true counts.
                ("429s", outcome.later_refused_pct() * count / 100.0, if network == NETWORKS[2] { 90.0 } else { 40.0 }),
                ("past its turn", late, 60.0 + 1.5 * network.0),
            ];
            bounds.check(&format!("{counts:?} estimate x{estimate} {network:?}"), &figures);
        }
    }
    bounds.assert_met();
}

#[test]
fn concurrency_limit_with_answers_of_any_length_is_filled_and_reported() {
    let mut bounds = Bounds::default();
    for &most in sample(&[4, 1, 50, 200], 1) {
        for network in [(1.0, 0.02), NETWORKS[1], NETWORKS[2]] {
            let provider = Provider { max_concurrent: Some(most), ..provider(&[], network) };
            let rounds = 20.0 + 400.0 / f64::from(most);
            let outcome = World::new(provider, at_once(f64::from(most) * rounds)).run(1);
            let error =
                outcome.learned.max_concurrent.map_or(1.0, |cap| f64::from(cap.abs_diff(most)) / f64::from(most));
            let time = time_over(&outcome, rounds * network.0);
            let figures = [("time", time, 1.1), ("429s", outcome.later_refused_pct(), 15.0), ("cap error", error, 0.1)];
            bounds.check(&format!("{most} at a time {network:?}"), &figures);
        }
    }
    bounds.assert_met();
}

#[test]
fn random_strays_do_not_grind_a_lane_down() {
    let mut bounds = Bounds::default();
    for &rate in sample(&[20.0, 200.0, 1.0, 1000.0], 2) {
        let provider = Provider { strays: Strays::Random(0.02), ..provider(&[], (1.0, 0.05)) };
        let outcome = World::new(provider, steady(rate, 2000.0 + rate * 20.0)).run(1);
        bounds.check(&format!("random strays {rate}/s"), &[("p90", percentile(&outcome.latencies, 0.9), 1.6)]);
    }
    bounds.assert_met();
}

#[test]
fn an_outage_that_answers_429_is_not_hammered_and_soon_forgotten() {
    let mut bounds = Bounds::default();
    for (rate, length) in [(30.0, 3.0), (5.0, 60.0), (0.5, 600.0)] {
        for from in [0.0, 10.0] {
            let provider = Provider { strays: Strays::Between(from, from + length), ..provider(&[], (0.2, 0.05)) };
            let outcome = World::new(provider, steady(rate, rate * (from + 2.0 * length + 30.0))).run(1);
            let figures = [
                ("429s", outcome.refusals as f64, 40.0),
                ("longest wait", percentile(&outcome.latencies, 1.0), length + length.clamp(7.0, 35.0)),
                ("last wait", *outcome.latencies.last().unwrap(), 0.4),
            ];
            bounds.check(&format!("outage of {length} s from {from} at {rate}/s"), &figures);
        }
    }
    bounds.assert_met();
}

#[test]
fn quiet_spells_between_rushes_do_not_lower_the_rate() {
    let mut calls = steady(0.5, 1800.0);
    for rush in 0..12 {
        calls.extend(at_once(300.0).iter().map(|call| Call { at: f64::from(rush) * 300.0, ..*call }));
    }
    let outcome = World::new(provider(&[Meter::bucket(1200.0, 1.0)], (0.2, 0.05)), calls).run(1);
    let mut bounds = Bounds::default();
    let longest = percentile(&outcome.latencies, 1.0) / 14.3;
    bounds.check("rushes", &[("longest rush", longest, 1.15), ("429s", outcome.later_refused_pct(), 6.0)]);
    bounds.assert_met();
}

#[test]
fn cached_prompts_are_paced_by_what_the_headers_show_that_they_cost() {
    let calls = sized(at_once(2000.0), &[400]);
    let provider =
        Provider { cached: 0.9, ..provider(&[Meter::advertised(10_000.0, Counts::ReservedTokens)], NETWORKS[1]) };
    let outcome = World::new(provider, calls).run(1);
    let mut bounds = Bounds::default();
    bounds.check("cached", &[("time", time_over(&outcome, 420.0), 1.1), ("429s", outcome.later_refused_pct(), 3.0)]);
    bounds.assert_met();
}

#[test]
fn given_ceilings_hold_in_every_minute_and_draw_no_429() {
    let mut bounds = Bounds::default();
    let busiest_minute = |outcome: &Outcome, weigh: fn(Tokens) -> f64| {
        let (mut first, mut sum, mut most) = (0, 0.0, 0.0f64);
        for &(at, tokens) in &outcome.sends {
            sum += weigh(tokens);
            while outcome.sends[first].0 < at - 60.0 {
                sum -= weigh(outcome.sends[first].1);
                first += 1;
            }
            most = most.max(sum);
        }
        most
    };
    for &rpm in sample(&[3.0, 100.0, 6000.0], 2) {
        let world = World::new(provider(&[Meter::bucket(rpm, 1.5)], NETWORKS[0]), at_once(rpm * 3.0));
        let outcome = World { ceilings: Limits { rpm: Some(rpm), ..Limits::default() }, ..world }.run(1);
        let busiest = busiest_minute(&outcome, |_| 1.0);
        let figures = [
            ("busiest", busiest, rpm),
            ("time", time_over(&outcome, 180.0), 1.01),
            ("429s", outcome.later_refused_pct(), 0.0),
        ];
        bounds.check(&format!("given {rpm} rpm"), &figures);
    }
    for estimate in [0.75, 1.0, 1.3] {
        let mut calls = sized(at_once(400.0), &[100, 400, 1500, 4000]);
        calls.iter_mut().for_each(|call| call.tokens.max_output = 500);
        let world = World { estimate, ..World::new(provider(&[], NETWORKS[1]), calls) };
        let outcome = World { ceilings: Limits { tpm: Some(60_000.0), ..Limits::default() }, ..world }.run(1);
        let busiest = busiest_minute(&outcome, |tokens| tokens.charge(Counts::UsedTokens));
        bounds.check(
            &format!("given tpm, estimate x{estimate}"),
            &[("busiest", busiest, 60_000.0), ("time", time_over(&outcome, 602.0), 1.15)],
        );
    }
    bounds.assert_met();
}
