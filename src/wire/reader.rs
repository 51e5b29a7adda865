//! Reads a provider's reply to one prepared request.

use super::chat::Assembler;
use super::classify::Refusal;
use super::format::Format;
use super::reply::{self, Answer};
use super::request::{Operation, Request};
use super::stream::StreamReader;

#[derive(Clone)]
pub struct Reader {
    pub(super) request: Request,
    /// The provider's.
    pub(super) format: &'static dyn Format,
    pub(super) hides_usage: bool,
}

impl Reader {
    /// Reads a whole 2xx body. Some providers send one where a stream was asked for.
    pub fn answer(&self, text: String) -> Result<Answer, Box<Refusal>> {
        if self.request.operation() == Operation::Verbatim {
            reply::open(&text)?;
            return Ok(Answer { json: text, usage: None });
        }
        self.format.read_reply(text, self.request.body())
    }

    pub fn stream(&self) -> StreamReader {
        let assembler = self.request.is_chat_completion().then(Assembler::default);
        StreamReader::new(self.format.event_reader(), assembler, self.hides_usage)
    }
}
