//! A Messages stream is whole only at `message_stop`.

use super::reply::read_usage;
use crate::wire::classify::Refusal;
use crate::wire::format::{EventKind, EventReader, is_keep_alive};
use crate::wire::reply;
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

#[derive(Default)]
pub struct Events {
    is_complete: bool,
    usage: Option<TokenUsage>,
}

impl Events {
    fn judge(&mut self, data: &str) -> Result<EventKind, Box<Refusal>> {
        // Some gateways add OpenAI's end marker, even to a stream that was cut.
        if data == "[DONE]" {
            return Ok(EventKind::KeepAlive);
        }
        let event = reply::open(data)?;
        Ok(match event.at("type").word() {
            "" => return reply::complaint(&event, data).map_or(Ok(EventKind::KeepAlive), Err),
            kind if is_keep_alive(kind) => EventKind::KeepAlive,
            "message_start" => {
                self.usage = read_usage(event.at("message").at("usage"), self.usage);
                EventKind::Preamble
            }
            "content_block_start" => {
                let block = event.at("content_block").object();
                let is_empty = matches!(block.at("type").word(), "text" | "thinking") && !block.has("text");
                if is_empty { EventKind::Preamble } else { EventKind::Content }
            }
            "content_block_delta" => {
                let has_words = event.at("delta").fields().iter().any(|(name, it)| *name != "type" && !it.is_blank());
                if has_words { EventKind::Content } else { EventKind::Preamble }
            }
            "message_delta" => {
                self.usage = read_usage(event.at("usage"), self.usage);
                Stop::check("stop_reason", event.at("delta").at("stop_reason").word())?;
                EventKind::Preamble
            }
            "message_stop" => {
                self.is_complete = true;
                EventKind::Last
            }
            _ => EventKind::Preamble,
        })
    }
}

impl EventReader for Events {
    fn read(&mut self, data: &str, emit: &mut dyn FnMut(&str, EventKind)) {
        emit(data, self.judge(data).unwrap_or_else(EventKind::Failed));
    }

    fn is_complete(&self) -> bool {
        self.is_complete
    }

    fn usage(&self) -> Option<TokenUsage> {
        self.usage
    }
}
