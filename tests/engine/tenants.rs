use std::time::Duration;

use futures_util::future::join_all;
use llm_breakwater::engine::Code;
use llm_breakwater::engine::config::{CallOptions, ClientConfig, QueueBounds, Tenant};
use llm_breakwater::policy::limiter::Limits;

use crate::support::client::{Ended, TestClient, say};
use crate::support::provider::{Response, Scripted};
use crate::support::{secs, sleep};

fn of(tenant: &str, weight: f64) -> CallOptions {
    CallOptions { tenant: Some(Tenant { weight, ..Tenant::new(tenant) }), ..CallOptions::default() }
}

fn flood(
    client: &TestClient,
    calls: usize,
    prompt: &str,
    options: CallOptions,
) -> impl Future<Output = Vec<Ended>> + use<> {
    join_all((0..calls).map(|_| client.call_with(say(prompt), options.clone())).collect::<Vec<_>>())
}

fn rpm(rpm: f64) -> Limits {
    Limits { rpm: Some(rpm), ..Limits::default() }
}

/// The calls with such a prompt that were sent from the first time to the second.
fn sent(provider: &Scripted, start: &str, from: f64, to: f64) -> f64 {
    provider.count(|arrival| arrival.prompt.starts_with(start) && (from..to).contains(&arrival.at)) as f64
}

fn assert_near(got: f64, wanted: f64) {
    assert!((got / wanted - 1.0).abs() < 0.15, "{got} is not near {wanted}");
}

#[tokio::test(start_paused = true)]
async fn a_flood_has_the_whole_limit_and_holds_up_no_other_tenant() {
    for flooder in [of("bulk", 1.0), CallOptions::default()] {
        let provider = Scripted::answering_in(5.0);
        let client = TestClient::with_limits(ClientConfig::default(), &[&provider], rpm(120.0));
        let bulk = flood(&client, 300, "bulk", flooder);
        sleep(40.0).await;
        assert_near(sent(&provider, "bulk", 10.0, 40.0), 60.0);
        for number in 0..10 {
            let small = client.call_with(say("small"), of(&format!("small-{number}"), 1.0)).await;
            assert!(small.is_answered() && small.meta.queued <= secs(1.01), "{small:?}");
        }
        assert!(bulk.await.iter().all(Ended::is_answered));
    }
}

#[tokio::test(start_paused = true)]
async fn tenants_share_by_weight_within_a_priority_only() {
    let provider = Scripted::answering_in(1.0);
    let client = TestClient::with_limits(ClientConfig::default(), &[&provider], rpm(120.0));
    let _calls = [
        flood(&client, 100, "one", of("one", 1.0)),
        flood(&client, 250, "three", of("three", 3.0)),
        flood(&client, 10, "later", CallOptions { priority: 9000, ..of("later", 100.0) }),
    ];
    sleep(70.0).await;
    assert_near(sent(&provider, "three", 10.0, 70.0), 90.0);
    assert_near(sent(&provider, "one", 10.0, 70.0), 30.0);
    assert_eq!(sent(&provider, "later", 1.0, 70.0), 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_token_limit_is_shared_in_tokens_and_a_small_call_passes_a_large_one() {
    let provider = Scripted::answering_in(1.0);
    let limits = Limits { tpm: Some(120_000.0), ..Limits::default() };
    let client = TestClient::with_limits(ClientConfig::default(), &[&provider], limits);
    let _large = flood(&client, 25, &"big ".repeat(10_000), of("large", 1.0));
    let _medium = flood(&client, 250, &"mid ".repeat(1000), of("medium", 1.0));
    sleep(130.0).await;
    assert_near(sent(&provider, "mid", 10.0, 130.0) / sent(&provider, "big", 10.0, 130.0), 10.0);
    let small = client.call_with(say("small"), CallOptions { max_wait: Some(secs(1.0)), ..of("small", 1.0) }).await;
    assert!(small.is_answered(), "{small:?}");
}

#[tokio::test(start_paused = true)]
async fn slots_are_shared_by_time_in_flight() {
    let provider = Scripted::new(|arrival| Response::answer().after(if arrival.prompt == "slow" { 10.0 } else { 1.0 }));
    let limits = Limits { max_concurrent: Some(4), ..Limits::default() };
    let config = ClientConfig { deadline: secs(1e6), ..ClientConfig::default() };
    let client = TestClient::with_limits(config, &[&provider], limits);
    let _calls = [flood(&client, 40, "slow", of("slow", 1.0)), flood(&client, 300, "quick", of("quick", 1.0))];
    sleep(100.0).await;
    let slow = 10.0 * sent(&provider, "slow", 0.0, 100.0) / 400.0;
    assert!((0.45..0.62).contains(&slow), "the slow tenant held {slow} of the slots");
}

#[tokio::test(start_paused = true)]
async fn shedding_falls_on_the_tenant_that_is_over_its_share() {
    let provider = Scripted::answering_in(2.0);
    let client = TestClient::with_limits(ClientConfig::realtime(), &[&provider], rpm(300.0));
    let (mut bulk, mut small) = (Vec::new(), Vec::new());
    for second in 0..60 {
        bulk.push(flood(&client, 20, "bulk", of("bulk", 1.0)));
        small.push(flood(&client, 2, "small", of(&format!("small-{}", second % 5), 1.0)));
        sleep(1.0).await;
    }
    assert!(join_all(small).await.iter().flatten().all(Ended::is_answered));
    let bulk = join_all(bulk).await;
    let shed: Vec<_> = bulk.iter().flatten().filter(|ended| ended.code() == Some(Code::RateLimit)).collect();
    assert_near(sent(&provider, "bulk", 30.0, 60.0), 90.0);
    let at_once = shed.iter().filter(|ended| ended.meta.latency < Duration::from_millis(250)).count();
    assert!(at_once * 10 > shed.len() * 8, "{at_once} of {} were told at once", shed.len());
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_takes_its_room_from_the_heaviest_tenant() {
    let provider = Scripted::answering_in(1.0);
    let config = ClientConfig { queue: QueueBounds { calls: 10, ..QueueBounds::default() }, ..ClientConfig::default() };
    let client = TestClient::with_limits(config, &[&provider], Limits { max_concurrent: Some(1), ..Limits::default() });
    let bulk = flood(&client, 20, "bulk", CallOptions::default());
    sleep(0.1).await;
    let other = flood(&client, 20, "other", of("other", 1.0));
    let codes = |ended: Vec<Ended>| ended.iter().map(Ended::code).collect::<Vec<_>>();
    let answered = |first: usize| [vec![None; first], vec![Some(Code::QueueFull); 20 - first]].concat();
    assert_eq!((codes(bulk.await), codes(other.await)), (answered(6), answered(5)));
}
