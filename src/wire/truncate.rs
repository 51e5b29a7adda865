//! Shortens a conversation that has outgrown the model's window.
//!
//! Once a chat is too long, every later message fails too. Dropping its oldest turns keeps it going, and a note keeps
//! the model from taking what is left for the whole.

#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use super::edits::Edits;
use super::json::{self, Raw};
use super::request::Request;
use super::tokens::{Bound, estimate};
use crate::policy::context::{self, Message, Role};

/// The role and delimiters that a chat template puts around each message.
const MESSAGE_TOKENS: u64 = 5;
/// A template's default system prompt, and the opening of the answer.
const REQUEST_TOKENS: u64 = 32;
/// The instructions that providers add when there are tools.
const TOOL_PROMPT_TOKENS: u64 = 350;

pub struct Truncated {
    pub request: Request,
    /// Messages, not turns.
    pub dropped: u32,
}

/// The prompt's size in tokens, erring high. Reads the whole request, unlike `Request::prompt_tokens`.
pub fn estimate_tokens(request: &Request) -> u32 {
    let messages: u64 = raw_messages(request).into_iter().map(|raw| weigh(raw).tokens).sum();
    (fixed_tokens(request) + messages).try_into().unwrap_or(u32::MAX)
}

/// Drops the oldest turns until `estimate_tokens` is within `budget`, or only the last turn is left. `None` if the
/// request fits already, or nothing can be dropped. To cut further, pass the original request again, so that the note
/// counts every message dropped.
pub fn truncate(request: &Request, budget: u32) -> Option<Truncated> {
    let raw = raw_messages(request);
    let messages: Vec<_> = raw.iter().copied().map(weigh).collect();
    let total = fixed_tokens(request) + messages.iter().map(|message| message.tokens).sum::<u64>();
    let excess = total.checked_sub(budget.into()).filter(|&excess| excess > 0)?;
    let longest_note = tokens(&text_part(note(messages.len())).to_string()) + 2;
    let cut = context::first_kept(&messages, excess + longest_note)?;

    let is_system = |index: &usize| messages[*index].role == Role::System;
    let mut kept: Vec<&str> = (0..cut).filter(is_system).map(|index| raw[index].0).collect();
    let dropped = cut - kept.len();
    let first = with_note(raw[cut], note(dropped))?;
    kept.push(&first);
    kept.extend(raw[cut + 1..].iter().map(|raw| raw.0));

    let mut edits = Edits::of(request.body());
    edits.set("messages", format!("[{}]", kept.join(",")));
    Some(Truncated { request: Request::chat(edits.to_json()).ok()?, dropped: dropped as u32 })
}

fn note(dropped: usize) -> String {
    let messages = if dropped == 1 { "message was" } else { "messages were" };
    format!("[{dropped} earlier {messages} removed from this conversation to fit the context window.]\n\n")
}

/// The note opens a user message. As a message of its own it would break templates that demand alternating roles, or
/// a single system message; inside the system prompt it would spoil the provider's cache of that.
fn with_note(raw: Raw, note: String) -> Option<String> {
    let mut message = json::tree(raw.0)?;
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

fn raw_messages(request: &Request) -> Vec<Raw<'_>> {
    request.body().at("messages").items()
}

fn fixed_tokens(request: &Request) -> u64 {
    let schemas = ["tools", "functions", "response_format"].into_iter().filter_map(|name| request.field(name));
    let has_tools = request.field("tools").is_some_and(|tools| tools.contains('{'));
    REQUEST_TOKENS + schemas.map(tokens).sum::<u64>() + if has_tools { TOOL_PROMPT_TOKENS } else { 0 }
}

fn weigh(raw: Raw) -> Message {
    let message = raw.object();
    let role = match message.at("role").word() {
        "system" | "developer" => Role::System,
        "user" => Role::User,
        "tool" | "function" => Role::ToolResult,
        _ => Role::Assistant,
    };
    let fields = message.0.iter().filter(|(name, value)| *name != "role" && !value.is_blank());
    // Under its name, since that tells a list of images from a list of texts.
    let weigh_field = |(name, value): &(&str, Raw)| match *name {
        "content" => tokens(value.0),
        name => tokens(&json::object([(name, value.0)])),
    };
    Message { role, tokens: MESSAGE_TOKENS + fields.map(weigh_field).sum::<u64>() }
}

fn tokens(json: &str) -> u64 {
    estimate(json, Bound::High)
}
