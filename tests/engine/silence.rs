use std::sync::Arc;

use llm_breakwater::engine::config::{CallOptions, ClientConfig};
use llm_breakwater::engine::{Code, Source};
use llm_breakwater::policy::limiter::Limits;

use crate::support::client::{Ended, TestClient, say, streamed};
use crate::support::limits::spread;
use crate::support::provider::{Response, Scripted};
use crate::support::sleep;

fn silent_between(from: f64, to: f64, latency: (f64, f64)) -> Arc<Scripted> {
    Scripted::new(move |arrival| {
        let hangs = (from..to).contains(&arrival.at);
        Response::answer().after(if hangs { f64::INFINITY } else { spread(latency, arrival) })
    })
}

#[tokio::test(start_paused = true)]
async fn a_lone_realtime_call_is_rescued_within_twelve_seconds_and_the_next_does_not_wait() {
    for request in [say("hi"), streamed("hi")] {
        let first = silent_between(0.0, f64::MAX, (1.0, 1.0));
        let client = TestClient::new(ClientConfig::realtime(), &[&first, &Scripted::answering_in(0.5)]);
        let (stuck, next) = (client.call(request.clone()).await, client.call(request).await);
        assert!(stuck.provider() == "b" && stuck.seconds() < 12.0, "{stuck:?}");
        assert!(next.provider() == "b" && next.seconds() < 0.6, "{next:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_client_with_no_options_notices_in_a_few_usual_answers_and_returns_by_itself() {
    for (rate, longest, slowest) in [(30.0, 0.8, 7.0), (60.0, 0.4, 6.0), (2.0, 8.0, 48.0)] {
        let latency = (longest / 4.0, longest);
        let (first, backup) = (silent_between(20.0, 80.0, latency), silent_between(0.0, 0.0, latency));
        let calls =
            TestClient::new(ClientConfig::default(), &[&first, &backup]).steady(rate, 130.0, |_| say("hi")).await;
        let worst = calls.iter().map(Ended::seconds).fold(0.0, f64::max);
        assert!(calls.iter().all(Ended::is_answered) && worst < slowest, "{rate} a second: {worst} s");
        assert!(first.count(|arrival| arrival.is_probe) <= 6);
        assert_eq!(calls.last().unwrap().provider(), "a");
    }
}

#[tokio::test(start_paused = true)]
async fn long_answers_are_not_silence_and_draw_few_questions() {
    let first = Scripted::new(|it| Response::answer().after(if it.at < 4.0 || it.is_probe { 0.5 } else { 100.0 }));
    let backup = Scripted::answering_in(0.5);
    let calls = TestClient::new(ClientConfig::realtime(), &[&first, &backup]).steady(10.0, 60.0, |_| say("hi")).await;
    assert!(calls.iter().all(|call| call.provider() == "a" && call.meta.attempts == 1));
    assert!((1..=6).contains(&first.count(|arrival| arrival.is_probe)));
}

#[tokio::test(start_paused = true)]
async fn a_stuck_call_is_raced_and_not_cancelled_and_waits_its_turn_at_the_backup() {
    let first = Scripted::new(|arrival| Response::answer().after(if arrival.is_probe { f64::INFINITY } else { 30.0 }));
    let client =
        TestClient::adjusted(ClientConfig::realtime(), &[&first, &Scripted::answering_in(1.0)], |index, it| {
            it.limits = Limits { rpm: (index == 1).then_some(60.0), ..Limits::default() };
        });
    let calls = client.at_once(30, &say("hi")).await;
    let rescued = calls.iter().filter(|call| call.provider() == "b").count();
    assert!(calls.iter().all(Ended::is_answered) && (17..=20).contains(&rescued), "{rescued}");
}

#[tokio::test(start_paused = true)]
async fn new_calls_get_the_fallback_but_those_with_nowhere_else_to_go_keep_waiting() {
    let provider = silent_between(0.0, 14.0, (1.0, 1.0));
    let client = TestClient::new(ClientConfig { has_fallback: true, ..ClientConfig::realtime() }, &[&provider]);
    let stuck = client.call(say("stuck"));
    sleep(12.0).await;
    let new = client.call(say("new")).await;
    assert_eq!((new.meta.source, new.code(), new.seconds()), (Source::Fallback, Some(Code::OpenBreaker), 0.0));
    sleep(2.5).await;
    let insisting = client.call_with(say("insisting"), CallOptions { fallback: false, ..CallOptions::default() });
    assert!(insisting.await.is_answered() && client.call(say("later")).await.is_answered());
    assert_eq!(stuck.await.seconds().round(), 120.0);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_asked_where_the_answer_could_change_nothing() {
    let provider = Scripted::answering_in(100.0);
    assert!(TestClient::new(ClientConfig::realtime(), &[&provider]).call(say("hi")).await.is_answered());
    let client = TestClient::new(ClientConfig::realtime(), &[&provider, &Scripted::answering_in(1.0)]);
    assert_eq!(client.batch(&["item".into()]).await[0].provider(), "a");
    assert_eq!(provider.arrivals().len(), 2);
}
