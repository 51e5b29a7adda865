//! Long prompts, and clients of providers that cache them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::join_all;
use llm_breakwater::engine::config::{CallOptions, ClientConfig, ProviderConfig};
use llm_breakwater::wire::{Dialect, catalog};
use serde_json::{Value, json};

use crate::support::caching::{Cache, CachingProvider, Spec};
use crate::support::client::{Ended, TestClient};
use crate::support::sleep;

pub type Providers<const N: usize> = [Arc<CachingProvider>; N];

pub fn start<const N: usize>(specs: [Spec; N]) -> (TestClient, Providers<N>) {
    start_with(ClientConfig::default(), specs, |_, _| {})
}

pub fn start_with<const N: usize>(
    config: ClientConfig,
    specs: [Spec; N],
    adjust: impl Fn(usize, &mut ProviderConfig),
) -> (TestClient, Providers<N>) {
    let providers = specs.map(CachingProvider::new);
    let client = TestClient::adjusted(config, &providers.each_ref(), |index, provider| {
        if providers[index].spec.cache == Cache::Claude {
            provider.dialect = Dialect::new(None, catalog::by_host("api.anthropic.com"), Default::default());
        }
        adjust(index, provider);
    });
    (client, providers)
}

/// No two are alike.
pub fn message(role: &str, tokens: usize) -> Value {
    static MESSAGES: AtomicU64 = AtomicU64::new(0);
    let number = MESSAGES.fetch_add(1, Ordering::Relaxed);
    json!({ "role": role, "content": format!("{number:<8}{}", " abc".repeat(tokens - 2)) })
}

pub fn billed(providers: &[Arc<CachingProvider>]) -> f64 {
    providers.iter().map(|provider| provider.books().billed).sum()
}

pub struct Conversation(Vec<Value>);

impl Conversation {
    pub fn new(opening: impl IntoIterator<Item = Value>) -> Self {
        Self(opening.into_iter().collect())
    }

    /// Adds a question of so many tokens, and its answer.
    pub async fn turn_with(&mut self, client: &TestClient, tokens: usize, options: CallOptions) -> Ended {
        self.0.push(message("user", tokens));
        let ended = client.call_with(json!({ "messages": self.0 }), options).await;
        self.0.push(json!({ "role": "assistant", "content": "Done" }));
        ended
    }

    pub async fn turn(&mut self, client: &TestClient, tokens: usize) -> Ended {
        self.turn_with(client, tokens, CallOptions::default()).await
    }
}

#[derive(Clone, Copy)]
pub struct Agents {
    pub count: usize,
    /// Seconds from one's start to the next's.
    pub gap: f64,
    pub turns: usize,
    pub first_tokens: usize,
    pub turn_tokens: usize,
}

impl Agents {
    pub async fn run(self, client: &TestClient) -> Vec<Ended> {
        let agent = |number: usize| async move {
            sleep(number as f64 * self.gap).await;
            let (mut conversation, mut calls) = (Conversation::new([]), Vec::new());
            for turn in 0..self.turns {
                calls.push(
                    conversation.turn(client, if turn == 0 { self.first_tokens } else { self.turn_tokens }).await,
                );
            }
            calls
        };
        join_all((0..self.count).map(agent)).await.into_iter().flatten().collect()
    }

    /// With no needless miss, where a write costs nothing extra.
    pub fn ideal_bill(self) -> f64 {
        let prompt = |turn: usize| (self.first_tokens + turn * (self.turn_tokens + 1)) as f64;
        let read: f64 = (0..self.turns - 1).map(prompt).sum();
        self.count as f64 * (prompt(self.turns - 1) + 0.1 * read)
    }
}
