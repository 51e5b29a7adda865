//! A simulated provider behind the engine's `Transport`: the way there and back, and its limits as headers.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue};
use llm_breakwater::net::{Body, HttpReply, HttpRequest, NetError, Transport};
use llm_breakwater::policy::limiter::{Counts, Quota, Signals};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::time::Instant;

use crate::outcome::Outcome;
use crate::provider::{Provider, Tokens};
use crate::support::sleep;

/// The network adds up to this share of a round trip on the way out, which reorders attempts.
const JITTER: f64 = 0.1;
/// What the engine's estimate adds for the JSON around a prompt.
const WRAPPING_TOKENS: f64 = 12.0;

/// A prompt that names its call, and that the engine takes for so many tokens.
pub fn prompt(call: usize, estimate: f64) -> String {
    let name = format!("#{call}#");
    let padding = ((estimate - WRAPPING_TOKENS) * 4.0) as usize;
    format!("{name}{}", ".".repeat(padding.saturating_sub(name.len())))
}

pub struct Network {
    started: Instant,
    /// The true size of each call.
    calls: Vec<Tokens>,
    state: Arc<Mutex<State>>,
}

struct State {
    provider: Provider,
    rng: ChaCha8Rng,
    /// When the first refusal was back.
    refused_at: f64,
    outcome: Outcome,
}

impl Network {
    pub fn new(provider: Provider, calls: &[Tokens], seed: u64) -> Arc<Self> {
        let rng = ChaCha8Rng::seed_from_u64(seed);
        let state = State { provider, rng, refused_at: f64::INFINITY, outcome: Outcome::default() };
        Arc::new(Self { started: Instant::now(), calls: calls.to_vec(), state: Arc::new(Mutex::new(state)) })
    }

    pub fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    pub fn receive_other(&self, tokens: Tokens) {
        let mut state = self.state.lock();
        state.outcome.others_taken += usize::from(state.provider.receive_other(self.now(), tokens));
    }

    /// What the provider saw.
    pub fn outcome(&self) -> Outcome {
        std::mem::take(&mut self.state.lock().outcome)
    }

    /// None for a request of the engine's own.
    fn call_in(&self, body: &[u8]) -> Option<Tokens> {
        let name = body.split(|&byte| byte == b'#').nth(1)?;
        Some(self.calls[str::from_utf8(name).ok()?.parse::<usize>().ok()?])
    }
}

impl Transport for Network {
    fn send(&self, request: HttpRequest) -> BoxFuture<'static, Result<HttpReply, NetError>> {
        let tokens = self.call_in(&request.body).unwrap_or_default();
        let (state, sent_at) = (self.state.clone(), self.now());
        async move {
            let (round_trip, dice) = state.lock().draw();
            let way = round_trip * (0.5 + JITTER * dice);
            sleep(way).await;
            let (work, signals) = state.lock().receive(sent_at, sent_at + way, tokens);
            if let Some(work) = work {
                sleep(work).await;
                state.lock().provider.working -= 1;
            }
            sleep(round_trip / 2.0).await;
            Ok(reply(work.is_some(), &signals, tokens))
        }
        .boxed()
    }
}

impl State {
    fn draw(&mut self) -> (f64, f64) {
        (self.provider.round_trip, self.rng.random())
    }

    /// How long the provider works on the attempt, unless it refuses.
    fn receive(&mut self, sent_at: f64, now: f64, tokens: Tokens) -> (Option<f64>, Signals) {
        let (is_taken, signals) = self.provider.receive(now, tokens, self.rng.random());
        if is_taken {
            self.outcome.sends.push((sent_at, tokens));
            return (Some(self.provider.time_to_answer(self.rng.random())), signals);
        }
        self.refused_at = self.refused_at.min(now + self.provider.round_trip / 2.0);
        self.outcome.refusals += 1;
        self.outcome.first_refusals += usize::from(sent_at <= self.refused_at);
        (None, signals)
    }
}

fn reply(is_taken: bool, signals: &Signals, Tokens { prompt, output, .. }: Tokens) -> HttpReply {
    let mut headers = HeaderMap::new();
    if let Some(wait) = signals.retry_after {
        headers.insert("retry-after", wait.as_secs().into());
    }
    for quota in [signals.requests, signals.tokens, signals.output_tokens].into_iter().flatten() {
        advertise(&mut headers, quota);
    }
    let (status, body) = if is_taken {
        let usage = format!(r#"{{"prompt_tokens":{prompt},"completion_tokens":{output}}}"#);
        (200, format!(r#"{{"choices":[{{"message":{{"content":"ok"}},"finish_reason":"stop"}}],"usage":{usage}}}"#))
    } else {
        (429, r#"{"error":{"message":"Rate limit reached"}}"#.into())
    };
    HttpReply { status, headers, body: Body::from_stream(stream::iter([Ok(Bytes::from(body))])) }
}

/// Under the names of a provider that counts that way.
fn advertise(headers: &mut HeaderMap, quota: Quota) {
    let to_thousands = (quota.remaining / 1000.0).round() * 1000.0;
    let (name, remaining) = match quota.counts {
        Counts::Requests => ("x-ratelimit-*-requests", quota.remaining),
        Counts::ReservedTokens => ("x-ratelimit-*-tokens", quota.remaining),
        Counts::UsedTokens => ("x-ratelimit-*-tokens-minute", quota.remaining),
        Counts::InputTokens => ("anthropic-ratelimit-input-tokens-*", to_thousands),
        Counts::OutputTokens => ("anthropic-ratelimit-output-tokens-*", to_thousands),
    };
    let reset = quota.reset.unwrap_or_default().as_secs_f64();
    for (field, value) in [("limit", quota.limit), ("remaining", remaining), ("reset", reset)] {
        let name = HeaderName::try_from(name.replace('*', field)).unwrap();
        headers.insert(name, HeaderValue::try_from(value.to_string()).unwrap());
    }
}
