use llm_breakwater::engine::Code;
use llm_breakwater::engine::config::ClientConfig;
use llm_breakwater::policy::limiter::Limits;

use crate::support::client::{Ended, TestClient};
use crate::support::provider::{Response, Scripted};

const TEN_AT_A_TIME: Limits = Limits { rpm: None, tpm: None, max_concurrent: Some(10) };

fn items(count: usize, is_bad: impl Fn(usize) -> bool) -> Vec<String> {
    (0..count).map(|number| format!("{} {number}", if is_bad(number) { "bad" } else { "item" })).collect()
}

fn seconds(ended: &[Ended]) -> f64 {
    ended.iter().map(Ended::seconds).fold(0.0, f64::max)
}

#[tokio::test(start_paused = true)]
async fn items_that_are_always_refused_fail_alone_even_at_the_very_end() {
    for (status, code) in [(500, Code::Upstream), (403, Code::Auth), (429, Code::RateLimit), (404, Code::BadRequest)] {
        for bad in [vec![0], vec![20], vec![49], vec![48, 49], (40..50).collect()] {
            let provider = Scripted::new(move |arrival| match arrival.prompt.starts_with("bad") {
                true => Response::status(status).after(0.1),
                false => Response::answer().after(5.0),
            });
            let client = TestClient::with_limits(ClientConfig::default(), &[&provider], TEN_AT_A_TIME);
            let ended = client.batch(&items(50, |number| bad.contains(&number))).await;
            let expected: Vec<_> = (0..50).map(|number| bad.contains(&number).then_some(code)).collect();
            assert_eq!(ended.iter().map(Ended::code).collect::<Vec<_>>(), expected, "{status} {bad:?}");
            // Until each has drawn a few, 429s for all that are left look just like a limit.
            let most = if status == 429 { 600.0 } else { 120.0 };
            assert!(seconds(&ended) < most, "{status} {bad:?}: {} s", seconds(&ended));
            assert!(ended.iter().flat_map(|item| &item.failure).all(|failure| !failure.stops_batch));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_key_or_an_unknown_model_stops_it() {
    for status in [401, 403, 404] {
        let provider = Scripted::new(move |_| Response::status(status).after(0.1));
        let client = TestClient::with_limits(ClientConfig::default(), &[&provider], TEN_AT_A_TIME);
        let ended = client.batch(&items(1000, |_| false)).await;
        assert!(ended.iter().all(|item| item.failure.as_ref().unwrap().stops_batch), "{status}");
        assert!(provider.arrivals().len() <= 35, "{status}: {}", provider.arrivals().len());
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_half_an_hour_loses_no_item() {
    let outages: [fn() -> (Response, f64); 4] = [
        || (Response::status(503), 0.1),
        || (Response::status(429), 0.1),
        || (Response::retry_after(86_400), 0.1),
        || (Response::answer(), f64::INFINITY),
    ];
    for (index, outage) in outages.into_iter().enumerate() {
        for count in [1, 100] {
            let provider = Scripted::new(move |arrival| {
                let is_down = arrival.at < 1800.0 && arrival.number >= count / 2;
                let (response, seconds) = if is_down { outage() } else { (Response::answer(), 5.0) };
                response.after(seconds)
            });
            let client = TestClient::with_limits(ClientConfig::realtime(), &[&provider], TEN_AT_A_TIME);
            let ended = client.batch(&items(count, |_| false)).await;
            assert!(ended.iter().all(Ended::is_answered), "outage {index}, {count} items");
            assert!(seconds(&ended) < 2500.0, "outage {index}, {count} items: {} s", seconds(&ended));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_hour_without_any_answer_ends_it() {
    let provider = Scripted::new(|_| Response::status(503).after(0.1));
    let ended = TestClient::new(ClientConfig::default(), &[&provider]).batch(&items(3, |_| false)).await;
    assert!(ended.iter().all(|item| item.code() == Some(Code::Upstream) && item.seconds().round() == 3600.0));
}
