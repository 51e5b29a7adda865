//! More calls than the limit takes: all that it allows are answered, and the rest are told at once.

use std::sync::Arc;

use llm_breakwater::engine::Code;
use llm_breakwater::engine::config::{CallOptions, ClientConfig};
use llm_breakwater::policy::limiter::Limits;
use serde_json::Value;

use crate::support::client::{Ended, TestClient, say, streamed};
use crate::support::limits::{bucket, calls_a_second, slots};
use crate::support::provider::Scripted;
use crate::support::{secs, sleep};

fn within(deadline: f64) -> ClientConfig {
    ClientConfig { deadline: secs(deadline), ..ClientConfig::default() }
}

/// Offers `excess` times what the providers take, for a minute or 30 of their longest answers.
async fn assert_sheds(case: &str, client: TestClient, providers: &[&Arc<Scripted>], load: Load, request: Value) {
    let seconds = (30.0 * load.longest).max(60.0);
    let calls = client.steady(load.limit * load.excess, seconds, |_| request.clone()).await;
    let (answered, refused): (Vec<&Ended>, Vec<&Ended>) = calls.iter().partition(|call| call.is_answered());
    let of_possible = answered.len() as f64 / (load.limit * seconds);
    let cut = providers.iter().map(|provider| provider.abandoned()).sum::<usize>() as f64 / answered.len() as f64;
    let at_once = refused.iter().filter(|call| call.seconds() < 0.25).count() as f64 / refused.len() as f64;
    let figures = format!("{case} {load:?}: {of_possible:.3} of possible, {cut:.3} cut, {at_once:.2} at once");
    println!("{figures}");
    assert!(of_possible >= 0.98 && cut <= 0.01 && at_once >= 0.7, "{figures}");
    for call in refused.iter().filter(|call| call.meta.attempts == 0) {
        let failure = call.failure.as_ref().unwrap();
        assert!(failure.code == Code::RateLimit && failure.retry_after > Some(0.0), "{case}: {failure:?}");
    }
}

#[derive(Clone, Copy, Debug)]
struct Load {
    /// Calls a second.
    limit: f64,
    excess: f64,
    /// Seconds, of an answer.
    longest: f64,
}

#[tokio::test(start_paused = true)]
async fn a_learned_limit_at_any_rate_and_answer_time() {
    for (limit, excess, longest, deadline) in [
        (50.0, 2.0, 2.0, Some(5.0)),
        (15.0, 3.0, 4.0, Some(10.0)),
        (100.0, 1.5, 0.5, Some(2.0)),
        (5.0, 2.0, 8.0, Some(20.0)),
        (5.0, 2.0, 8.0, None),
        (5.0, 1.2, 8.0, None),
        (1.0, 4.0, 40.0, None),
        (20.0, 2.0, 2.0, None),
    ] {
        let provider = calls_a_second(limit, (longest / 4.0, longest));
        let client = TestClient::new(deadline.map_or_else(ClientConfig::realtime, within), &[&provider]);
        assert_sheds("learned", client, &[&provider], Load { limit, excess, longest }, say("hi")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn tokens_concurrency_ceilings_streams_and_two_providers() {
    let (latency, load) = ((1.0, 4.0), Load { limit: 10.0, excess: 2.0, longest: 4.0 });
    let long = say(&"word ".repeat(800));
    let none = Limits::default();
    let tokens = || bucket(10_000.0, 50_000.0, latency, |arrival| arrival.prompt.len() as f64 / 4.0);
    let open = || calls_a_second(1e6, latency);
    for (case, providers, limits, request) in [
        ("tokens", vec![tokens()], none, long.clone()),
        ("concurrency", vec![slots(25, latency, true)], none, say("hi")),
        ("given rpm", vec![open()], Limits { rpm: Some(600.0), ..none }, say("hi")),
        ("given tpm", vec![open()], Limits { tpm: Some(603_000.0), ..none }, long),
        ("given concurrency", vec![open()], Limits { max_concurrent: Some(25), ..none }, say("hi")),
        ("streams", vec![calls_a_second(10.0, latency)], none, streamed("hi")),
        ("two providers", vec![calls_a_second(7.0, latency), calls_a_second(3.0, latency)], none, say("hi")),
    ] {
        let providers: Vec<_> = providers.iter().collect();
        for config in [ClientConfig::realtime(), within(12.0)] {
            let cut_before: usize = providers.iter().map(|provider| provider.abandoned()).sum();
            assert_eq!(cut_before, 0, "{case}");
            assert_sheds(case, TestClient::with_limits(config, &providers, limits), &providers, load, request.clone())
                .await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rush_that_fits_its_deadline_loses_nothing() {
    for (limit, calls, longest) in [(100.0, 1000, 0.2), (5.0, 100, 8.0), (5.0, 1000, 8.0), (30.0, 600, 2.0)] {
        let provider = calls_a_second(limit, (longest / 4.0, longest));
        let soonest = calls as f64 / limit + longest;
        let ended = TestClient::new(within(soonest * 1.1), &[&provider]).at_once(calls, &say("hi")).await;
        assert_eq!(ended.iter().filter(|call| !call.is_answered()).count(), 0, "{calls} at {limit} a second");
    }
}

#[tokio::test(start_paused = true)]
async fn a_ceiling_refuses_a_rush_on_arrival_and_says_when_to_come_back() {
    let limits = Limits { rpm: Some(60.0), ..Limits::default() };
    let client = TestClient::with_limits(ClientConfig::realtime(), &[&Scripted::answering_in(1.0)], limits);
    let calls: Vec<_> = (0..100).map(|_| client.call(say("hi"))).collect();
    let last = calls.into_iter().next_back().unwrap().await;
    let retry_after = last.failure.as_ref().unwrap().retry_after.unwrap();
    assert!(last.seconds() == 0.0 && (9900.0..11_100.0).contains(&retry_after), "{last:?}");
    sleep(retry_after / 1000.0).await;
    assert!(client.call(say("hi")).await.meta.queued < secs(1.1));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_says_429_is_kept_busy_and_loses_no_call() {
    for (count, longest, timeout, calls) in
        [(16, 0.8, 4.0, 600), (4, 0.8, 4.0, 200), (1, 8.0, 60.0, 100), (32, 30.0, 120.0, 900), (8, 2.0, 10.0, 400)]
    {
        let server = slots(count, (longest / 4.0, longest), false);
        let config = ClientConfig { timeout: Some(secs(timeout)), deadline: secs(3600.0), ..ClientConfig::default() };
        let client = TestClient::new(config, &[&server]);
        let urgent = async {
            sleep(timeout * 2.0).await;
            client.call_with(say("urgent"), CallOptions { priority: 1000, ..CallOptions::default() }).await
        };
        let request = say("hi");
        let (ended, urgent) = tokio::join!(client.at_once(calls, &request), urgent);
        let took = ended.iter().map(Ended::seconds).fold(0.0, f64::max);
        let over_ideal = took / (calls as f64 * longest * 0.625 / count as f64 + longest);
        let figures = format!("{count} slots: {over_ideal:.2} of ideal, urgent {:.1} s", urgent.seconds());
        println!("{figures}");
        assert!(ended.iter().all(Ended::is_answered) && client.count_events("open") == 0, "{figures}");
        assert!(over_ideal < 1.15 && urgent.seconds() < 2.5 * longest, "{figures}");
    }
}
