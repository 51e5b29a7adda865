use std::sync::Arc;

use llm_breakwater::engine::config::{CallOptions, ClientConfig};
use llm_breakwater::engine::{Code, runtime};
use llm_breakwater::policy::failover::{Rules, Strategy};
use parking_lot::Mutex;

use crate::support::client::{Ended, TestClient, say};
use crate::support::provider::{Arrival, Response, Scripted};
use crate::support::secs;

/// The first `members` are a pool.
fn pooled(config: ClientConfig, providers: &[&Arc<Scripted>], members: usize) -> TestClient {
    TestClient::adjusted(config, providers, |index, provider| provider.pool = (index < members).then(|| "eu".into()))
}

/// Takes so many calls a second, in bursts of as many, and does not say so. Answers 503 whenever it `is_down`.
fn region(per_second: f64, is_down: impl Fn(&Arrival) -> bool + Send + Sync + 'static) -> Arc<Scripted> {
    let bucket = Mutex::new((per_second, 0.0));
    Scripted::new(move |arrival| {
        let (credit, filled_at) = &mut *bucket.lock();
        *credit = per_second.min(*credit + (arrival.at - *filled_at) * per_second);
        *filled_at = arrival.at;
        if is_down(arrival) {
            return Response::status(503).after(0.05);
        }
        if *credit < 1.0 {
            return Response::status(429).after(0.05);
        }
        *credit -= 1.0;
        Response::answer().after(2.0)
    })
}

fn refusing(status: u16) -> Arc<Scripted> {
    Scripted::new(move |_| Response::status(status).after(0.05))
}

