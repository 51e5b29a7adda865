//! A provider that does as a closure says, behind the engine's `Transport`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, HeaderValue};
use llm_breakwater::net::{Body, HttpReply, HttpRequest, NetError, Transport};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::sleep;

/// A request as it reaches the provider.
#[derive(Clone, Debug)]
pub struct Arrival {
    /// From 0.
    pub number: usize,
    /// Seconds since the provider was made.
    pub at: f64,
    pub key: String,
    /// The last message.
    pub prompt: String,
    pub is_stream: bool,
    pub is_probe: bool,
}

pub enum Response {
    /// Whole, or as a stream if one was asked for.
    Answer(HeaderMap),
    Refusal(u16, HeaderMap),
    /// Each piece after so many seconds. The body then ends, whether the stream has or not.
    Stream(Vec<(f64, Piece)>),
}

#[derive(Clone)]
pub enum Piece {
    Ping,
    Text(String),
    Done,
}

impl Response {
    pub fn answer() -> Self {
        Self::Answer(HeaderMap::new())
    }

    pub fn status(status: u16) -> Self {
        Self::Refusal(status, HeaderMap::new())
    }

    pub fn retry_after(seconds: u64) -> Self {
        Self::Refusal(429, [(http::header::RETRY_AFTER, HeaderValue::from(seconds))].into_iter().collect())
    }

    /// An infinite wait is a hang.
    pub async fn after(self, seconds: f64) -> Self {
        if seconds.is_finite() {
            sleep(seconds).await
        } else {
            std::future::pending().await
        }
        self
    }
}

pub struct Scripted {
    script: Box<Script>,
    started: Instant,
    arrivals: Mutex<Vec<Arrival>>,
    /// Requests that the client closed before their reply began.
    abandoned: Arc<AtomicUsize>,
}

impl Scripted {
    pub fn new<Replying>(script: impl Fn(&Arrival) -> Replying + Send + Sync + 'static) -> Arc<Self>
    where
        Replying: Future<Output = Response> + Send + 'static,
    {
        let script = Box::new(move |arrival: &Arrival| script(arrival).boxed());
        Arc::new(Self { script, started: Instant::now(), arrivals: Mutex::default(), abandoned: Arc::default() })
    }

    pub fn answering_in(seconds: f64) -> Arc<Self> {
        Self::new(move |_| Response::answer().after(seconds))
    }

    pub fn arrivals(&self) -> Vec<Arrival> {
        self.arrivals.lock().clone()
    }

    pub fn count(&self, is_counted: impl Fn(&Arrival) -> bool) -> usize {
        self.arrivals.lock().iter().filter(|arrival| is_counted(arrival)).count()
    }

    pub fn abandoned(&self) -> usize {
        self.abandoned.load(Ordering::Relaxed)
    }
}

impl Transport for Scripted {
    fn send(&self, request: HttpRequest) -> BoxFuture<'static, Result<HttpReply, NetError>> {
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let last_message = body["messages"].as_array().and_then(|messages| messages.last());
        let key = request.headers.get("authorization").and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        let mut arrivals = self.arrivals.lock();
        let arrival = Arrival {
            number: arrivals.len(),
            at: self.started.elapsed().as_secs_f64(),
            key: key.unwrap_or_default().into(),
            prompt: last_message.and_then(|message| message["content"].as_str()).unwrap_or_default().into(),
            is_stream: body["stream"] == true,
            is_probe: body["max_tokens"] == 1,
        };
        arrivals.push(arrival.clone());
        let (replying, mut pending) = ((self.script)(&arrival), Pending(Some(self.abandoned.clone())));
        async move {
            let response = replying.await;
            pending.0.take();
            drop(pending);
            Ok(reply(response, &arrival))
        }
        .boxed()
    }
}

struct Pending(Option<Arc<AtomicUsize>>);

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(abandoned) = &self.0 {
            abandoned.fetch_add(1, Ordering::Relaxed);
        }
    }
}

fn reply(response: Response, arrival: &Arrival) -> HttpReply {
    let whole = |json: Value| Body::from_stream(stream::iter([Ok(Bytes::from(json.to_string()))]));
    match response {
        Response::Answer(headers) if arrival.is_stream => {
            HttpReply { status: 200, headers, body: events(vec![(0.0, Piece::Text("ok".into())), (0.0, Piece::Done)]) }
        }
        Response::Answer(headers) => {
            let choices = json!([{ "message": { "role": "assistant", "content": "ok" }, "finish_reason": "stop" }]);
            let usage = json!({ "prompt_tokens": arrival.prompt.len().div_ceil(4), "completion_tokens": 5 });
            HttpReply { status: 200, headers, body: whole(json!({ "choices": choices, "usage": usage })) }
        }
        Response::Refusal(status, headers) => {
            HttpReply { status, headers, body: whole(json!({ "error": { "message": "Not now" } })) }
        }
        Response::Stream(pieces) => HttpReply { status: 200, headers: HeaderMap::new(), body: events(pieces) },
    }
}

fn events(pieces: Vec<(f64, Piece)>) -> Body {
    Body::from_stream(stream::iter(pieces).then(|(seconds, piece)| async move {
        if seconds > 0.0 {
            sleep(seconds).await;
        }
        Ok(Bytes::from(match piece {
            Piece::Ping => ": thinking\n\n".into(),
            Piece::Text(text) => format!("data: {}\n\n", json!({ "choices": [{ "delta": { "content": text } }] })),
            Piece::Done => "data: [DONE]\n\n".into(),
        }))
    }))
}

type Script = dyn Fn(&Arrival) -> BoxFuture<'static, Response> + Send + Sync;
