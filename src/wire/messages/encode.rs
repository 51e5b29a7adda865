//! Deltas as Messages events. Another provider's reasoning is left out: unsigned, it would be a 400 in the next turn.

use super::assemble::{block_delta, block_start, block_stop, ending};
use super::reply::write_usage;
use crate::wire::classify::{Class, Refusal};
use crate::wire::ids::random_id;
use crate::wire::json::{Object, unescape};
use crate::wire::neutral::{Delta, Encoder};
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

#[derive(Default)]
pub struct EventEncoder {
    /// Of the block that is open, or the next.
    index: usize,
    open: Option<Open>,
    has_refused: bool,
    has_broken_call: bool,
}

enum Open {
    Text,
    /// Its arguments so far.
    Call(String),
}

impl Encoder for EventEncoder {
    fn write(&mut self, delta: Delta, emit: &mut dyn FnMut(&str)) {
        match delta {
            Delta::Start { model, .. } => {
                let (id, usage) = (random_id("msg_"), write_usage(TokenUsage::default()));
                let head = format!(r#""id":"{id}","type":"message","role":"assistant","model":"{model}""#);
                let rest = format!(r#""content":[],"stop_reason":null,"stop_sequence":null,"usage":{usage}"#);
                emit(&format!(r#"{{"type":"message_start","message":{{{head},{rest}}}}}"#));
            }
            Delta::Text(text) | Delta::Refusal(text) => {
                self.has_refused |= matches!(delta, Delta::Refusal(_));
                if self.open.is_none() {
                    self.open = Some(Open::Text);
                    emit(&block_start(self.index, r#"{"type":"text","text":""}"#));
                }
                emit(&block_delta(self.index, "text", "text", &format!("\"{text}\"")));
            }
            Delta::Call { id, name, .. } => {
                self.close(emit);
                self.open = Some(Open::Call(String::new()));
                emit(&block_start(
                    self.index,
                    &format!(r#"{{"type":"tool_use","id":"{id}","name":"{name}","input":{{}}}}"#),
                ));
            }
            Delta::Arguments { piece, .. } => {
                if let Some(Open::Call(arguments)) = &mut self.open {
                    arguments.push_str(piece);
                }
                emit(&block_delta(self.index, "input_json", "partial_json", &format!("\"{piece}\"")));
            }
            Delta::CallEnd { .. } => self.close(emit),
            _ => {}
        }
    }

    fn finish(
        &mut self,
        stop: Stop,
        usage: Option<TokenUsage>,
        emit: &mut dyn FnMut(&str),
    ) -> Result<(), Box<Refusal>> {
        self.close(emit);
        let reason = match stop {
            Stop::Length => "max_tokens",
            // This format has no way to hand the caller such arguments, and `{}` would be another call.
            _ if self.has_broken_call => {
                let message = "a tool call's arguments were not a JSON object";
                return Err(Box::new(Refusal::new(Class::FailedGeneration, 200, message)));
            }
            Stop::ToolCalls => "tool_use",
            Stop::End if !self.has_refused => "end_turn",
            _ => "refusal",
        };
        let stop = format!(r#"{{"stop_reason":"{reason}","stop_sequence":null}}"#);
        ending(&stop, &write_usage(usage.unwrap_or_default()).to_string()).iter().for_each(|event| emit(event));
        Ok(())
    }
}

impl EventEncoder {
    fn close(&mut self, emit: &mut dyn FnMut(&str)) {
        let Some(open) = self.open.take() else { return };
        self.has_broken_call |= matches!(open, Open::Call(arguments) if Object::parse(&unescape(&arguments)).is_none());
        emit(&block_stop(self.index));
        self.index += 1;
    }
}
