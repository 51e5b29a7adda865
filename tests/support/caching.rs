//! A provider with a prompt cache, limits that it does not announce, and a bill.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, stream};
use http::HeaderMap;
use llm_breakwater::net::{Body, HttpReply, HttpRequest, NetError, Transport};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::sleep;

const LIFETIME: f64 = 300.0;
const GOLDEN_RATIO: f64 = 1.618033988749895;

#[derive(Clone, Copy, PartialEq)]
pub enum Cache {
    None,
    /// Its usage has a count of cached tokens, which is always 0.
    Broken,
    Automatic,
    /// It speaks Messages, and a write costs a quarter more.
    Claude,
}

#[derive(Clone)]
pub struct Spec {
    pub cache: Cache,
    /// In seconds. A prompt is cached after a quarter of it.
    pub latency: Range<f64>,
    /// In bursts of ten.
    pub per_second: f64,
    pub tpm: f64,
    pub counts_reads: bool,
    /// It answers 503 during this time.
    pub outage: Range<f64>,
}

impl Default for Spec {
    fn default() -> Self {
        let (per_second, tpm) = (1e9, 1e12);
        Self { cache: Cache::Automatic, latency: 0.2..0.6, per_second, tpm, counts_reads: false, outage: 0.0..0.0 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Books {
    /// In tokens of plain input.
    pub billed: f64,
    /// The time of each 429.
    pub refused: Vec<f64>,
    /// The time of each request that was taken, its marks, and the tokens that its limit counted.
    pub served: Vec<(f64, usize, f64)>,
}

#[derive(Default)]
struct State {
    books: Books,
    /// When each prefix can be read.
    entries: HashMap<u64, Range<f64>>,
    /// What has been taken from the buckets of calls and of tokens, as of `at`.
    spent: [f64; 2],
    at: f64,
}

pub struct CachingProvider {
    pub spec: Spec,
    started: Instant,
    state: Mutex<State>,
}

struct Prefix {
    hash: u64,
    tokens: f64,
    is_marked: bool,
}

impl CachingProvider {
    pub fn new(spec: Spec) -> Arc<Self> {
        Arc::new(Self { spec, started: Instant::now(), state: Mutex::default() })
    }

    pub fn books(&self) -> Books {
        self.state.lock().books.clone()
    }

    /// Its status, its body and the time that it takes.
    fn serve(&self, request: &Value) -> (u16, Value, f64) {
        let (spec, now, state) = (&self.spec, self.started.elapsed().as_secs_f64(), &mut *self.state.lock());
        let refusal = |status| (status, json!({ "error": { "message": "Not now" } }), 0.02);
        if spec.outage.contains(&now) {
            return refusal(503);
        }
        let prefixes = prefixes(request);
        let is_stored = |prefix: &Prefix| prefix.is_marked || spec.cache == Cache::Automatic;
        let stored = &prefixes[..prefixes.iter().rposition(is_stored).map_or(0, |last| last + 1)];
        let held = stored.iter().rfind(|it| state.entries.get(&it.hash).is_some_and(|time| time.contains(&now)));
        let [prompt, read, through] = [prefixes.last(), held, stored.last()].map(|it| it.map_or(0.0, |it| it.tokens));
        let counted = if spec.counts_reads { prompt } else { prompt - read };

        let refills = [spec.per_second, spec.tpm / 60.0].map(|rate| rate * (now - state.at));
        (state.spent, state.at) = ([0, 1].map(|index| (state.spent[index] - refills[index]).max(0.0)), now);
        if (state.spent[0] + 1.0 > 10.0 && spec.per_second < 1e9) || state.spent[1] + counted > spec.tpm {
            state.books.refused.push(now);
            return refusal(429);
        }
        state.spent = [state.spent[0] + 1.0, state.spent[1] + counted];

        let spread = (state.books.served.len() as f64 * GOLDEN_RATIO).fract();
        let latency = spec.latency.start + (spec.latency.end - spec.latency.start) * spread;
        for prefix in stored.iter().filter(|it| is_stored(it) && it.tokens >= 1024.0).chain(held) {
            let earlier = state.entries.get(&prefix.hash).filter(|time| now < time.end).map(|time| time.start);
            state.entries.insert(prefix.hash, earlier.unwrap_or(now + latency / 4.0)..now + LIFETIME);
        }
        let written = if spec.cache == Cache::Claude { through - read } else { 0.0 };
        state.books.billed += prompt - 0.9 * read + 0.25 * written;
        state.books.served.push((now, prefixes.iter().filter(|it| it.is_marked).count(), counted));
        (200, answer(spec.cache, [prompt, read, written].map(|tokens| tokens as u64)), latency)
    }
}

impl Transport for CachingProvider {
    fn send(&self, request: HttpRequest) -> BoxFuture<'static, Result<HttpReply, NetError>> {
        let (status, body, seconds) = self.serve(&serde_json::from_slice(&request.body).unwrap());
        let body = Body::from_stream(stream::iter([Ok(Bytes::from(body.to_string()))]));
        sleep(seconds).map(move |()| Ok(HttpReply { status, headers: HeaderMap::new(), body })).boxed()
    }
}

fn prefixes(request: &Value) -> Vec<Prefix> {
    let contents = request["messages"].as_array().unwrap().iter().map(|message| &message["content"]);
    let contents = request.get("system").into_iter().chain(contents);
    let blocks = contents.flat_map(|content| content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice));
    let (mut hasher, mut tokens) = (DefaultHasher::new(), 0.0);
    let prefix = |block: &Value| {
        let text = block.as_str().or(block["text"].as_str()).unwrap();
        // The tests' texts differ in their first words.
        (&text[..text.len().min(40)], text.len()).hash(&mut hasher);
        tokens += text.len() as f64 / 4.0;
        Prefix { hash: hasher.finish(), tokens, is_marked: block.get("cache_control").is_some() }
    };
    blocks.map(prefix).collect()
}

fn answer(cache: Cache, [prompt, read, written]: [u64; 3]) -> Value {
    if cache == Cache::Claude {
        let usage = json!({
            "input_tokens": prompt - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": 5,
        });
        return json!({ "content": [{ "type": "text", "text": "ok" }], "stop_reason": "end_turn", "usage": usage });
    }
    let mut usage = json!({ "prompt_tokens": prompt, "completion_tokens": 5 });
    if cache != Cache::None {
        usage["prompt_tokens_details"] = json!({ "cached_tokens": read });
    }
    json!({ "choices": [{ "message": { "role": "assistant", "content": "ok" }, "finish_reason": "stop" }], "usage": usage })
}
