//! OpenAI's Responses API.

mod assemble;
mod decode;
mod encode;
mod events;
mod read;
mod reply;
pub mod state;
mod write;

use std::borrow::Cow;

use serde_json::Value;

use super::body::Body;
use super::classify::Refusal;
use super::format::{Answers, Assembler, Demand, EventReader, Format, Outline, Target, Translator, Written};
use super::neutral::{Conversation, Decoder, Encoder, Untranslatable};
use super::usage::TokenUsage;

pub struct Responses;

impl Format for Responses {
    fn name(&self) -> &'static str {
        "Responses"
    }

    fn path(&self, _: &str, _: bool) -> Cow<'static, str> {
        "/responses".into()
    }

    fn probe(&self) -> &'static str {
        r#"{"input":"hi","max_output_tokens":16,"store":false}"#
    }

    fn prompt_fields(&self) -> Option<[&'static str; 2]> {
        Some(["instructions", "input"])
    }

    fn demand(&self, request: &Body) -> Demand {
        let choice = request.at("tool_choice");
        Demand::of(request.at("text").at("format").at("type").word(), choice.get("mode").unwrap_or(choice))
    }

    fn is_pinned(&self, request: &Body) -> bool {
        state::is_pinned(request)
    }

    fn read_reply(&self, text: &str, _: &Body) -> Result<Option<TokenUsage>, Box<Refusal>> {
        reply::check(text)
    }

    fn answers(&self) -> Option<&dyn Answers> {
        Some(self)
    }

    fn translator(&self) -> Option<&dyn Translator> {
        Some(self)
    }
}

impl Answers for Responses {
    fn outline<'a>(&self, answer: &'a str) -> Outline<'a> {
        reply::outline(answer)
    }

    fn event_reader(&self) -> Box<dyn EventReader> {
        Box::<events::Events>::default()
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<assemble::ResponseAssembler>::default()
    }

    fn events_of(&self, answer: &str) -> Vec<String> {
        assemble::events_of(answer)
    }

    fn encoder(&self, request: &Body) -> Box<dyn Encoder> {
        Box::new(encode::EventEncoder::new(request.clone()))
    }

    fn names_events(&self) -> bool {
        true
    }
}

impl Translator for Responses {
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
