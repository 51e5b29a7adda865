//! Sends the request, and reads the reply as far as needed to tell an answer from a fault.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, Method};

use super::error::{AttemptError, Refused};
use super::stream::OpenStream;
use crate::engine::config::CallOptions;
use crate::engine::credentials::KeyError;
use crate::engine::lane::Receipt;
use crate::engine::provider::Provider;
use crate::engine::runtime::{expiry, offload};
use crate::net::{Body, HttpReply};
use crate::policy::limiter::Signals;
use crate::policy::timeout::Timeouts;
use crate::wire::classify::{Class, Refusal, classify_reply};
use crate::wire::limit_signals::{allows_no_requests, read_signals};
use crate::wire::sdk::Head;
use crate::wire::{Answer, Operation, Prepared, Request, usage_in};

const REQUEST_ID_HEADERS: [&str; 4] = ["x-request-id", "request-id", "apim-request-id", "x-amzn-requestid"];
/// A verbatim reply that is known to be no longer is read whole. Others, such as speech, are passed on as they come.
const MOST_HELD_BYTES: u64 = 16 << 20;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(3);

pub struct Attempt {
    pub provider: Arc<Provider>,
    pub request: Request,
    pub prepared: Prepared,
    pub options: Arc<CallOptions>,
    pub receipt: Receipt,
    pub sent_at: Instant,
    pub timeouts: Timeouts,
    pub deadline: Instant,
}

pub struct Response {
    pub content: Content,
    pub request_id: Option<String>,
}

pub enum Content {
    Whole(Answer),
    Stream(Box<OpenStream>),
}

/// What has come within the plain timeout.
enum Arrival {
    Text(String),
    Stream(Box<OpenStream>),
    Whole(Box<OpenStream>),
}

impl Attempt {
    pub async fn run(self) -> Result<Response, AttemptError> {
        let secret = self.secret().await?;
        let mut response = self.send(secret.as_deref()).await.map_err(|error| error.sent_with(secret.clone()))?;
        if let Content::Stream(stream) = &mut response.content {
            stream.secret = secret;
        }
        Ok(response)
    }

    async fn secret(&self) -> Result<Option<Arc<str>>, AttemptError> {
        let provider = &self.provider;
        if provider.endpoint.is_key_replaced(&self.prepared, &self.options.headers) {
            return Ok(None);
        }
        let unavailable = |error: KeyError| AttemptError::Credentials(error.describe(provider.name()));
        let asked = async { provider.config().credentials.secret().await.map_err(unavailable) };
        self.within(self.timeouts.silent, asked).await.map_err(|error| match error {
            AttemptError::TimedOut { limit, was_frozen } => AttemptError::KeyTimedOut { limit, was_frozen },
            error => error,
        })
    }

    async fn send(&self, secret: Option<&str>) -> Result<Response, AttemptError> {
        let (headers, arrival) = self.within(self.timeouts.silent, self.exchange(secret)).await?;
        let content = match arrival {
            // It is paid for, so it is read however late it is.
            Arrival::Text(text) => {
                let reader = self.prepared.reader.clone();
                let answer = offload(text.len(), move || reader.answer(text)).await;
                Content::Whole(answer.map_err(|refusal| self.refused_in_body(refusal, &headers))?)
            }
            Arrival::Stream(mut stream) => {
                let first_content = stream.first_content(self.timeouts, self.sent_at);
                match Box::pin(self.within(self.deadline - self.sent_at, first_content)).await {
                    Ok(()) => Content::Stream(stream),
                    Err(AttemptError::Refused(refused)) => return Err(self.refused_in_body(refused.refusal, &headers)),
                    Err(error) => return Err(error),
                }
            }
            Arrival::Whole(stream) => Content::Stream(stream),
        };
        Ok(Response { content, request_id: request_id(&headers) })
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, AttemptError>>,
    ) -> Result<T, AttemptError> {
        let limit = limit.min(self.deadline - self.sent_at);
        tokio::select! {
            biased;
            result = work => result,
            was_frozen = expiry(self.sent_at + limit) => Err(AttemptError::TimedOut { limit, was_frozen }),
        }
    }

    async fn exchange(&self, secret: Option<&str>) -> Result<(HeaderMap, Arrival), AttemptError> {
        let endpoint = &self.provider.endpoint;
        let request = endpoint.http_request(secret, &self.request, &self.prepared, &self.options.headers);
        let sent = endpoint.transport.send(request.map_err(AttemptError::Credentials)?);
        let HttpReply { status, headers, mut body } = sent.await?;
        if !(200..300).contains(&status) {
            return Err(Box::pin(self.refused(status, &headers, body)).await);
        }
        self.receipt.accepted(&self.signals(&headers, None));
        let arrival = if self.request.operation() == Operation::Verbatim {
            Box::pin(self.verbatim(Head::of(status, &headers), is_short(&headers), body)).await?
        } else if self.request.is_stream() && !is_document(&headers) {
            Arrival::Stream(OpenStream::of_events(body, self.prepared.reader.stream()))
        } else {
            Arrival::Text(body.text().await?)
        };
        Ok((headers, arrival))
    }

    /// A short one is read whole, so that it can be retried if it is cut.
    async fn verbatim(&self, head: Head, is_short: bool, mut body: Body) -> Result<Arrival, AttemptError> {
        if !is_short {
            return Ok(Arrival::Stream(OpenStream::verbatim(body, head)));
        }
        let bytes = body.bytes().await?;
        // The usage in a record that is only looked up was paid for before.
        let billed = str::from_utf8(&bytes).ok().filter(|_| self.prepared.method == Method::POST);
        let usage = billed.and_then(usage_in);
        Ok(Arrival::Whole(OpenStream::whole(head, bytes.into(), usage)))
    }

    async fn refused(&self, status: u16, headers: &HeaderMap, mut body: Body) -> AttemptError {
        // The status is the news, even if its body is lost or stalls.
        let text = tokio::time::timeout(ERROR_BODY_WAIT, body.text()).await;
        let text = text.ok().and_then(Result::ok).unwrap_or_default();
        let signals = self.signals(headers, Some(&text));
        let its_headers = headers.clone();
        let mut refusal = offload(text.len(), move || Box::new(classify_reply(status, &its_headers, &text))).await;
        if status == 429 && allows_no_requests(headers) {
            refusal.class = Class::Quota;
        }
        AttemptError::Refused(Box::new(Refused { refusal, signals, request_id: request_id(headers), secret: None }))
    }

    fn refused_in_body(&self, refusal: Box<Refusal>, headers: &HeaderMap) -> AttemptError {
        let words = refusal.error.as_ref().map_or_else(|| refusal.message.clone(), ToString::to_string);
        let signals = self.signals(headers, Some(&words));
        AttemptError::Refused(Box::new(Refused { refusal, signals, request_id: request_id(headers), secret: None }))
    }

    fn signals(&self, headers: &HeaderMap, error_body: Option<&str>) -> Signals {
        read_signals(headers, error_body, self.provider.config().dialect.profile.requests_per_day, SystemTime::now())
    }
}

fn request_id(headers: &HeaderMap) -> Option<String> {
    REQUEST_ID_HEADERS.iter().find_map(|name| Some(headers.get(*name)?.to_str().ok()?.to_owned()))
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
