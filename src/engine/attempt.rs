//! One request to one provider, up to its whole answer or the first content of its stream.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, Method};

use super::client::Client;
use super::lane::Permit;
use super::options::CallOptions;
use super::stream::OpenStream;
use crate::net::{HttpReply, NetError};
use crate::wire::adapt::Operation;
use crate::wire::answer::{Shape, TokenUsage, read_answer};
use crate::wire::anthropic;
use crate::wire::catalog::Api;
use crate::wire::classify::{Class, Refusal, classify};
use crate::wire::limit_signals::{allows_no_requests, read_signals};
use crate::wire::sdk::{Head, Target};

const REQUEST_ID_HEADERS: [&str; 3] = ["x-request-id", "request-id", "apim-request-id"];
/// A verbatim reply that is known to be no longer is read whole. Others, such as speech, are passed on as they come.
const MOST_HELD_BYTES: u64 = 16 << 20;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(3);

pub struct Attempt {
    pub client: Arc<Client>,
    pub provider: usize,
    pub operation: Operation,
    pub target: Option<Arc<Target>>,
    pub body: Bytes,
    pub stream: Option<StreamWish>,
    pub options: Arc<CallOptions>,
    pub permit: Permit,
}

#[derive(Clone, Copy)]
pub struct StreamWish {
    /// The usage chunk was asked for by us, and would surprise a caller that reads `choices[0]`.
    pub hides_usage: bool,
}

pub enum Content {
    Whole { json: String, usage: Option<TokenUsage> },
    Stream(Box<OpenStream>),
}

pub struct Reply {
    pub content: Content,
    pub request_id: Option<String>,
}

pub enum Fault {
    Refused {
        refusal: Box<Refusal>,
        retry_after: Option<Duration>,
        request_id: Option<String>,
    },
    Wire(NetError),
    /// A stream ended before its answer did.
    Cut,
    TimedOut(Duration),
}

impl From<NetError> for Fault {
    fn from(error: NetError) -> Self {
        Self::Wire(error)
    }
}

impl Attempt {
    pub fn run(self, limit: Duration) -> impl Future<Output = Result<Reply, Fault>> {
        tokio::time::timeout(limit, self.exchange()).map(move |ended| ended.unwrap_or(Err(Fault::TimedOut(limit))))
    }

    async fn exchange(mut self) -> Result<Reply, Fault> {
        let endpoint = &self.client.upstreams[self.provider].options.endpoint;
        let (method, path, shape) = match (self.operation, self.target.as_deref()) {
            (Operation::Chat, _) => (Method::POST, None, Shape::Chat),
            (Operation::Embeddings, _) => (Method::POST, Some("/embeddings"), Shape::Embeddings),
            (_, Some(Target::Responses { .. })) => (Method::POST, Some("/responses"), Shape::Other),
            (_, Some(Target::Verbatim { method, path, .. })) => (method.clone(), Some(path.as_str()), Shape::Other),
            (Operation::Other, None) => (Method::GET, Some("/models"), Shape::Other),
        };
        let body = std::mem::take(&mut self.body);
        let HttpReply { status, headers, mut body } = endpoint.send(method, path, &self.options.headers, body).await?;
        let request_id = REQUEST_ID_HEADERS.iter().find_map(|name| Some(headers.get(*name)?.to_str().ok()?.to_owned()));
        let (api, per_day) = (endpoint.dialect.api, endpoint.dialect.profile.requests_per_day);
        let signals = |error_body: Option<&str>| read_signals(&headers, error_body, per_day, SystemTime::now());

        let (refusal, text) = if !(200..300).contains(&status) {
            // The status is the news, even if its body is lost or stalls.
            let text = Box::pin(tokio::time::timeout(ERROR_BODY_WAIT, body.text())).await;
            let text = text.ok().and_then(Result::ok).unwrap_or_default();
            let mut refusal = Box::new(classify(status, &text));
            if status == 429 && allows_no_requests(&headers) {
                refusal.class = Class::Quota;
            }
            (refusal, text)
        } else if let Some(Target::Verbatim { method, .. }) = self.target.as_deref() {
            self.permit.accepted(Instant::now(), &signals(None));
            let mut stream = OpenStream::verbatim(body, Head::of(status, &headers), self.permit);
            // The usage in a record that is only looked up was paid for before.
            if is_short(&headers) {
                stream.read_whole(method == Method::POST).await?
            } else {
                stream.first_content().await?
            }
            return Ok(Reply { content: Content::Stream(stream), request_id });
        } else if let Some(wish) = self.stream.filter(|_| !is_document(&headers)) {
            self.permit.accepted(Instant::now(), &signals(None));
            let mut stream = OpenStream::of_events(body, api, shape, wish, self.permit);
            match stream.first_content().await {
                Ok(()) => return Ok(Reply { content: Content::Stream(stream), request_id }),
                Err(Fault::Refused { refusal, .. }) => {
                    self.permit = stream.permit;
                    (refusal, String::new())
                }
                Err(fault) => return Err(fault),
            }
        } else {
            self.permit.accepted(Instant::now(), &signals(None));
            let text = body.text().await?;
            let json = if api == Api::Anthropic { anthropic::completion(&text).unwrap_or(text) } else { text };
            match read_answer(&json, shape) {
                // Only a chat completion can be turned into the stream that was asked for.
                Ok(_) if self.stream.is_some() && shape != Shape::Chat => return Err(Fault::Cut),
                Ok(summary) => {
                    self.permit.succeeded(summary.usage.as_ref());
                    return Ok(Reply { content: Content::Whole { json, usage: summary.usage }, request_id });
                }
                Err(refusal) => (Box::new(refusal), json),
            }
        };
        let signals = signals(Some(&text));
        if refusal.class == Class::RateLimit {
            self.permit.refused(Instant::now(), &signals, self.client.options.backoff.max);
        }
        Err(Fault::Refused { refusal, retry_after: signals.retry_after, request_id })
    }
}

fn is_short(headers: &HeaderMap) -> bool {
    let length = headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    length.map_or_else(|| is_document(headers), |length| length <= MOST_HELD_BYTES)
}

/// Some providers answer a request for a stream with a plain completion, or a plain error.
fn is_document(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    content_type.starts_with(b"application/json") || content_type.starts_with(b"text/html")
}
