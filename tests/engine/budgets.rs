use std::sync::Arc;

use llm_breakwater::engine::config::{CallOptions, ClientConfig, HedgeConfig, Price, Tenant};
use llm_breakwater::engine::{Code, Scope};
use llm_breakwater::policy::budget::Budget;
use llm_breakwater::policy::limiter::Limits;
use llm_breakwater::policy::shedding::WaitReason;
use serde_json::{Value, json};

use crate::support::client::{Ended, TestClient, say};
use crate::support::provider::Scripted;
use crate::support::{secs, sleep};

fn hourly(limit: f64) -> Option<Budget> {
    Some(Budget([Some(limit), None, None]))
}

/// Only output has a price, of 1 a token. So a call reserves its cap, and costs 5.
fn priced(config: ClientConfig, providers: &[&Arc<Scripted>], first: Option<Budget>, limits: Limits) -> TestClient {
    TestClient::adjusted(config, providers, |index, provider| {
        provider.prices.usual = Some(Price::new(0.0, 1e6));
        if index == 0 {
            (provider.budget, provider.limits) = (first, limits);
        }
    })
}

fn with_budget(limit: f64, provider: &Arc<Scripted>) -> TestClient {
    priced(ClientConfig { budget: hourly(limit), ..ClientConfig::default() }, &[provider], None, Limits::default())
}

fn capped(cap: u32) -> Value {
    json!({ "messages": [{ "role": "user", "content": "hi" }], "max_tokens": cap })
}

fn of(tenant: &str, limit: f64) -> CallOptions {
    let tenant = Tenant { budget: hourly(limit).map(Box::new), ..Tenant::new(tenant) };
    CallOptions { tenant: Some(tenant), ..CallOptions::default() }
}

async fn spent(client: &TestClient, scope: Scope<'_>) -> f64 {
    client.engine.spend(scope).unwrap().await.hour
}

fn answered(ended: &[Ended]) -> usize {
    ended.iter().filter(|ended| ended.is_answered()).count()
}

#[tokio::test(start_paused = true)]
async fn a_thousand_calls_at_once_spend_the_budget_and_no_more_until_its_period_ends() {
    let provider = Scripted::answering_in(5.0);
    let client = with_budget(1000.0, &provider);
    let ended = client.at_once(1000, &capped(20)).await;
    // The last needs all of its 20 to be left.
    assert_eq!((answered(&ended), provider.arrivals().len()), (197, 197));
    assert_eq!(spent(&client, Scope::Total).await, 985.0);
    assert_eq!((ended[196].meta.waited_for, ended[197].code()), (Some(WaitReason::Budget), Some(Code::Budget)));

    let retry_after = ended[999].failure.as_ref().unwrap().retry_after.unwrap() / 1000.0;
    assert!((retry_after + ended[999].seconds() - 3600.0).abs() < 0.01, "{retry_after}");
    sleep(retry_after).await;
    assert!(client.call(capped(20)).await.is_answered());
    assert_eq!(client.engine.spend(Scope::Total).unwrap().await.day, 990.0);
}

#[tokio::test(start_paused = true)]
async fn a_call_without_a_cap_reserves_500_tokens_and_then_the_usual_answer() {
    let provider = Scripted::answering_in(1.0);
    let client = with_budget(2600.0, &provider);
    let calls = tokio::spawn(async move { client.at_once(40, &say("hi")).await });
    sleep(0.5).await;
    assert_eq!(provider.arrivals().len(), 5);
    assert_eq!(answered(&calls.await.unwrap()), 40);
    let client = with_budget(2600.0, &provider);
    client.at_once(5, &say("hi")).await;
    assert!(client.at_once(40, &say("hi")).await.iter().all(|ended| ended.meta.waited_for != Some(WaitReason::Budget)));
}

#[tokio::test(start_paused = true)]
async fn past_a_providers_budget_calls_go_to_the_next() {
    let (first, second) = (Scripted::answering_in(1.0), Scripted::answering_in(1.0));
    let client = priced(ClientConfig::default(), &[&first, &second], hourly(50.0), Limits::default());
    assert_eq!(answered(&client.at_once(30, &capped(10)).await), 30);
    assert_eq!((spent(&client, Scope::Provider("a")).await, spent(&client, Scope::Provider("b")).await), (45.0, 105.0));
}

#[tokio::test(start_paused = true)]
async fn a_tenant_past_its_budget_takes_none_of_the_others_limit() {
    let provider = Scripted::answering_in(0.1);
    let client = priced(ClientConfig::default(), &[&provider], None, Limits { rpm: Some(60.0), ..Limits::default() });
    let flood: Vec<_> = (0..200).map(|_| client.call_with(capped(5), of("poor", 15.0))).collect();
    let flood = futures_util::future::join_all(flood).await;
    assert_eq!(answered(&flood), 3);
    assert!(flood.iter().all(|ended| ended.seconds() < 5.0), "{:?}", flood[199]);
    let other = client.call_with(capped(5), of("rich", 15.0)).await;
    assert!(other.is_answered() && other.seconds() < 1.3, "{other:?}");
    assert_eq!(spent(&client, Scope::Tenant("poor")).await, 15.0);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_reservations_follows_priority_ends_with_max_wait_and_leaks_nothing() {
    let provider = Scripted::answering_in(10.0);
    let client = with_budget(150.0, &provider);
    let first = client.call(capped(100));
    sleep(1.0).await;
    let aborted = client.open(capped(100), CallOptions::standard(), None);
    let later = client.call(capped(100));
    let urgent = client.call_with(capped(100), CallOptions { priority: 1000, ..CallOptions::default() });
    let impatient =
        client.call_with(capped(100), CallOptions { max_wait: Some(secs(2.0)), ..CallOptions::default() }).await;
    assert_eq!((impatient.code(), impatient.seconds().round()), (Some(Code::Budget), 2.0));
    aborted.abort();
    assert_eq!([first.await, urgent.await, later.await].map(|ended| ended.seconds().round()), [10.0, 19.0, 29.0]);
    assert_eq!(client.call(capped(135)).await.seconds().round(), 10.0);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_needs_a_reservation_of_its_own() {
    for (limit, sent, cost) in [(150.0, 1, 5.0), (200.0, 2, 105.0)] {
        let provider = Scripted::answering_in(10.0);
        let hedge = Some(HedgeConfig { after: Some(secs(1.0)), budget: 1.0 });
        let config = ClientConfig { budget: hourly(limit), hedge, ..ClientConfig::default() };
        let client = priced(config, &[&provider], None, Limits::default());
        assert_eq!(client.call(capped(100)).await.meta.cost, Some(cost));
        assert_eq!((provider.arrivals().len(), spent(&client, Scope::Total).await), (sent, cost));
    }
}
