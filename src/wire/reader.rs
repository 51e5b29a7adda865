//! Reads a provider's reply to one prepared request, and gives it in the caller's format.

use super::chat::Chat;
use super::classify::Refusal;
use super::format::Format;
use super::reply::{self, Answer};
use super::request::{Operation, Request};
use super::stream::StreamReader;
use super::translation::{Translation, translate_whole};

#[derive(Clone)]
pub struct Reader {
    pub(super) request: Request,
    /// The provider's.
    pub(super) format: &'static dyn Format,
    pub(super) hides_usage: bool,
    pub(super) is_metered: bool,
}

impl Reader {
    /// Reads a whole 2xx body. Some providers send one where a stream was asked for.
    pub fn answer(&self, text: String) -> Result<Answer, Box<Refusal>> {
        if self.request.operation() == Operation::Verbatim {
            reply::open(&text)?;
            return Ok(Answer { json: text, usage: None });
        }
        let usage = self.format.read_reply(&text, self.request.body())?;
        if self.is_native() {
            return Ok(Answer { json: text, usage });
        }
        Ok(Answer { json: translate_whole(&text, self.format, self.request.format(), self.request.body())?, usage })
    }

    pub fn stream(&self) -> StreamReader {
        // Nothing else streams, so the default is never used.
        let (format, request) = (self.request.format(), self.request.body());
        let answers = format.answers().unwrap_or(&Chat);
        let events = match (!self.is_native()).then(|| Translation::between(self.format, format, request)).flatten() {
            Some(translation) => Box::new(translation),
            None => answers.event_reader(),
        };
        StreamReader::new(events, answers.assembler(), self.request.framing(), self.hides_usage)
            .weighing_events(self.is_metered)
    }

    /// Whether the provider speaks the caller's format.
    pub fn is_native(&self) -> bool {
        self.request.is_in(self.format)
    }
}
