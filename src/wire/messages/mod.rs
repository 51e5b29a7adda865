//! Anthropic's Messages API.

mod assemble;
mod decode;
mod encode;
mod events;
mod read;
mod reply;
mod schema;
#[cfg(test)]
mod tests;
mod turns;
mod write;

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::body::Body;
use super::classify::Refusal;
use super::format::*;
use super::neutral::{Conversation, Decoder, Encoder, Untranslatable};
use super::usage::TokenUsage;

/// The later version, 2026-10-21, refuses `temperature` on every model.
const VERSION: &str = "2023-06-01";

pub struct Messages;

pub fn is_messages(format: &dyn Format) -> bool {
    format.name() == Messages.name()
}

impl Format for Messages {
    fn name(&self) -> &'static str {
        "Messages"
    }

    fn path(&self, _: &str, _: bool) -> Cow<'static, str> {
        "/messages".into()
    }

    fn probe(&self) -> &'static str {
        r#"{"messages":[{"role":"user","content":"hi"}],"max_tokens":1}"#
    }

    fn key_header(&self) -> KeyHeader {
        KeyHeader { name: HeaderName::from_static("x-api-key"), scheme: "" }
    }

    fn headers(&self) -> HeaderMap {
        HeaderMap::from_iter([(HeaderName::from_static("anthropic-version"), HeaderValue::from_static(VERSION))])
    }

    fn own_headers(&self) -> &'static [&'static str] {
        &["anthropic-version", "anthropic-beta"]
    }

    fn prompt_fields(&self) -> Option<[&'static str; 2]> {
        Some(["system", "messages"])
    }

    fn demand(&self, request: &Body) -> Demand {
        let format = request.at("output_config").get("format").unwrap_or(request.at("output_format"));
        Demand::of(format.at("type").word(), request.at("tool_choice").at("type"))
    }

    fn read_reply(&self, text: &str, _: &Body) -> Result<Option<TokenUsage>, Box<Refusal>> {
        reply::check(text)
    }

    fn write_error(&self, error: &ErrorReport) -> Value {
        let kind = match error.status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            400..500 => "invalid_request_error",
            503 | 529 => "overloaded_error",
            504 => "timeout_error",
            _ => "api_error",
        };
        let mut fields = error.fields();
        // Only another format's error has a code, and its type is not one that Anthropic's SDK knows.
        if error.own.contains_key("code") || !fields["type"].as_str().is_some_and(|own| own.ends_with("_error")) {
            fields["type"] = kind.into();
        }
        json!({ "type": "error", "error": fields })
    }

    fn answers(&self) -> Option<&dyn Answers> {
        Some(self)
    }

    fn translator(&self) -> Option<&dyn Translator> {
        Some(self)
    }
}

impl Answers for Messages {
    fn outline<'a>(&self, answer: &'a str) -> Outline<'a> {
        reply::outline(answer)
    }

    fn event_reader(&self) -> Box<dyn EventReader> {
        Box::<events::Events>::default()
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<assemble::MessageAssembler>::default()
    }

    fn events_of(&self, answer: &str) -> Vec<String> {
        assemble::events_of(answer)
    }

    fn encoder(&self, _: &Body) -> Box<dyn Encoder> {
        Box::<encode::EventEncoder>::default()
    }

    fn names_events(&self) -> bool {
        true
    }
}

impl Translator for Messages {
    fn read_request(&self, request: Value) -> Result<Conversation, Untranslatable> {
        read::request(request)
    }

    fn write_request(&self, conversation: &mut Conversation, target: &Target) -> Result<Written, Untranslatable> {
        write::request(conversation, target)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::EventDecoder>::default()
    }
}
