//! What a wire format must say of itself. Each has a folder, and is listed in `apis.rs`.

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use serde_json::{Map, Value};

use super::body::Body;
use super::catalog::Profile;
use super::classify::Refusal;
use super::edits::Edits;
use super::reply::Answer;
use super::usage::TokenUsage;

pub trait Format: Sync {
    /// Where requests go, under the base URL. No two formats share one.
    fn path(&self) -> &'static str;

    fn key_header(&self) -> KeyHeader {
        KeyHeader { name: AUTHORIZATION, scheme: "Bearer " }
    }

    /// Headers that every request needs.
    fn headers(&self) -> HeaderMap {
        HeaderMap::new()
    }

    /// The body to send. `edits` holds the caller's request, with the target's model and defaults.
    fn write_request(&self, edits: Edits, target: &Target) -> Result<Bytes, Untranslatable>;

    fn read_reply(&self, text: String, request: &Body) -> Result<Answer, Box<Refusal>>;

    /// `None` for a format that has no streams.
    fn event_reader(&self) -> Option<Box<dyn EventReader>> {
        None
    }
}

#[derive(Clone, Debug)]
pub struct KeyHeader {
    pub name: HeaderName,
    /// What stands before the key.
    pub scheme: &'static str,
}

/// Why this provider cannot take the request. Quotes nothing of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untranslatable(pub String);

/// The provider that a request is written for.
pub struct Target<'a> {
    pub profile: &'static Profile,
    /// The endpoint's `body` option.
    pub defaults: &'a Map<String, Value>,
}

/// Keeps a stream that was cut, or that failed after its 200, from ending as if it were whole.
pub trait EventReader: Send {
    /// Takes one event's data, and gives the caller's events for it. Not called after `Done` or `Failed`.
    fn read(&mut self, data: &str, emit: &mut dyn FnMut(&str, EventKind));

    /// Whether the answer would be whole if the stream ended now.
    fn is_complete(&self) -> bool;

    fn usage(&self) -> Option<TokenUsage>;
}

/// `Content`, `Preamble` and `Usage` mean that the event is exactly one JSON object.
#[derive(Debug, PartialEq)]
pub enum EventKind {
    /// Text, reasoning, a refusal, a tool call, audio or a finish reason.
    Content,
    /// Valid, but nothing that would be lost by starting again, such as a role.
    Preamble,
    /// Nothing but the token counts.
    Usage,
    /// Neither progress nor an event to pass on.
    KeepAlive,
    Done,
    Failed(Box<Refusal>),
}

pub fn is_keep_alive(word: &str) -> bool {
    matches!(word, "ping" | "keepalive" | "keep-alive")
}
