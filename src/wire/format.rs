//! What a wire format must say of itself. Each has a folder, and is listed in `apis.rs`.

use std::borrow::Cow;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use serde_json::{Map, Value, json};

use super::body::{Body, TOKEN_CAPS};
use super::catalog::Profile;
use super::classify::Refusal;
use super::edits::Edits;
use super::json::Raw;
use super::models::Model;
use super::neutral::{Conversation, Decoder, Encoder, Untranslatable};
use super::usage::TokenUsage;

/// The defaults are OpenAI's ways, which most have copied.
pub trait Format: Sync {
    /// No two formats share one.
    fn name(&self) -> &'static str;

    /// Where a request goes, under the base URL.
    fn path(&self, model: &str, is_stream: bool) -> Cow<'static, str>;

    /// Whether an SDK's request to this path is in this format.
    fn read_path(&self, path: &str, _query: &str) -> Option<InUrl> {
        (path == self.path("", false)).then(InUrl::default)
    }

    /// The smallest request that a model answers.
    fn probe(&self) -> &'static str;

    /// An ending of the base URL that belongs to another format of the same provider.
    fn foreign_base_ending(&self) -> &'static str {
        ""
    }

    fn key_header(&self) -> KeyHeader {
        KeyHeader { name: AUTHORIZATION, scheme: "Bearer " }
    }

    /// Headers that every request needs.
    fn headers(&self) -> HeaderMap {
        HeaderMap::new()
    }

    /// Headers that only its SDKs send, and only its providers may get.
    fn own_headers(&self) -> &'static [&'static str] {
        &[]
    }

    /// Refuses a request that no provider could answer.
    fn check(&self, _request: &Body) -> Result<(), String> {
        Ok(())
    }

    /// llama.cpp's -1 means that there is no cap.
    fn max_output(&self, request: &Body) -> Option<f64> {
        TOKEN_CAPS.iter().find_map(|name| request.field(name)?.parse().ok())
    }

    /// The fields that hold the instructions and the turns, unless the turns are chat messages already.
    fn prompt_fields(&self) -> Option<[&'static str; 2]> {
        None
    }

    fn demand(&self, _request: &Body) -> Demand {
        Demand::Prose
    }

    /// Whether the request names something that only one provider has, and that cannot be moved.
    fn is_pinned(&self, _request: &Body) -> bool {
        false
    }

    /// Fits a request in this format to a provider of this format.
    fn fit(&self, request: &mut Edits, target: &Target) -> Result<(), Untranslatable> {
        request.set_model(target.model_name);
        Ok(())
    }

    /// `Ok` means that `text` is exactly one JSON object, and a whole answer.
    fn read_reply(&self, text: &str, request: &Body) -> Result<Option<TokenUsage>, Box<Refusal>>;

    fn write_error(&self, error: &ErrorReport) -> Value {
        json!({ "error": error.fields() })
    }

    /// `None` for a format whose answers are not a model's words.
    fn answers(&self) -> Option<&dyn Answers> {
        None
    }

    /// `None` for a format that is only passed on.
    fn translator(&self) -> Option<&dyn Translator> {
        None
    }
}

/// A model's answers in one format, plain and streamed.
pub trait Answers: Sync {
    fn outline<'a>(&self, answer: &'a str) -> Outline<'a>;

    fn event_reader(&self) -> Box<dyn EventReader>;

    fn assembler(&self) -> Box<dyn Assembler>;

    /// A whole answer as the events of a stream.
    fn events_of(&self, answer: &str) -> Vec<String>;

    /// Writes what a fallback says, or any answer that no provider of this format gave.
    fn encoder(&self, request: &Body) -> Box<dyn Encoder>;

    /// Whether an event's `type` is also its name in the stream.
    fn names_events(&self) -> bool {
        false
    }

    /// What follows the last event.
    fn stream_ending(&self) -> &'static str {
        ""
    }
}

pub trait Translator: Sync {
    fn read_request(&self, request: Value) -> Result<Conversation, Untranslatable>;

