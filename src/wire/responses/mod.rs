//! OpenAI's Responses API.

mod events;
pub mod state;

use bytes::Bytes;

use super::body::Body;
use super::classify::Refusal;
use super::edits::Edits;
use super::format::{EventReader, Format, Target, Untranslatable};
use super::reply::{self, Answer};
use super::usage::TokenUsage;

pub struct Responses;

impl Format for Responses {
    fn path(&self) -> &'static str {
        "/responses"
    }

    fn write_request(&self, edits: Edits, _: &Target) -> Result<Bytes, Untranslatable> {
        Ok(edits.into_bytes())
    }

    fn read_reply(&self, text: String, request: &Body) -> Result<Answer, Box<Refusal>> {
        let usage = TokenUsage::read(reply::open(&text)?.at("usage"));
        if request.field("stream") == Some("true") {
            return Err(reply::broken("the reply was not the stream that was asked for"));
        }
        Ok(Answer { json: text, usage })
    }

    fn event_reader(&self) -> Option<Box<dyn EventReader>> {
        Some(Box::<events::Events>::default())
    }
}
