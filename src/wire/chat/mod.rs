//! OpenAI's Chat Completions, which most providers speak, each in its own way.

mod assemble;
mod calls;
mod decode;
mod encode;
mod events;
pub mod fit;
mod history;
mod pieces;
mod read;
mod reply;
mod write;

pub use assemble::chunks_from_completion;
pub use reply::{NoText, answer_text};

use std::borrow::Cow;

use serde_json::Value;

use super::body::Body;
use super::classify::Refusal;
use super::edits::Edits;
use super::format::{Answers, Assembler, Demand, EventReader, Format, Outline, Target, Translator, Written};
use super::neutral::{Conversation, Decoder, Encoder, Untranslatable};
use super::usage::TokenUsage;

pub struct Chat;

impl Format for Chat {
    fn name(&self) -> &'static str {
        "Chat Completions"
    }

    fn path(&self, _: &str, _: bool) -> Cow<'static, str> {
        "/chat/completions".into()
    }

    fn probe(&self) -> &'static str {
        r#"{"messages":[{"role":"user","content":"hi"}],"max_tokens":1}"#
    }

    fn check(&self, request: &Body) -> Result<(), String> {
        match request.at("messages").listed() {
            None => Err("messages must be an array, such as [{ role: 'user', content: 'Hello' }]".into()),
            Some("") => Err("messages must hold at least one message".into()),
            Some(_) => Ok(()),
        }
    }

    fn demand(&self, request: &Body) -> Demand {
        let choice = request.at(if request.at("tool_choice").is_blank() { "function_call" } else { "tool_choice" });
        let choice = choice.at("allowed_tools").get("mode").unwrap_or(choice);
        Demand::of(request.at("response_format").at("type").word(), choice)
    }

    fn fit(&self, request: &mut Edits, target: &Target) -> Result<(), Untranslatable> {
        fit::fit(request, target)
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

impl Answers for Chat {
    fn outline<'a>(&self, answer: &'a str) -> Outline<'a> {
        reply::outline(answer)
    }

    fn event_reader(&self) -> Box<dyn EventReader> {
        Box::<events::Events>::default()
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<assemble::ChunkAssembler>::default()
    }

    fn events_of(&self, answer: &str) -> Vec<String> {
        chunks_from_completion(answer)
    }

    fn encoder(&self, _: &Body) -> Box<dyn Encoder> {
        Box::<encode::ChunkEncoder>::default()
    }

    fn stream_ending(&self) -> &'static str {
        "data: [DONE]\n\n"
    }
}

impl Translator for Chat {
    fn read_request(&self, request: Value) -> Result<Conversation, Untranslatable> {
        read::request(request)
    }

    fn write_request(&self, conversation: &mut Conversation, target: &Target) -> Result<Written, Untranslatable> {
        write::request(conversation, target)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::ChunkDecoder>::default()
    }
}