    /// All but `model` and `stream`. Leaves in the conversation only what it omitted.
    fn write_request(&self, conversation: &mut Conversation, target: &Target) -> Result<Written, Untranslatable>;

    fn decoder(&self) -> Box<dyn Decoder>;
}

pub struct Written {
    pub body: Value,
    pub headers: HeaderMap,
}

/// What a format says in its URL and not in its body.
#[derive(Clone, Default)]
pub struct InUrl {
    pub model: Option<String>,
    pub is_stream: bool,
}

#[derive(Clone, Debug)]
pub struct KeyHeader {
    pub name: HeaderName,
    /// What stands before the key.
    pub scheme: &'static str,
}

/// The provider that a request is written for.
pub struct Target<'a> {
    pub profile: &'static Profile,
    /// The endpoint's `body` option.
    pub defaults: &'a Map<String, Value>,
    pub model_name: Option<&'a str>,
    pub model: &'static Model,
    pub is_stream: bool,
    /// Whether the request can go in another of the provider's formats instead.
    pub has_alternative: bool,
    pub asks_for_usage: bool,
}

/// What the caller will do with the answer. A fallback's prose cannot stand in for one that is parsed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    Prose,
    Json,
    Call,
}

impl Demand {
    /// From a format's `type`, and the word in which a `tool_choice` says whether it forces a call.
    pub fn of(format_type: &str, choice: Raw) -> Self {
        match choice.escaped().unwrap_or(choice.0) {
            _ if format_type.contains("json") => Self::Json,
            "null" | "auto" | "none" => Self::Prose,
            _ => Self::Call,
        }
    }
}

/// What decisions and traces need of an answer. Strings keep their escapes.
#[derive(Default)]
pub struct Outline<'a> {
    pub id: &'a str,
    pub model: &'a str,
    pub stop_reasons: Vec<&'a str>,
    pub text: String,
    /// Whether the arguments of each tool call are JSON.
    pub calls: Vec<bool>,
    pub has_media: bool,
}

/// A failed call, to be told to an SDK.
pub struct ErrorReport<'a> {
    pub status: u16,
    pub code: &'a str,
    pub message: &'a str,
    /// The provider's error object, which may be of another format.
    pub own: Map<String, Value>,
}

impl ErrorReport<'_> {
    /// The provider's own fields stay, as callers branch on them.
    pub fn fields(&self) -> Value {
        let mut fields = Value::from(self.own.clone());
        fields["message"] = self.message.into();
        if fields["code"].is_null() {
            fields["code"] = self.code.into();
        }
        fields
    }
}

/// Keeps a stream that was cut, or that failed after its 200, from ending as if it were whole.
pub trait EventReader: Send {
    /// Takes one event's data, and gives the events to pass on. Not called once the stream has ended.
    fn read(&mut self, data: &str, emit: &mut dyn FnMut(&str, EventKind));

    /// Nothing more will come, and the answer is whole.
    fn close(&mut self, _emit: &mut dyn FnMut(&str, EventKind)) {}

    /// Whether the answer would be whole if the stream ended now.
    fn is_complete(&self) -> bool;

    fn usage(&self) -> Option<TokenUsage>;
}

/// The first four mean that the event is exactly one JSON object, to be passed on.
#[derive(Clone, Debug, PartialEq)]
pub enum EventKind {
    /// Text, reasoning, a refusal, a tool call, audio or a finish reason.
    Content,
    /// Valid, but nothing that would be lost by starting again, such as a role.
    Preamble,
    /// Nothing but the token counts.
    Usage,
    /// Content that ends the stream.
    Last,
    /// The model is at work on something that the caller does not get.
    Working,
    KeepAlive,
    Done,
    Failed(Box<Refusal>),
}

/// Puts a stream's events together, holding only the answer so far.
pub trait Assembler: Send {
    fn push(&mut self, event: &str);

    /// What a plain call would have been answered.
    fn finish(&self) -> String;
}

pub fn is_keep_alive(word: &str) -> bool {
    matches!(word, "ping" | "keepalive" | "keep-alive")
}