fn prompts(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

fn answers_by(calls: &[Ended], provider: &str) -> usize {
    calls.iter().filter(|call| call.provider() == provider && call.is_answered()).count()
}

#[tokio::test(start_paused = true)]
async fn calls_spread_over_the_members_wherever_they_are_listed_and_that_is_no_failover() {
    let providers = [(); 4].map(|()| Scripted::answering_in(1.0));
    let client = TestClient::adjusted(ClientConfig::default(), &providers.each_ref(), |index, provider| {
        provider.pool = (index != 1).then(|| "eu".into());
    });
    let calls = client.steady(3.0, 10.0, |_| say("hi")).await;
    assert_eq!(["a", "b", "c", "d"].map(|name| answers_by(&calls, name)), [10, 0, 10, 10]);
    assert_eq!(client.count_events("failover"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_load_that_only_the_whole_pool_can_take_reaches_no_backup_and_raises_no_alert() {
    let ([a, b, c], backup) = ([2.0, 10.0, 30.0].map(|limit| region(limit, |_| false)), Scripted::answering_in(2.0));
    let client = pooled(ClientConfig::default(), &[&a, &b, &c, &backup], 3);
    let calls = client.steady(34.0, 60.0, |_| say("hi")).await;
    assert!(calls.iter().all(|call| call.is_answered() && call.seconds() < 4.0));
    assert!(client.count_events("rateLimit") > 10);
    assert_eq!((backup.arrivals().len(), client.count_events("failover"), client.count_events("alert")), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_full_pool_is_used_to_its_limit_and_spills_the_rest() {
    let ([a, b], backup) = ([5.0, 15.0].map(|limit| region(limit, |_| false)), Scripted::answering_in(2.0));
    let client = pooled(ClientConfig::default(), &[&a, &b, &backup], 2);
    let calls = client.steady(30.0, 60.0, |_| say("hi")).await;
    assert!(calls.iter().all(Ended::is_answered));
    assert!(answers_by(&calls, "a") + answers_by(&calls, "b") > 1080, "{}", answers_by(&calls, "c"));
    assert_eq!(client.count_events("failover"), answers_by(&calls, "c"));
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_refuses_every_call_raises_the_alert_unless_a_backup_answers() {
    let providers = [refusing(429), refusing(429), Scripted::answering_in(1.0)];
    for (entries, is_answered) in [(3, true), (2, false)] {
        let client = pooled(ClientConfig::default(), &providers.each_ref()[..entries], 2);
        assert!(client.at_once(20, &say("hi")).await.iter().all(|call| call.is_answered() == is_answered));
        assert_eq!(client.count_events("alert") > 0, !is_answered);
    }
}

#[tokio::test(start_paused = true)]
async fn under_every_strategy_a_sick_member_drops_out_at_no_cost_in_time_and_returns() {
    for strategy in [Strategy::OnError, Strategy::AfterRetry, Strategy::CircuitBreaker] {
        let (sick, backup) = (region(100.0, |arrival| arrival.at < 20.0), Scripted::answering_in(2.0));
        let config = ClientConfig { rules: Rules { strategy, ..Rules::default() }, ..ClientConfig::default() };
        let client = pooled(config, &[&sick, &Scripted::answering_in(2.0), &backup], 2);
        let calls = client.steady(10.0, 60.0, |_| say("hi")).await;
        assert!(calls.iter().all(|call| call.is_answered() && call.seconds() < 2.2), "{strategy:?}");
        assert!(sick.count(|arrival| arrival.at < 20.0) < 15);
        assert_eq!(answers_by(&calls[500..], "a"), 50);
        assert_eq!((backup.arrivals().len(), client.count_events("failover")), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_fails_over_once_when_the_whole_pool_is_down() {
    let client = pooled(ClientConfig::default(), &[&refusing(503), &refusing(503), &Scripted::answering_in(1.0)], 2);
    let ended = client.call(say("hi")).await;
    assert_eq!((ended.provider(), ended.meta.attempts, client.count_events("failover")), ("c", 3, 1));
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_gets_its_400_from_whichever_member_is_up() {
    let client = pooled(ClientConfig::default(), &[&refusing(400), &refusing(400), &refusing(400)], 3);
    client.engine.hold_open(Some("a"), true).unwrap();
    for _ in 0..3 {
        assert_eq!(client.call(say("hi")).await.code(), Some(Code::BadRequest));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_may_name_a_pool() {
    let providers = [(); 3].map(|()| Scripted::answering_in(1.0));
    let client = TestClient::adjusted(ClientConfig::default(), &providers.each_ref(), |index, provider| {
        provider.pool = (index > 0).then(|| "eu".into());
    });
    for expected in ["b", "c", "b"] {
        let options = CallOptions { providers: Some(vec!["eu".into()]), ..CallOptions::default() };
        assert_eq!(client.call_with(say("hi"), options).await.provider(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rush_that_fits_the_summed_limits_is_answered_whole() {
    let [a, b, c] = [4.0, 4.0, 4.0].map(|limit| region(limit, |_| false));
    let client = pooled(ClientConfig { deadline: secs(60.0), ..ClientConfig::default() }, &[&a, &b, &c], 3);
    assert!(client.at_once(520, &say("hi")).await.iter().all(Ended::is_answered));
}

#[tokio::test(start_paused = true)]
async fn a_batch_runs_at_the_summed_limits_and_loses_nothing_to_a_member_that_goes_down() {
    // With the largest down from 40 s on, 40 x 20 are done by then, and the rest at 8 a second.
    for (down_from, ideal) in [(f64::INFINITY, 1600.0 / 20.0), (40.0, 40.0 + 800.0 / 8.0)] {
        let (a, b) = (region(2.0, |_| false), region(6.0, |_| false));
        let (c, backup) = (region(12.0, move |arrival| arrival.at > down_from), Scripted::answering_in(1.0));
        let (client, started) = (pooled(ClientConfig::default(), &[&a, &b, &c, &backup], 3), runtime::now());
        assert!(client.batch(&prompts(1600)).await.iter().all(Ended::is_answered));
        let took = (runtime::now() - started).as_secs_f64();
        assert!(took < 1.1 * (ideal + 2.0), "{took} s, where {ideal} would do");
        assert_eq!((backup.arrivals().len(), client.count_events("alert")), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_outlives_a_member_that_hangs_or_is_denied() {
    let hung = Scripted::new(|_| Response::answer().after(f64::INFINITY));
    for (case, sick) in [hung, refusing(401), refusing(402), refusing(403), refusing(404)].iter().enumerate() {
        let client = pooled(ClientConfig::default(), &[sick, &region(20.0, |_| false)], 2);
        let items = client.batch(&prompts(300)).await;
        let took = items.iter().map(Ended::seconds).fold(0.0, f64::max);
        assert!(items.iter().all(Ended::is_answered) && took < 90.0, "case {case}: {took} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_stops_when_every_member_is_denied() {
    let client = pooled(ClientConfig::default(), &[&refusing(401), &refusing(403)], 2);
    let items = client.batch(&prompts(100)).await;
    assert!(items.iter().all(|item| item.failure.as_ref().unwrap().stops_batch && item.seconds() < 5.0));
}

#[tokio::test(start_paused = true)]
async fn a_bad_item_fails_without_waiting_for_a_member_that_is_down() {
    let well = Scripted::new(|arrival| {
        if arrival.prompt == "7" { Response::status(500) } else { Response::answer() }.after(1.0)
    });
    let items = pooled(ClientConfig::default(), &[&refusing(503), &well], 2).batch(&prompts(50)).await;
    assert_eq!(answers_by(&items, "b"), 49);
    let failure = items[7].failure.as_ref().unwrap();
    assert_eq!((failure.code, failure.stops_batch), (Code::Upstream, false));
    assert!(items[7].seconds() < 600.0, "{}", items[7].seconds());
}

#[tokio::test(start_paused = true)]
async fn a_batch_waits_out_an_outage_of_the_whole_pool() {
    let a = region(20.0, |arrival| arrival.at > 3.0);
    let b = region(20.0, |arrival| (5.0..400.0).contains(&arrival.at));
    assert!(pooled(ClientConfig::default(), &[&a, &b], 2).batch(&prompts(500)).await.iter().all(Ended::is_answered));
}
