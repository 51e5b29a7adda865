use futures_util::future::join_all;
use llm_breakwater::engine::config::ClientConfig;
use llm_breakwater::engine::runtime::now;
use llm_breakwater::wire::{Dialect, catalog};
use serde_json::json;

use super::load::{Agents, Providers, message, start_with};
use crate::support::caching::{Books, Cache, Spec};
use crate::support::client::{Ended, TestClient};

const TPM: f64 = 50_000.0;
/// 60 calls, whose prompts add up to six minutes of the limit.
const AGENTS: Agents = Agents { count: 4, gap: 0.0, turns: 15, first_tokens: 4500, turn_tokens: 70 };

fn told_the_limit(spec: Spec) -> (TestClient, Providers<1>) {
    start_with(ClientConfig::default(), [Spec { tpm: TPM, ..spec }], |_, provider| provider.limits.tpm = Some(TPM))
}

fn fullest_minute(books: &Books) -> f64 {
    let from = |start: f64| books.served.iter().filter(move |(at, ..)| (start..start + 60.0).contains(at));
    books.served.iter().map(|&(start, ..)| from(start).map(|&(.., tokens)| tokens).sum()).fold(0.0, f64::max)
}

#[tokio::test(start_paused = true)]
async fn agents_are_not_held_back_for_tokens_that_the_provider_does_not_count() {
    for cache in [Cache::Automatic, Cache::Claude] {
        let ((client, [provider]), started) = (told_the_limit(Spec { cache, ..Spec::default() }), now());
        assert!(AGENTS.run(&client).await.iter().all(Ended::is_answered));
        let seconds = (now() - started).as_secs_f64();
        assert!(seconds < 15.0 * 0.4 * 1.1 && provider.books().refused.is_empty(), "{seconds} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rush_behind_one_prompt_is_charged_anew_once_that_is_cached() {
    for cache in [Cache::Automatic, Cache::Claude] {
        let ((client, [provider]), rules) =
            (told_the_limit(Spec { cache, ..Spec::default() }), message("system", 4500));
        let calls = join_all((0..150).map(|_| client.call(json!({ "messages": [rules, message("user", 10)] })))).await;
        let slowest = calls.iter().map(Ended::seconds).fold(0.0, f64::max);
        assert!(calls.iter().all(Ended::is_answered) && slowest < 5.0, "{slowest} s");
        assert!(fullest_minute(&provider.books()) <= TPM * 1.1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_given_limit_holds_where_nothing_is_cached_but_for_one_trial() {
    for (cache, trial) in [(Cache::None, 0.0), (Cache::Broken, 4600.0)] {
        let (client, [provider]) = told_the_limit(Spec { cache, ..Spec::default() });
        assert!(Agents { count: 10, turns: 3, ..AGENTS }.run(&client).await.iter().all(Ended::is_answered));
        assert!(fullest_minute(&provider.books()) <= TPM + trial, "{:?}", provider.books());
    }
}

#[tokio::test(start_paused = true)]
async fn reads_count_on_openai_and_on_any_host_whose_refusals_show_it() {
    // An unknown host refuses calls until it has made up for the reads that were taken to be free.
    for (host, refuses_until) in [("api.openai.com", 0.0), ("provider.test", 30.0)] {
        let spec = Spec { tpm: TPM, counts_reads: true, ..Spec::default() };
        let (client, [provider]) = start_with(ClientConfig::default(), [spec], |_, provider| {
            provider.dialect = Dialect::new(None, catalog::by_host(host), Default::default());
            provider.limits.tpm = Some(TPM);
        });
        let started = now();
        assert!(AGENTS.run(&client).await.iter().all(Ended::is_answered));
        let (refused, seconds) = (provider.books().refused, (now() - started).as_secs());
        assert!(
            refused.iter().all(|&at| at < refuses_until) && seconds < 380,
            "{host}: refused at {refused:?}, {seconds} s"
        );
    }
}
