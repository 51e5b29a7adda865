//! One request to one provider, up to its whole answer or the first content of its stream.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, Method};

use super::client::Client;
use super::lane::Permit;
use super::options::CallOptions;
use super::stream::OpenStream;
use crate::net::{HttpReply, NetError};
use crate::wire::classify::{Class, Refusal, classify};
use crate::wire::limit_signals::{allows_no_requests, read_signals};
use crate::wire::sdk::Head;
use crate::wire::{Answer, Operation, Prepared, Request, TokenUsage};

const REQUEST_ID_HEADERS: [&str; 3] = ["x-request-id", "request-id", "apim-request-id"];
/// A verbatim reply that is known to be no longer is read whole. Others, such as speech, are passed on as they come.
const MOST_HELD_BYTES: u64 = 16 << 20;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(3);

pub struct Attempt {
    pub client: Arc<Client>,
    pub provider: usize,
    pub request: Request,
    pub prepared: Prepared,
    pub options: Arc<CallOptions>,
    pub permit: Permit,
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
        let HttpReply { status, headers, mut body } = endpoint.send(&self.prepared, &self.options.headers).await?;
        let request_id = REQUEST_ID_HEADERS.iter().find_map(|name| Some(headers.get(*name)?.to_str().ok()?.to_owned()));
        let per_day = endpoint.dialect.profile.requests_per_day;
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
        } else if self.request.operation() == Operation::Verbatim {
            self.permit.accepted(Instant::now(), &signals(None));
            let mut stream = OpenStream::verbatim(body, Head::of(status, &headers), self.permit);
            // The usage in a record that is only looked up was paid for before.
            if is_short(&headers) {
                stream.read_whole(self.prepared.method == Method::POST).await?
            } else {
                stream.first_content().await?
            }
            return Ok(Reply { content: Content::Stream(stream), request_id });
        } else if self.request.is_stream() && !is_document(&headers) {
            self.permit.accepted(Instant::now(), &signals(None));
            let mut stream = OpenStream::of_events(body, self.prepared.reader.stream(), self.permit);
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
            match self.prepared.reader.answer(text) {
                Ok(Answer { json, usage }) => {
                    self.permit.succeeded(usage.as_ref());
                    return Ok(Reply { content: Content::Whole { json, usage }, request_id });
                }
                Err(refusal) => {
                    let error = serde_json::json!({ "error": refusal.error }).to_string();
                    (refusal, error)
                }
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
