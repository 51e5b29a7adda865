//! Anthropic's stream events as OpenAI chunks.
//!
//! Anthropic gives the stop reason one event before the end. Passing it on at once would make a stream that is cut
//! between the two look complete, so it is held until `message_stop`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::reply::{Block, Message, Usage, finish_reason, unix_seconds, written_text};
use crate::wire::json::parse;

/// Thinking is kept until the end, to go with the tool calls. This is far more than any token cap lets a model write.
const MAX_THINKING_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct StreamTranslator {
    /// What every chunk starts with, up to its delta. Empty until `message_start`.
    head: String,
    /// Reused from chunk to chunk.
    chunk: String,
    tool_calls: usize,
    /// Blocks come one after another, so only one call is ever open.
    open_call: Option<OpenCall>,
    thinking: Vec<Value>,
    thinking_bytes: usize,
    stop_reason: Option<String>,
    usage: Option<Usage>,
}

struct OpenCall {
    /// The input given at the block's start, which stands if no delta follows.
    unsent_arguments: Option<String>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    message: Option<Message<'a>>,
    #[serde(borrow)]
    content_block: Option<Block<'a>>,
    #[serde(borrow, default)]
    delta: Delta<'a>,
    usage: Option<Usage>,
}

/// Pieces of text stay as the JSON strings that they arrive in.
#[derive(Default, Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    #[serde(borrow)]
    partial_json: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "written_text")]
    thinking: Option<String>,
    signature: Option<String>,
    stop_reason: Option<String>,
}

impl StreamTranslator {
    /// Takes one event's data and gives the data of any number of OpenAI events. Errors and garbage pass unchanged.
    pub fn translate(&mut self, data: &str, on_data: &mut impl FnMut(&str)) {
        let Ok(event) = serde_json::from_str::<Event>(data) else {
            // Some gateways add OpenAI's end marker, even to a stream that was cut.
            if data.trim() != "[DONE]" && !is_of_a_new_kind(data) {
                on_data(data);
            }
            return;
        };
        self.add_usage(event.usage);
        match (event.kind.as_ref(), event.message, event.content_block) {
            ("error", ..) => on_data(data),
            ("message_start", Some(message), _) => self.start(&message, on_data),
            ("content_block_start" | "content_block_delta" | "message_stop", ..) if self.head.is_empty() => {
                on_data(data)
            }
            ("content_block_start", _, Some(block)) => self.start_block(&block, on_data),
            ("content_block_delta", ..) => self.continue_block(event.delta, on_data),
            ("content_block_stop", ..) => self.end_block(on_data),
            ("message_delta", ..) => self.stop_reason = event.delta.stop_reason.or(self.stop_reason.take()),
            ("message_stop", ..) => self.stop(on_data),
            _ => {}
        }
    }

    fn add_usage(&mut self, usage: Option<Usage>) {
        self.usage = usage.map(|usage| usage.or(self.usage.unwrap_or_default())).or(self.usage);
    }

