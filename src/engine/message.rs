//! What the engine tells JavaScript. Each message is a JSON array `[kind, call id, ...]`; `js/port.js` reads them.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::attempt_record::{AttemptEnd, AttemptStart};
use super::failure::Failure;
use crate::policy::health::HealthState;
use crate::wire::sdk::Head;

#[derive(Clone, Copy, Default)]
pub enum Source {
    #[default]
    Provider,
    Cache,
    Fallback,
}

#[derive(Default)]
pub struct Meta<'a> {
    pub source: Source,
    pub provider: Option<&'a str>,
    pub model: Option<&'a str>,
    pub attempts: u32,
    pub latency: Duration,
    pub queued: Duration,
    pub request_id: Option<&'a str>,
    pub cost: Option<f64>,
    pub quality: Option<f64>,
    pub truncated: Option<u32>,
}

/// As an array with whole microseconds: names and fractions would make it half as costly to parse as an answer.
impl Serialize for Meta<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { source, provider, model, attempts, latency, queued, request_id, cost, quality, truncated } = *self;
        let (latency, queued) = (latency.as_micros() as u64, queued.as_micros() as u64);
        (source as u8, provider, model, attempts, latency, queued, request_id, cost, quality, truncated)
            .serialize(serializer)
    }
}

#[derive(Serialize)]
#[serde(tag = "name", content = "detail", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event<'a> {
    Open {
        provider: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a Failure>,
    },
    HalfOpen {
        provider: &'a str,
    },
    Close {
        provider: &'a str,
    },
    Retry {
        provider: &'a str,
        attempt: u32,
        delay: f64,
        error: &'a Failure,
    },
    RateLimit {
        provider: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        retry_after: Option<f64>,
    },
    Failover {
        from: &'a str,
        to: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a Failure>,
    },
    Health {
        provider: &'a str,
        health: HealthState,
    },
    Redis {
        connected: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'a str>,
    },
    Alert {},
    /// These two are for `js/trace.js`, not for the client's listeners.
    AttemptStart(AttemptStart<'a>),
    AttemptEnd(AttemptEnd<'a>),
}

/// Travels beside the text, for what JavaScript should not have to parse.
pub enum Attachment {
    Text(String),
    Numbers(Vec<f64>),
    Bytes(Vec<u8>),
}

impl Attachment {
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Numbers(numbers) => size_of_val(&numbers[..]),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

/// `json` fields are spliced in as they are: each must be one valid JSON value.
pub enum Message<'a> {
    Answer {
        meta: Meta<'a>,
        json: &'a str,
        attachment: Option<Attachment>,
    },
    /// `meta.source` says what stands in for the answer: `cache`, `fallback`, or `provider` for nothing.
    Failed {
        failure: &'a Failure,
        meta: Meta<'a>,
        cached: Option<&'a str>,
    },
    Event {
        client: u32,
        event: Event<'a>,
    },
    /// Asks for the user's quality score.
    Score {
        json: &'a str,
    },
    StreamOpened {
        meta: Meta<'a>,
        head: Option<&'a Head>,
    },
    /// JSON objects, joined by a comma and a line feed; or the bytes of a verbatim reply.
    Chunks(Attachment),
    StreamEnded {
        meta: Meta<'a>,
        completion: Option<String>,
    },
    /// A queued function may start, or the probes are done.
    Go,
}

impl Message<'_> {
    pub fn write(self, id: u32, out: &mut Vec<u8>) -> Option<Attachment> {
        let (json, attachment) = match self {
            Self::Answer { meta, json, attachment } => {
                write_open(out, (0, id, meta, attachment.is_some()));
                (Some(json), attachment)
            }
            Self::Failed { failure, meta, cached } => {
                write_open(out, (1, id, meta, failure));
                (cached, None)
            }
            Self::Event { client, event } => {
                write_open(out, (2, id, client, event));
                (None, None)
            }
            Self::Score { json } => {
                write_open(out, (3, id));
                (Some(json), None)
            }
            Self::StreamOpened { meta, head } => {
                write_open(out, (4, id, meta, head));
                (None, None)
            }
            Self::Chunks(chunks) => {
                write_open(out, (5, id, chunks.size()));
                (None, Some(chunks))
            }
            Self::StreamEnded { meta, completion } => {
                write_open(out, (6, id, meta, completion.is_some()));
                (None, completion.map(Attachment::Text))
            }
            Self::Go => {
                write_open(out, (7, id));
                (None, None)
            }
        };
        if let Some(json) = json {
            out.push(b',');
            out.extend_from_slice(json.as_bytes());
        }
        out.push(b']');
        attachment
    }
}

/// Writes a tuple as an array without its closing bracket.
fn write_open(out: &mut Vec<u8>, tuple: impl Serialize) {
    serde_json::to_writer(&mut *out, &tuple).expect("messages have only string keys");
    out.pop();
}
