use llm_breakwater::engine::Code;
use llm_breakwater::engine::config::{CallOptions, ClientConfig};

use crate::support::client::{TestClient, say, streamed};
use crate::support::provider::{Piece, Response, Scripted};
use crate::support::secs;

/// Pings every 10 s for so long, and then answers.
fn thinking_for(seconds: usize) -> Vec<(f64, Piece)> {
    let mut pieces = vec![(10.0, Piece::Ping); seconds / 10];
    pieces.extend([(0.0, Piece::Text("ok".into())), (0.0, Piece::Done)]);
    pieces
}

#[tokio::test(start_paused = true)]
async fn a_hang_is_left_after_two_minutes_and_repeated_once_until_the_deadline() {
    let provider = Scripted::new(|_| Response::answer().after(f64::INFINITY));
    let ended = TestClient::new(ClientConfig::default(), &[&provider]).call(say("hi")).await;
    assert_eq!((ended.code(), ended.seconds().round(), provider.abandoned()), (Some(Code::TimedOut), 600.0, 2));
    assert!((121.0..121.4).contains(&provider.arrivals()[1].at));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_really_takes_five_minutes_is_answered_at_the_second_attempt() {
    for config in [ClientConfig::default(), ClientConfig::batch()] {
        let ended = TestClient::new(config, &[&Scripted::answering_in(300.0)]).call(say("hi")).await;
        assert_eq!((ended.code(), ended.meta.attempts), (None, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn realtime_cuts_no_answer_that_is_being_written() {
    let provider = Scripted::new(|arrival| Response::answer().after(5.0 + (arrival.number * 13 % 100) as f64));
    let calls = TestClient::new(ClientConfig::realtime(), &[&provider]).steady(3.0, 60.0, |_| say("hi")).await;
    assert!(calls.iter().all(|call| call.is_answered() && call.meta.attempts == 1));
}

#[tokio::test(start_paused = true)]
async fn pings_keep_a_stream_open_for_ten_minutes_unless_a_limit_was_given() {
    let patient = || ClientConfig { deadline: secs(5000.0), ..ClientConfig::default() };
    for (thinking, config, expected) in [
        (590, patient(), (None, 1)),
        (610, patient(), (Some(Code::TimedOut), 2)),
        (200, ClientConfig { timeout: Some(secs(120.0)), ..patient() }, (Some(Code::TimedOut), 2)),
        (200, ClientConfig { deadline: secs(150.0), ..patient() }, (Some(Code::TimedOut), 1)),
    ] {
        let provider = Scripted::new(move |_| Response::Stream(thinking_for(thinking)).after(0.1));
        let ended = TestClient::new(config, &[&provider]).call(streamed("hi")).await;
        assert_eq!((ended.code(), ended.meta.attempts), expected, "{thinking}");
    }
}

#[tokio::test(start_paused = true)]
async fn in_mid_stream_too_pings_earn_time_and_silence_does_not() {
    let first = (0.0, Piece::Text("Let me see".into()));
    let stalling = vec![first.clone(), (130.0, Piece::Done)];
    for (pieces, expected) in [([vec![first], thinking_for(400)].concat(), None), (stalling, Some(Code::TimedOut))] {
        let provider = Scripted::new(move |_| Response::Stream(pieces.clone()).after(0.1));
        assert_eq!(TestClient::new(ClientConfig::default(), &[&provider]).call(streamed("hi")).await.code(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn max_wait_counts_backoffs_and_never_cuts_an_answer() {
    let options = || CallOptions { max_wait: Some(secs(5.0)), ..CallOptions::default() };
    let failing = Scripted::new(|_| Response::status(503).after(0.1));
    let ended = TestClient::new(ClientConfig::default(), &[&failing]).call_with(say("hi"), options()).await;
    assert_eq!((ended.code(), ended.meta.attempts), (Some(Code::Upstream), 3));
    assert!(ended.seconds() < 5.0);
    let slow = TestClient::new(ClientConfig::default(), &[&Scripted::answering_in(60.0)]);
    assert!(slow.call_with(say("hi"), options()).await.is_answered());
}
