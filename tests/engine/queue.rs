use std::sync::Arc;

use futures_util::future::join_all;
use llm_breakwater::engine::config::{CallOptions, ClientConfig, QueueBounds};
use llm_breakwater::engine::{Code, Reply};
use llm_breakwater::policy::limiter::{Limits, Reason};
use llm_breakwater::policy::shedding::WaitReason;

use crate::support::client::{Ended, TestClient, say, streamed};
use crate::support::limits::calls_a_second;
use crate::support::provider::{Piece, Response, Scripted};
use crate::support::{secs, sleep};

const ONE_AT_A_TIME: Limits = Limits { rpm: None, tpm: None, max_concurrent: Some(1) };

fn priority(priority: u32) -> CallOptions {
    CallOptions { priority: priority * 1000, ..CallOptions::default() }
}

fn items(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("item {number}")).collect()
}

#[tokio::test(start_paused = true)]
async fn calls_go_by_priority_then_arrival_and_say_what_held_them() {
    let provider = Scripted::answering_in(1.0);
    let client = TestClient::with_limits(ClientConfig::default(), &[&provider], ONE_AT_A_TIME);
    let calls = [("a", 9), ("e", 9), ("c", 5), ("d", 5), ("b", 1)];
    let ended = join_all(calls.map(|(prompt, rank)| client.call_with(say(prompt), priority(rank)))).await;
    assert_eq!(provider.arrivals().iter().map(|arrival| &*arrival.prompt).collect::<String>(), "abcde");
    assert_eq!(
        [0, 1].map(|index| ended[index].meta.waited_for),
        [None, Some(WaitReason::Lane(Reason::GivenConcurrency))]
    );
}

#[tokio::test(start_paused = true)]
async fn the_least_urgent_call_makes_room_in_a_full_queue_but_never_a_batchs_item() {
    let config = ClientConfig { queue: QueueBounds { calls: 2, bytes: 1 << 20 }, ..ClientConfig::default() };
    let client = TestClient::with_limits(config, &[&Scripted::answering_in(1.0)], ONE_AT_A_TIME);
    let calls = async {
        sleep(0.1).await;
        join_all([9, 9, 9, 1, 5, 7].map(|rank| client.call_with(say("hi"), priority(rank)))).await
    };
    let prompts = items(10);
    let (batch, calls) = tokio::join!(client.batch(&prompts), calls);
    let full = Some(Code::QueueFull);
    assert_eq!(calls.iter().map(Ended::code).collect::<Vec<_>>(), [full, full, full, None, None, full]);
    assert!(batch.iter().all(Ended::is_answered));
}

#[tokio::test(start_paused = true)]
async fn an_urgent_call_behind_a_batch_waits_a_moment_rather_than_spill() {
    for (limit, latency) in [(100.0, 0.2), (12.0, 1.0), (5.0, 5.0)] {
        let (first, backup) = (calls_a_second(limit, (latency, latency)), Scripted::answering_in(latency));
        let client = TestClient::new(ClientConfig::default(), &[&first, &backup]);
        let urgent = async {
            sleep(10.0).await;
            client.steady(0.9, 45.0, |_| say("urgent")).await
        };
        let prompts = items(limit as usize * 60);
        let (_, urgent) = tokio::join!(client.batch(&prompts), urgent);
        let spilled = urgent.iter().filter(|call| call.provider() == "b").count();
        assert!(spilled <= 4, "{spilled} of {} spilled at {limit} a second", urgent.len());
        assert!(urgent.iter().all(|call| call.seconds() < latency * 1.25 + 0.2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_always_gets_a_429_fails_alone() {
    for refusal in [|| Response::status(429), || Response::retry_after(2)] {
        let provider = Scripted::new(move |arrival| match &*arrival.prompt {
            "poison" => refusal().after(0.1),
            _ => Response::answer().after(1.0),
        });
        let client = TestClient::new(ClientConfig::default(), &[&provider]);
        let calls = client.steady(5.0, 90.0, |number| say(if number == 10 { "poison" } else { "hi" })).await;
        assert!(calls[10].code() == Some(Code::RateLimit) && calls[10].seconds() < 60.0, "{:?}", calls[10]);
        assert_eq!(calls.iter().filter(|call| !call.is_answered()).count(), 1);
        let others = calls.iter().filter(|call| call.is_answered());
        let delays: Vec<_> = others.map(|call| call.seconds() - 1.0).filter(|&delay| delay > 0.1).collect();
        assert!(delays.len() <= 40 && delays.iter().all(|&delay| delay < 4.0), "{delays:?}");
        assert_eq!(client.count_events("open"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn several_such_requests_at_the_head_do_not_take_every_trial() {
    let provider =
        Scripted::new(|it| if it.prompt == "poison" { Response::status(429) } else { Response::answer() }.after(0.1));
    let client = TestClient::new(ClientConfig::default(), &[&provider]);
    assert!(client.call(say("hi")).await.is_answered());
    let _poison = [(); 5].map(|()| client.call_with(say("poison"), priority(1)));
    sleep(10.0).await;
    let others = client.steady(2.0, 60.0, |_| say("hi")).await;
    let slowest = others.iter().map(Ended::seconds).fold(0.0, f64::max);
    assert!(others.iter().all(Ended::is_answered) && slowest < 15.0, "{slowest}");
}

#[tokio::test(start_paused = true)]
async fn a_block_of_a_day_is_tried_each_minute_and_can_be_reset() {
    let blocking = |until: f64| {
        Scripted::new(move |it| {
            if it.at < until { Response::retry_after(86_400) } else { Response::answer() }.after(0.1)
        })
    };
    let provider = blocking(150.0);
    let client = TestClient::new(ClientConfig::default(), &[&provider]);
    let calls = client.steady(1.0, 240.0, |_| say("hi")).await;
    assert!(calls[..150].iter().all(|call| call.code() == Some(Code::RateLimit) && call.seconds() < 1.0));
    assert!(provider.count(|arrival| arrival.at < 150.0) == 3 && calls[200..].iter().all(Ended::is_answered));

    let client = TestClient::new(ClientConfig::default(), &[&blocking(1.0)]);
    assert!(!client.call(say("hi")).await.is_answered());
    sleep(1.0).await;
    assert!(client.engine.status().providers[0].lanes[0].paused_until.is_some());
    client.engine.reset_limits(None).unwrap();
    assert!(client.call(say("hi")).await.is_answered());

    let client = TestClient::new(ClientConfig::batch(), &[&blocking(1.0)]);
    let refused = client.call(say("hi"));
    sleep(5.0).await;
    client.engine.reset_limits(None).unwrap();
    assert!(refused.await.seconds() < 6.0);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_nobody_reads_gives_up_its_slot_after_minutes_if_others_wait() {
    let provider = Scripted::new(|_| Response::Stream(vec![(1.0, Piece::Text("more".into())); 5]).after(0.1));
    let client = TestClient::with_limits(ClientConfig::default(), &[&provider], ONE_AT_A_TIME);
    let Ok(Reply::Stream(unread)) = client.open(streamed("hi"), Arc::default(), None).await.unwrap() else { panic!() };
    assert!(tokio::time::timeout(secs(1000.0), unread.abandoned()).await.is_err());

    let waiting = client.call(streamed("next"));
    unread.abandoned().await;
    assert_eq!(unread.finish().await.err().unwrap().failure.code, Code::Stream);
    assert_eq!(waiting.await.meta.queued.as_secs(), 180);
}
