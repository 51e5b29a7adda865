//! OpenAI's Chat Completions, which most providers speak, each in its own way.

mod assemble;
mod events;
pub mod fit;
mod history;
mod reply;

pub use assemble::{Assembler, chunks_from_completion};
pub use events::Events;
pub use reply::{NoText, answer_text, is_usable};

use bytes::Bytes;

use super::body::Body;
use super::classify::Refusal;
use super::edits::Edits;
use super::format::{EventReader, Format, Target, Untranslatable};
use super::reply::Answer;

pub struct Chat;

impl Format for Chat {
    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn write_request(&self, mut edits: Edits, target: &Target) -> Result<Bytes, Untranslatable> {
        fit::fit(&mut edits, target)?;
        Ok(edits.into_bytes())
    }

    fn read_reply(&self, text: String, _: &Body) -> Result<Answer, Box<Refusal>> {
        let usage = reply::check(&text)?;
        Ok(Answer { json: text, usage })
    }

    fn event_reader(&self) -> Option<Box<dyn EventReader>> {
        Some(Box::<Events>::default())
    }
}
