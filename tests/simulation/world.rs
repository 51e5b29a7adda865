//! Calls, the real engine and a simulated provider, on tokio's paused clock. Times are seconds.

use std::sync::Arc;

use futures_util::future::join_all;
use llm_breakwater::engine::config::{CallOptions, ClientConfig, FOREVER};
use llm_breakwater::policy::limiter::Limits;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::network::{Network, prompt};
use crate::outcome::Outcome;
use crate::provider::{Provider, Tokens};
use crate::support::client::TestClient;
use crate::support::sleep;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub at: f64,
    pub priority: u8,
    pub tokens: Tokens,
}

pub fn at_once(calls: f64) -> Vec<Call> {
    steady(f64::INFINITY, calls)
}

pub fn steady(per_second: f64, calls: f64) -> Vec<Call> {
    let tokens = Tokens { prompt: 20, max_output: 0, output: 5 };
    (0..calls.round() as u32).map(|i| Call { at: f64::from(i) / per_second, priority: 5, tokens }).collect()
}

/// The calls, with these sizes of prompt in turn.
pub fn sized(mut calls: Vec<Call>, prompts: &[u32]) -> Vec<Call> {
    calls.iter_mut().zip(prompts.iter().cycle()).for_each(|(call, prompt)| call.tokens.prompt = *prompt);
    calls
}

#[derive(Clone, Debug)]
pub struct World {
    pub provider: Provider,
    pub calls: Vec<Call>,
    pub ceilings: Limits,
    /// There is a second provider, with no limit.
    pub spills: bool,
    /// Our estimate of a prompt over its true tokens.
    pub estimate: f64,
    /// Another user of the key sends so many calls a second, like our first, until this time.
    pub other_user: Option<(f64, f64)>,
}

impl World {
    pub fn new(provider: Provider, calls: Vec<Call>) -> Self {
        Self { provider, calls, ceilings: Limits::default(), spills: false, estimate: 1.0, other_user: None }
    }

    /// Runs until every call has ended; panics unless all were answered.
    pub fn run(self, seed: u64) -> Outcome {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(self.play(seed))
    }

    async fn play(mut self, seed: u64) -> Outcome {
        self.calls.sort_by(|a, b| a.at.total_cmp(&b.at));
        let tokens: Vec<_> = self.calls.iter().map(|call| call.tokens).collect();
        let unlimited = Provider::new(&[], self.provider.latency.0, self.provider.round_trip);
        let first = Network::new(self.provider.clone(), &tokens, seed);
        let second = Network::new(unlimited, &tokens, seed);
        let providers = if self.spills { vec![&first, &second] } else { vec![&first] };
        let mut config = ClientConfig { deadline: FOREVER, seed, ..ClientConfig::default() };
        // Some providers here refuse everything for minutes, and their calls are to wait that out.
        config.rules.max_retries = 100;
        config.rules.waits_when_open = true;
        let client = TestClient::adjusted(config, &providers, |_, provider| provider.limits = self.ceilings);
        if let Some((rate, until)) = self.other_user {
            tokio::spawn(use_the_key_too(first.clone(), rate, until, tokens[0], seed));
        }

        let mut ends = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            if call.at > first.now() {
                sleep(call.at - first.now()).await;
            }
            let content = prompt(index, f64::from(call.tokens.prompt) * self.estimate);
            let mut request = json!({ "messages": [{ "role": "user", "content": content }] });
            if call.tokens.max_output > 0 {
                request["max_tokens"] = call.tokens.max_output.into();
            }
            let options = CallOptions { priority: u32::from(call.priority) * 1000, ..CallOptions::default() };
            ends.push(client.call_with(request, options));
        }
        let ends = join_all(ends).await;
        if let Some(failed) = ends.iter().find(|end| !end.is_answered()) {
            panic!("a call was lost: {failed:?}");
        }

        let limits = &client.engine.status().providers[0].limits;
        let mut outcome = first.outcome();
        outcome.sends.sort_by(|a, b| a.0.total_cmp(&b.0));
        Outcome {
            latencies: ends.iter().map(|end| end.seconds()).collect(),
            elapsed: first.now(),
            spilled: second.outcome().sends.len(),
            learned: Limits { rpm: limits.rpm, tpm: limits.tpm, max_concurrent: limits.max_concurrent },
            ..outcome
        }
    }
}

async fn use_the_key_too(network: Arc<Network>, per_second: f64, until: f64, tokens: Tokens, seed: u64) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    while network.now() < until {
        network.receive_other(tokens);
        sleep(-(1.0 - rng.random::<f64>()).ln() / per_second).await;
    }
}
