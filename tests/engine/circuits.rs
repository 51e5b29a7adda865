use futures_util::future::join_all;
use llm_breakwater::engine::Code;
use llm_breakwater::engine::config::{CallOptions, ClientConfig, HedgeConfig};
use llm_breakwater::policy::breaker::CircuitState;
use llm_breakwater::policy::limiter::Limits;
use serde_json::json;

use crate::support::client::{Ended, TestClient, say, streamed};
use crate::support::provider::{Piece, Response, Scripted};
use crate::support::{secs, sleep};

fn state(client: &TestClient) -> CircuitState {
    client.engine.status().providers[0].state
}

#[tokio::test(start_paused = true)]
async fn a_presets_circuit_is_tried_after_a_second_and_then_at_most_its_reset_apart() {
    let first = Scripted::new(|_| Response::status(503).after(0.01));
    let client = TestClient::new(ClientConfig::realtime(), &[&first, &Scripted::answering_in(0.1)]);
    assert!(client.steady(10.0, 125.0, |_| say("hi")).await.iter().all(Ended::is_answered));
    let gaps: Vec<_> = first.arrivals()[4..].windows(2).map(|pair| (pair[1].at - pair[0].at) as u32).collect();
    assert_eq!(gaps, [1, 2, 4, 8, 16, 30, 30, 30]);
}

#[tokio::test(start_paused = true)]
async fn impatient_callers_open_no_circuit() {
    let client = TestClient::new(ClientConfig::default(), &[&Scripted::answering_in(1.0)]);
    let short = Some(secs(0.02));
    for options in
        [CallOptions { timeout: short, ..Default::default() }, CallOptions { deadline: short, ..Default::default() }]
    {
        let calls = join_all((0..20).map(|_| client.call_with(say("hi"), options.clone()))).await;
        assert!(calls.iter().all(|call| call.code() == Some(Code::TimedOut)));
    }
    assert_eq!((state(&client), client.engine.status().providers[0].failures), (CircuitState::Closed, 0));
}

#[tokio::test(start_paused = true)]
async fn each_model_and_tier_has_a_circuit_of_its_own() {
    for status in [503, 402] {
        let provider = Scripted::new(move |it| {
            if it.prompt == "fine" { Response::answer() } else { Response::status(status) }.after(0.1)
        });
        let client = TestClient::new(ClientConfig::default(), &[&provider]);
        for (field, value) in [("model", "other"), ("service_tier", "flex")] {
            let mut request = say("broken");
            request[field] = json!(value);
            client.at_once(10, &request).await;
            assert!(client.call(say("fine")).await.is_answered());
        }
        assert_eq!((client.count_events("open") >= 2, state(&client)), (true, CircuitState::Closed));
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_cuts_every_stream_fails_only_its_trials() {
    let cutting = Scripted::new(|_| Response::Stream(vec![(0.5, Piece::Text("half".into())); 4]).after(0.1));
    let client = TestClient::new(ClientConfig::default(), &[&cutting, &Scripted::answering_in(1.0)]);
    let calls = client.steady(5.0, 120.0, |_| streamed("hi")).await;
    assert!(calls[20..].iter().filter(|call| !call.is_answered()).count() <= 6);
    assert_eq!(client.count_events("close"), 0);
}

#[tokio::test(start_paused = true)]
async fn calls_with_nowhere_else_to_go_do_not_wait_for_a_trials_long_stream() {
    let provider = Scripted::new(|arrival| match arrival.number {
        0..5 => Response::status(402).after(0.1),
        _ => Response::Stream(vec![(0.1, Piece::Text("long".into())), (60.0, Piece::Done)]).after(0.1),
    });
    let client = TestClient::new(ClientConfig::default(), &[&provider]);
    client.at_once(5, &say("hi")).await;
    sleep(1.1).await;
    let trial = client.call(streamed("trial"));
    sleep(1.0).await;
    let beside = client.call(streamed("beside"));
    sleep(1.0).await;
    assert_eq!(state(&client), CircuitState::HalfOpen);
    assert!(trial.await.is_answered() && beside.await.is_answered() && state(&client) == CircuitState::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_in_line_holds_no_trial() {
    let provider =
        Scripted::new(|it| if it.number < 5 { Response::status(402) } else { Response::answer() }.after(0.1));
    let limits = Limits { rpm: Some(6.0), ..Limits::default() };
    let mut config = ClientConfig::default();
    config.breaker.window = secs(100.0);
    let client = TestClient::with_limits(config, &[&provider], limits);
    client.at_once(5, &say("hi")).await;
    sleep(1.5).await;
    assert_eq!(state(&client), CircuitState::HalfOpen);
    let _waiting = client.call(say("waiting"));
    sleep(1.0).await;
    assert!(client.call_with(say("urgent"), CallOptions { priority: 1000, ..Default::default() }).await.is_answered());
    assert_eq!(provider.arrivals()[5].prompt, "urgent");
}

#[tokio::test(start_paused = true)]
async fn a_slow_tail_is_hedged_within_the_budget_and_the_loser_closed() {
    let provider = Scripted::new(|it| Response::answer().after(if it.number % 33 == 32 { 60.0 } else { 2.0 }));
    let config = ClientConfig { hedge: Some(HedgeConfig::default()), ..ClientConfig::default() };
    let calls = TestClient::new(config, &[&provider]).steady(5.0, 200.0, |_| say("hi")).await;
    let hedged = calls.iter().filter(|call| call.meta.attempts == 2).count();
    assert!(calls.iter().filter(|call| call.seconds() > 4.5).count() <= 1);
    assert!((25..=50).contains(&hedged) && provider.abandoned() == hedged, "{hedged}");
}
