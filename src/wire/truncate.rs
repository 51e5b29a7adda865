//! Shortens a conversation that has outgrown the model's window.
//!
//! Once a chat is too long, every later message fails too. Dropping its oldest turns keeps it going, and a note keeps
//! the model from taking what is left for the whole.

#[cfg(test)]
mod tests;

use serde_json::{Value, json, value::RawValue};

use super::{draft::Draft, request::Request};
use crate::policy::context::{self, Message, Role, text_tokens};

/// The role and delimiters that a chat template puts around each message.
const MESSAGE_TOKENS: u64 = 5;
/// A template's default system prompt, and the opening of the answer.
const REQUEST_TOKENS: u64 = 32;
/// The instructions that providers add when there are tools.
const TOOL_PROMPT_TOKENS: u64 = 350;
/// Providers scale images down, so the price has a ceiling that the file's size says nothing about.
const IMAGE_TOKENS: u64 = 2500;
/// For documents and sound, size is the only guide.
const BASE64_BYTES_PER_TOKEN: u64 = 100;

pub struct Truncated {
    pub request: Request,
    /// Messages, not turns.
    pub dropped: u32,
}

/// The prompt's size in tokens, erring high. Reads the whole request, unlike `Request::prompt_tokens`.
pub fn estimate_tokens(request: &Request) -> u32 {
    let messages: u64 = raw_messages(request).iter().map(|raw| weigh(raw).tokens).sum();
    (fixed_tokens(request) + messages).try_into().unwrap_or(u32::MAX)
}

/// Drops the oldest turns until `estimate_tokens` is within `budget`, or only the last turn is left. `None` if the
/// request fits already, or nothing can be dropped. To cut further, pass the original request again, so that the note
/// counts every message dropped.
pub fn truncate(request: &Request, budget: u32) -> Option<Truncated> {
    let raw = raw_messages(request);
    let messages: Vec<_> = raw.iter().map(|raw| weigh(raw)).collect();
    let total = fixed_tokens(request) + messages.iter().map(|message| message.tokens).sum::<u64>();
    let excess = total.checked_sub(budget.into()).filter(|&excess| excess > 0)?;
    let longest_note = content_tokens(&text_part(note(messages.len())));
    let cut = context::first_kept(&messages, excess + longest_note)?;

    let is_system = |index: &usize| messages[*index].role == Role::System;
    let mut kept: Vec<&str> = (0..cut).filter(is_system).map(|index| raw[index].get()).collect();
    let dropped = cut - kept.len();
    let first = with_note(raw[cut], note(dropped))?;
    kept.push(&first);
    kept.extend(raw[cut + 1..].iter().map(|raw| raw.get()));

    let mut draft = Draft::of(request);
    draft.set("messages", format!("[{}]", kept.join(",")));
    Some(Truncated { request: Request::assemble(&draft.to_json(), "", &[]).ok()?, dropped: dropped as u32 })
}

fn note(dropped: usize) -> String {
    let messages = if dropped == 1 { "message was" } else { "messages were" };
    format!("[{dropped} earlier {messages} removed from this conversation to fit the context window.]\n\n")
}

/// The note opens a user message. As a message of its own it would break templates that demand alternating roles, or
/// a single system message; inside the system prompt it would spoil the provider's cache of that.
fn with_note(raw: &RawValue, note: String) -> Option<String> {
    let mut message: Value = serde_json::from_str(raw.get()).ok()?;
    match message.as_object_mut()?.entry("content").or_insert(Value::Null) {
        Value::String(text) => text.insert_str(0, &note),
        Value::Array(parts) => parts.insert(0, text_part(note)),
        other => *other = note.into(),
    }
    Some(message.to_string())
}

fn text_part(text: String) -> Value {
    json!({ "type": "text", "text": text })
}

fn raw_messages(request: &Request) -> Vec<&RawValue> {
    request.field("messages").and_then(|raw| serde_json::from_str(raw).ok()).unwrap_or_default()
}

fn fixed_tokens(request: &Request) -> u64 {
    let schemas = ["tools", "functions", "response_format"].into_iter().filter_map(|name| request.field(name));
    let has_tools = request.field("tools").is_some_and(|tools| tools.contains('{'));
    REQUEST_TOKENS + schemas.map(text_tokens).sum::<u64>() + if has_tools { TOOL_PROMPT_TOKENS } else { 0 }
}

fn weigh(raw: &RawValue) -> Message {
    let Ok(Value::Object(message)) = serde_json::from_str(raw.get()) else {
        return Message { role: Role::Assistant, tokens: text_tokens(raw.get()) };
    };
    let role = match message.get("role").and_then(Value::as_str) {
        Some("system" | "developer") => Role::System,
        Some("user") => Role::User,
        Some("tool" | "function") => Role::ToolResult,
        _ => Role::Assistant,
    };
    let fields = message.iter().filter(|(name, _)| *name != "role");
    Message { role, tokens: MESSAGE_TOKENS + fields.map(|(_, value)| content_tokens(value)).sum::<u64>() }
}

/// The recursion is bounded by the request's limit on nesting.
fn content_tokens(value: &Value) -> u64 {
    match value {
        Value::String(text) => text_tokens(text),
        Value::Array(items) => items.iter().map(content_tokens).sum(),
        Value::Object(fields) => match value["type"].as_str() {
            Some("image_url") => IMAGE_TOKENS,
            Some(kind @ ("file" | "input_audio")) => {
                let base64 = value[kind]["file_data"].as_str().or(value[kind]["data"].as_str()).unwrap_or_default();
                IMAGE_TOKENS.max(base64.len() as u64 / BASE64_BYTES_PER_TOKEN)
            }
            // Templates write tool calls out as JSON, names and punctuation included.
            _ => fields.iter().map(|(name, value)| text_tokens(name) + 2 + content_tokens(value)).sum(),
        },
        Value::Null => 0,
        other => text_tokens(&other.to_string()),
    }
}