    fn start(&mut self, message: &Message, on_data: &mut impl FnMut(&str)) {
        self.add_usage(message.usage);
        let (id, model, created) = (json!(message.id), json!(message.model), unix_seconds());
        self.head = format!(r#"{{"id":{id},"object":"chat.completion.chunk","created":{created},"model":{model},"#);
        self.head.push_str(r#""choices":[{"index":0,"delta":"#);
        self.emit(&[r#"{"role":"assistant","content":""}"#], on_data);
    }

    fn start_block(&mut self, block: &Block, on_data: &mut impl FnMut(&str)) {
        self.end_block(on_data);
        if block.kind == "tool_use" {
            // Anthropic's index counts every block; OpenAI's counts tool calls.
            let mut call = block.tool_call("");
            call["index"] = self.tool_calls.into();
            self.tool_calls += 1;
            self.open_call = Some(OpenCall { unsent_arguments: Some(block.arguments().to_owned()) });
            self.emit(&[r#"{"tool_calls":["#, &call.to_string(), "]}"], on_data);
        }
        for (name, text) in [("content", &block.text), ("reasoning_content", &block.thinking)] {
            if let Some(text) = text.as_deref().filter(|text| !text.is_empty()) {
                self.emit(&[&json!({ name: text }).to_string()], on_data);
            }
        }
        if let Some(thinking) = block.thinking_block()
            && self.has_room_for(thinking.to_string().len())
        {
            self.thinking.push(thinking);
        }
    }

    fn continue_block(&mut self, delta: Delta, on_data: &mut impl FnMut(&str)) {
        if let Some(text) = delta.text {
            self.emit(&[r#"{"content":"#, text.get(), "}"], on_data);
        }
        // Without an open call this is the input of a tool that Anthropic runs itself.
        if let (Some(piece), Some(call)) =
            (delta.partial_json.filter(|piece| piece.get() != "\"\""), &mut self.open_call)
        {
            call.unsent_arguments = None;
            self.emit_arguments(piece.get(), on_data);
        }
        if let Some(thinking) = delta.thinking {
            self.keep_thinking("thinking", &thinking);
            self.emit(&[&json!({ "reasoning_content": thinking }).to_string()], on_data);
        }
        if let Some(signature) = delta.signature {
            self.keep_thinking("signature", &signature);
        }
    }

    fn end_block(&mut self, on_data: &mut impl FnMut(&str)) {
        if let Some(arguments) = self.open_call.take().and_then(|call| call.unsent_arguments) {
            self.emit_arguments(&Value::from(arguments).to_string(), on_data);
        }
    }

    /// Usage goes with the finish reason: a chunk without choices would break callers who did not ask for one.
    fn stop(&mut self, on_data: &mut impl FnMut(&str)) {
        self.end_block(on_data);
        let keeps_thinking = self.tool_calls > 0 && !self.thinking.is_empty();
        let delta = if keeps_thinking { json!({ "thinking_blocks": self.thinking }) } else { json!({}) };
        let (head, reason) = (&self.head, finish_reason(self.stop_reason.as_deref()));
        let usage = Value::from(self.usage.map(Usage::translate));
        on_data(&format!(r#"{head}{delta},"finish_reason":"{reason}"}}],"usage":{usage}}}"#));
        on_data("[DONE]");
    }

    fn keep_thinking(&mut self, name: &str, piece: &str) {
        if self.has_room_for(piece.len())
            && let Some(Value::String(kept)) = self.thinking.last_mut().and_then(|block| block.get_mut(name))
        {
            kept.push_str(piece);
        }
    }

    /// Past the limit all thinking is let go, as part of it would not match its signature.
    fn has_room_for(&mut self, bytes: usize) -> bool {
        self.thinking_bytes = self.thinking_bytes.saturating_add(bytes);
        if self.thinking_bytes > MAX_THINKING_BYTES {
            self.thinking.clear();
        }
        self.thinking_bytes <= MAX_THINKING_BYTES
    }

    fn emit_arguments(&mut self, quoted: &str, on_data: &mut impl FnMut(&str)) {
        let index = (self.tool_calls - 1).to_string();
        self.emit(&[r#"{"tool_calls":[{"index":"#, &index, r#","function":{"arguments":"#, quoted, "}}]}"], on_data);
    }

    fn emit(&mut self, delta: &[&str], on_data: &mut impl FnMut(&str)) {
        self.chunk.clone_from(&self.head);
        self.chunk.extend(delta.iter().copied());
        self.chunk.push_str(r#","finish_reason":null}]}"#);
        on_data(&self.chunk);
    }
}

/// Anthropic may add events at any time, and their fields may have any shape.
fn is_of_a_new_kind(data: &str) -> bool {
    const NEEDED: [&str; 3] = ["error", "message_", "content_block_"];
    let kind = parse(data).and_then(|event| event.get("type")?.escaped());
    kind.is_some_and(|kind| !NEEDED.iter().any(|needed| kind.starts_with(needed)))
}
