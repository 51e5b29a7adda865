use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use llm_breakwater::engine::config::{CallOptions, ClientConfig};
use llm_breakwater::engine::{Cause, ChangingKey, Code, KeyError, KeySource, runtime};
use llm_breakwater::policy::failover::Rules;

use crate::support::client::{Ended, TestClient, say};
use crate::support::provider::{Response, Scripted};
use crate::support::{secs, sleep};

const THROWN: Cause = Cause { client: 1, id: 1 };

/// Given the seconds since the start, says how long the asking takes and what comes of it.
struct Source<Script>(Script, std::time::Instant, Arc<AtomicUsize>);

impl<Script: Fn(f64) -> (f64, Result<String, KeyError>) + Send + Sync> KeySource for Source<Script> {
    fn ask(&self) -> BoxFuture<'static, Result<String, KeyError>> {
        self.2.fetch_add(1, Ordering::Relaxed);
        let (seconds, key) = self.0((runtime::now() - self.1).as_secs_f64());
        sleep(seconds).map(|()| key).boxed()
    }
}

/// The first provider's key comes from `script`. Also returns the count of askings.
fn client_with(
    config: ClientConfig,
    providers: &[&Arc<Scripted>],
    rpm: Option<f64>,
    script: impl Fn(f64) -> (f64, Result<String, KeyError>) + Send + Sync + 'static,
) -> (TestClient, Arc<AtomicUsize>) {
    static ACCOUNTS: AtomicUsize = AtomicUsize::new(0);
    let askings = Arc::<AtomicUsize>::default();
    let key = Arc::new(ChangingKey::new(Source(script, runtime::now(), askings.clone())));
    let client = TestClient::adjusted(config, providers, |index, provider| {
        if index == 0 {
            provider.credentials = key.clone();
            provider.account = Some(ACCOUNTS.fetch_add(1, Ordering::Relaxed).to_string());
            provider.limits.rpm = rpm;
        }
    });
    (client, askings)
}

/// A token is its minute, and is good in no other.
fn token_at(seconds: f64) -> String {
    format!("minute-{}", (seconds / 60.0) as u32)
}

fn checking_tokens() -> Arc<Scripted> {
    Scripted::new(|it| if it.key == token_at(it.at) { Response::answer() } else { Response::status(401) }.after(1.0))
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_minutes_is_sent_with_the_token_of_that_moment() {
    let provider = checking_tokens();
    let (client, _) = client_with(ClientConfig::batch(), &[&provider], Some(7.0), |at| (0.0, Ok(token_at(at))));
    let calls = client.at_once(30, &say("hi")).await;
    assert!(calls.iter().all(|call| call.is_answered() && call.meta.attempts == 1));
    assert_eq!(provider.arrivals()[29].key, "minute-4");
}

#[tokio::test(start_paused = true)]
async fn a_401_asks_once_more_and_uses_no_retry() {
    let no_retries = || ClientConfig {
        rules: Rules { max_retries: 0, is_capped: true, ..Rules::default() },
        ..ClientConfig::default()
    };
    for (stale_until, expected) in [(0.5, None), (f64::INFINITY, Some(Code::Auth))] {
        let script = move |at| (0.0, Ok(if at < stale_until { "stale".into() } else { token_at(at) }));
        let (client, askings) = client_with(no_retries(), &[&checking_tokens()], None, script);
        let ended = client.call(say("hi")).await;
        assert_eq!((ended.code(), ended.meta.attempts, askings.load(Ordering::Relaxed)), (expected, 2, 2));
        assert_eq!(client.count_events("retry"), 0);
    }
    let fixed = TestClient::new(no_retries(), &[&checking_tokens()]).call(say("hi")).await;
    assert_eq!((fixed.code(), fixed.meta.attempts), (Some(Code::Auth), 1));
}

#[tokio::test(start_paused = true)]
async fn calls_that_ask_together_share_one_asking() {
    let (client, askings) =
        client_with(ClientConfig::default(), &[&checking_tokens()], None, |at| (3.0, Ok(token_at(at))));
    assert!(client.at_once(20, &say("hi")).await.iter().all(Ended::is_answered));
    assert_eq!(askings.load(Ordering::Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_throws_or_hangs_is_an_outage_that_ends() {
    for (takes, longest) in [(0.0, 1.1), (1e6, 11.1)] {
        let script = move |at| if at < 60.0 { (takes, Err(KeyError::Threw(THROWN))) } else { (0.0, Ok(token_at(at))) };
        let (provider, backup) = (checking_tokens(), Scripted::answering_in(1.0));
        let (client, _) = client_with(ClientConfig::default(), &[&provider, &backup], None, script);
        let calls = client.steady(2.0, 150.0, |_| say("hi")).await;
        assert!(calls.iter().all(|call| call.is_answered() && call.seconds() < longest), "{takes}");
        assert_eq!((calls[0].provider(), calls[299].provider()), ("b", "a"));
        assert_eq!(provider.count(|arrival| arrival.at < 60.0), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_error_names_the_function_and_holds_its_cause() {
    let options = || CallOptions { timeout: Some(secs(1.0)), ..CallOptions::default() };
    for (takes, key, code, words) in [
        (0.0, Err(KeyError::Threw(THROWN)), Code::Auth, "apiKey function threw"),
        (0.0, Ok("Bearer x"), Code::Auth, "a key that starts with 'Bearer'"),
        (0.0, Ok(""), Code::Auth, "a key that is empty"),
        (5.0, Ok("late"), Code::TimedOut, "apiKey function gave no key in 1000 ms"),
    ] {
        let cause = key.is_err().then_some(THROWN);
        let script = move |_| (takes, key.clone().map(String::from));
        let (client, _) = client_with(ClientConfig::default(), &[&checking_tokens()], None, script);
        let failure = client.call_with(say("hi"), options()).await.failure.unwrap();
        assert!(failure.message.contains(words), "{}", failure.message);
        assert_eq!((failure.code, failure.cause), (code, cause));
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_loses_nothing_to_tokens_that_expire_on_their_way_or_to_a_source_that_is_down() {
    let script = |at| match at {
        100.0..400.0 => (0.1, Err(KeyError::Threw(THROWN))),
        // Its cache hands out the old token for a moment too long.
        _ => (0.1, Ok(token_at(f64::max(at - 1.5, 0.0)))),
    };
    let provider = checking_tokens();
    let (client, _) = client_with(ClientConfig::default(), &[&provider], Some(120.0), script);
    let items = client.batch(&vec!["hi".into(); 500]).await;
    assert!(provider.count(|arrival| arrival.key != token_at(arrival.at)) > 3);
    assert!(items.iter().all(Ended::is_answered));
}

#[tokio::test(start_paused = true)]
async fn an_account_joins_keys_and_nothing_else_does() {
    for (accounts, is_shared) in [([Some("x"), Some("x")], true), ([Some("y"), Some("z")], false), ([None; 2], false)] {
        let provider = Scripted::answering_in(1.0);
        let [first, second] = accounts.map(|account| {
            TestClient::adjusted(ClientConfig::default(), &[&provider], |_, provider| {
                provider.account = account.map(String::from);
                provider.limits.max_concurrent = Some(1);
            })
        });
        let (_, later) = tokio::join!(first.call(say("hi")), second.call(say("hi")));
        assert_eq!(later.seconds() > 1.5, is_shared, "{accounts:?}");
    }
}
