//! Messages events as deltas.

use super::assemble::Block;
use crate::wire::json::{Raw, escape};
use crate::wire::neutral::{Decoder, Delta};
use crate::wire::stop::Stop;

/// Blocks come one after another, so only one is ever open.
#[derive(Default)]
pub struct EventDecoder {
    index: u64,
    thinking: Option<Block>,
    /// The input given at a call's start, which stands if no delta follows.
    unsent_input: String,
}

impl Decoder for EventDecoder {
    fn read(&mut self, event: &str, on_delta: &mut dyn FnMut(Delta)) {
        let event = Raw(event).object();
        match event.at("type").word() {
            "message_start" => {
                let message = event.at("message").object();
                on_delta(Delta::Start { id: message.at("id").word(), model: message.at("model").word() });
            }
            "content_block_start" => self.start_block(event.at("content_block"), on_delta),
            "content_block_delta" => {
                let delta = event.at("delta").object();
                on_delta(Delta::Text(delta.at("text").word()));
                on_delta(Delta::Reasoning(delta.at("thinking").word()));
                if delta.has("partial_json") {
                    self.unsent_input.clear();
                    on_delta(Delta::Arguments { index: self.index, piece: delta.at("partial_json").word() });
                }
                if let Some(thinking) = &mut self.thinking {
                    thinking.push(event.at("delta"));
                }
            }
            "content_block_stop" | "message_stop" => self.end_block(on_delta),
            "message_delta" if !event.at("delta").at("stop_reason").is_blank() => {
                on_delta(Delta::Stop(Stop::of(event.at("delta").at("stop_reason").word())))
            }
            _ => {}
        }
    }
}

impl EventDecoder {
    fn start_block(&mut self, start: Raw, on_delta: &mut dyn FnMut(Delta)) {
        self.end_block(on_delta);
        let block = start.object();
        match block.at("type").word() {
            "text" => on_delta(Delta::Text(block.at("text").word())),
            "thinking" | "redacted_thinking" => {
                self.thinking = Some(Block::new(start));
                on_delta(Delta::Reasoning(block.at("thinking").word()));
            }
            "tool_use" => {
                self.unsent_input = escape(block.get("input").map_or("", |input| input.0));
                on_delta(Delta::Call { index: self.index, id: block.at("id").word(), name: block.at("name").word() });
            }
            _ => {}
        }
    }

    fn end_block(&mut self, on_delta: &mut dyn FnMut(Delta)) {
        if let Some(thinking) = self.thinking.take() {
            on_delta(Delta::Thinking(&thinking.finish()));
        }
        on_delta(Delta::Arguments { index: self.index, piece: &std::mem::take(&mut self.unsent_input) });
        on_delta(Delta::CallEnd { index: self.index });
        self.index += 1;
    }
}
