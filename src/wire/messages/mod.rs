//! Anthropic's Messages API, translated to and from Chat Completions.
//!
//! Without it, Claude could not stand in for another provider unless the caller wrote every request twice.

mod conversation;
mod reply;
mod request;
mod schema;
mod stream;
#[cfg(test)]
mod tests;
mod values;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::body::Body;
use super::chat::{self, Chat};
use super::classify::Refusal;
use super::edits::Edits;
use super::format::{EventKind, EventReader, Format, KeyHeader, Target, Untranslatable};
use super::reply::Answer;
use super::usage::TokenUsage;

/// The later version, 2026-10-21, refuses `temperature` on every model.
const VERSION: &str = "2023-06-01";

pub struct Messages;

impl Format for Messages {
    fn path(&self) -> &'static str {
        "/messages"
    }

    fn key_header(&self) -> KeyHeader {
        KeyHeader { name: HeaderName::from_static("x-api-key"), scheme: "" }
    }

    fn headers(&self) -> HeaderMap {
        HeaderMap::from_iter([(HeaderName::from_static("anthropic-version"), HeaderValue::from_static(VERSION))])
    }

    fn write_request(&self, edits: Edits, _: &Target) -> Result<Bytes, Untranslatable> {
        request::request(&edits.to_json()).map(Bytes::from)
    }

    fn read_reply(&self, text: String, request: &Body) -> Result<Answer, Box<Refusal>> {
        Chat.read_reply(reply::completion(&text).unwrap_or(text), request)
    }

    fn event_reader(&self) -> Option<Box<dyn EventReader>> {
        Some(Box::<Events>::default())
    }
}

#[derive(Default)]
struct Events {
    translator: stream::StreamTranslator,
    chunks: chat::Events,
}

impl EventReader for Events {
    fn read(&mut self, data: &str, emit: &mut dyn FnMut(&str, EventKind)) {
        self.translator.translate(data, &mut |chunk| self.chunks.read(chunk, emit));
    }

    fn is_complete(&self) -> bool {
        self.chunks.is_complete()
    }

    fn usage(&self) -> Option<TokenUsage> {
        self.chunks.usage()
    }
}
