//! A Messages reply as an OpenAI chat completion, so that the caller cannot tell which provider answered.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json, value::RawValue};

use super::values::object;
use crate::wire::json::{Raw, unescape};

#[derive(Deserialize)]
pub(super) struct Message<'a> {
    #[serde(default)]
    pub id: String,
    #[serde(default)]
    pub model: String,
    #[serde(borrow)]
    content: Option<Vec<Block<'a>>>,
    stop_reason: Option<String>,
    pub usage: Option<Usage>,
}

/// The fields of every kind of block that has a translation.
#[derive(Deserialize)]
pub(super) struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, deserialize_with = "written_text")]
    pub text: Option<String>,
    #[serde(default, deserialize_with = "written_text")]
    pub thinking: Option<String>,
    signature: Option<String>,
    data: Option<Value>,
    id: Option<String>,
    name: Option<String>,
    /// Raw, so that a long number keeps every digit.
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

/// A model's text may end in half an emoji, for which serde would refuse the whole reply.
pub(super) fn written_text<'de, D: Deserializer<'de>>(json: D) -> Result<Option<String>, D::Error> {
    Ok(Raw(<&RawValue>::deserialize(json)?.get()).escaped().map(|text| unescape(text).into_owned()))
}

impl Block<'_> {
    pub fn arguments(&self) -> &str {
        self.input.map_or("{}", RawValue::get)
    }

    pub fn tool_call(&self, arguments: &str) -> Value {
        json!({ "id": self.id, "type": "function", "function": { "name": self.name, "arguments": arguments } })
    }

    /// Claude wants its thinking back, signed and unchanged, with the results of the tool calls that it led to.
    pub fn thinking_block(&self) -> Option<Value> {
        let (thinking, signature) = (self.thinking.as_deref(), self.signature.as_deref());
        match self.kind.as_str() {
            "thinking" => Some(json!({
                "type": "thinking", "thinking": thinking.unwrap_or_default(), "signature": signature.unwrap_or_default(),
            })),
            "redacted_thinking" => Some(json!({ "type": "redacted_thinking", "data": self.data })),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Usage {
    input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    output_tokens_details: Option<OutputDetails>,
}

#[derive(Clone, Copy, Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<u32>,
}

impl Usage {
    /// A stream's counts are running totals, and a later event may leave some out.
    pub fn or(self, earlier: Usage) -> Usage {
        Usage {
            input_tokens: self.input_tokens.or(earlier.input_tokens),
            cache_creation_input_tokens: self.cache_creation_input_tokens.or(earlier.cache_creation_input_tokens),
            cache_read_input_tokens: self.cache_read_input_tokens.or(earlier.cache_read_input_tokens),
            output_tokens: self.output_tokens.or(earlier.output_tokens),
            output_tokens_details: self.output_tokens_details.or(earlier.output_tokens_details),
        }
    }

    /// Anthropic's `input_tokens` leaves out what the cache wrote or read. OpenAI's `prompt_tokens` is the whole.
    pub fn translate(self) -> Value {
        let count = |tokens: Option<u32>| u64::from(tokens.unwrap_or(0));
        let cached = count(self.cache_read_input_tokens);
        let prompt = count(self.input_tokens) + count(self.cache_creation_input_tokens) + cached;
        let completion = count(self.output_tokens);
        let thinking = self.output_tokens_details.and_then(|details| details.thinking_tokens);
        object([
            ("prompt_tokens", prompt.into()),
            ("completion_tokens", completion.into()),
            ("total_tokens", (prompt + completion).into()),
            ("prompt_tokens_details", json!({ "cached_tokens": cached })),
            ("completion_tokens_details", thinking.map(|tokens| json!({ "reasoning_tokens": tokens })).into()),
        ])
    }
}

pub(super) fn finish_reason(stop_reason: Option<&str>) -> &'static str {
    match stop_reason {
        Some("tool_use") => "tool_calls",
        // A paused turn is unfinished too, and "length" is the only way OpenAI has of saying so.
        Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => "length",
        Some("refusal") => "content_filter",
        Some("schema_enforcement_failed") => "error",
        _ => "stop",
    }
}

/// OpenAI's `created`, which Anthropic does not send.
pub(super) fn unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

/// `None` if `body` is no message. Output that must be discarded is left out, and its finish reason is "error".
pub fn completion(body: &str) -> Option<String> {
    let reply: Message = serde_json::from_str(body.trim_start_matches('\u{feff}')).ok()?;
    let finish_reason = finish_reason(reply.stop_reason.as_deref());
    let blocks = reply.content.as_deref()?;
    let message = assistant_message(if finish_reason == "error" { &[] } else { blocks });
    let mut choice = json!({ "index": 0, "message": null, "logprobs": null, "finish_reason": finish_reason });
    choice["message"] = message;
    let completion = object([
        ("id", reply.id.into()),
        ("object", "chat.completion".into()),
        ("created", unix_seconds().into()),
        ("model", reply.model.into()),
        ("choices", vec![choice].into()),
        ("usage", reply.usage.map(Usage::translate).into()),
    ]);
    Some(completion.to_string())
}

fn assistant_message(blocks: &[Block]) -> Value {
    let text: String = blocks.iter().filter_map(|block| block.text.as_deref()).collect();
    let reasoning: String = blocks.iter().filter_map(|block| block.thinking.as_deref()).collect();
    let tool_uses = blocks.iter().filter(|block| block.kind == "tool_use");
    let calls: Vec<_> = tool_uses.map(|block| block.tool_call(block.arguments())).collect();
    let thinking: Vec<_> = blocks.iter().filter(|_| !calls.is_empty()).filter_map(Block::thinking_block).collect();

    let mut message = json!({ "role": "assistant", "content": null, "refusal": null });
    if !text.is_empty() || calls.is_empty() {
        message["content"] = text.into();
    }
    if !reasoning.is_empty() {
        message["reasoning_content"] = reasoning.into();
    }
    for (name, list) in [("tool_calls", calls), ("thinking_blocks", thinking)] {
        if !list.is_empty() {
            message[name] = list.into();
        }
    }
    message
}
