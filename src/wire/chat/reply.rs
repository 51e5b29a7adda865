//! What a chat completion, or one chunk of it, says.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use crate::wire::classify::Refusal;
use crate::wire::json::{self, Object, Raw, unescape};
use crate::wire::reply::{self, broken, refusal_in};
use crate::wire::usage::TokenUsage;

/// With these, the text so far is not an answer.
const FAILING_FINISH_REASONS: &[&str] =
    &["error", "insufficient_system_resource", "aborted", "abort", "schema_enforcement_failed"];

/// A completion or chunk that reports no failure.
pub struct Completion<'a> {
    pub fields: Object<'a>,
    pub choices: Vec<Object<'a>>,
    pub usage: Option<TokenUsage>,
}

impl<'a> Completion<'a> {
    pub fn read(text: &'a str) -> Result<Self, Box<Refusal>> {
        let fields = reply::open(text)?;
        let choices: Vec<_> = fields.at("choices").items().into_iter().map(Raw::object).collect();
        let groq = fields.at("x_groq").object();
        if groq.has("error") || choices.iter().any(|choice| choice.has("error")) {
            return Err(refusal_in(text));
        }
        let mut reasons = choices.iter().map(|choice| choice.at("finish_reason").word());
        if let Some(reason) = reasons.find(|reason| FAILING_FINISH_REASONS.contains(reason)) {
            return Err(broken(format!("the provider broke off its answer with finish_reason \"{reason}\"")));
        }
        let usage = [&fields, &groq].into_iter().find_map(|holder| TokenUsage::read(holder.get("usage")?));
        Ok(Self { fields, choices, usage })
    }
}

pub fn check(text: &str) -> Result<Option<TokenUsage>, Box<Refusal>> {
    let completion = Completion::read(text)?;
    if completion.choices.iter().any(|choice| choice.at("message").is_object()) {
        return Ok(completion.usage);
    }
    Err(reply::complaint(&completion.fields, text).unwrap_or_else(|| broken("the reply had no choices with a message")))
}

/// The built-in quality check: the first choice says something, and the JSON that it owes parses.
pub fn is_usable(completion: &str, wants_json: bool) -> bool {
    let message = first_choice(completion).at("message").object();
    let holds_json = |escaped: &str| json::parse(&unescape(escaped)).is_some();

    let calls = message.at("tool_calls").items();
    if !calls.is_empty() || message.has("function_call") {
        let functions = calls.iter().map(|call| call.at("function")).chain([message.at("function_call")]);
        // A tool without parameters may be called with "".
        return functions.map(|it| it.at("arguments").word()).all(|it| it.is_empty() || holds_json(it));
    }
    let text = escaped_text(message.at("content"));
    if wants_json {
        return holds_json(&text);
    }
    !unescape(&text).trim().is_empty() || message.has("audio") || message.has("images")
}

#[derive(Debug, PartialEq)]
pub enum NoText {
    Filtered,
    Empty,
}

/// The first choice's text, as a JSON string. The short form of a call must not return nothing as if it were an answer.
pub fn answer_text(completion: &str) -> Result<Cow<'_, str>, NoText> {
    let choice = first_choice(completion);
    let message = choice.at("message").object();
    let text = escaped_text(message.at("content"));
    if !text.is_empty() {
        return Ok(["\"", &text, "\""].concat().into());
    }
    let is_filtered = matches!(choice.at("finish_reason").word(), "content_filter" | "refusal");
    Err(if is_filtered || message.has("refusal") { NoText::Filtered } else { NoText::Empty })
}

fn first_choice(completion: &str) -> Object<'_> {
    let choices = Object::parse(completion).unwrap_or_default().at("choices").items();
    choices.first().map(|choice| choice.object()).unwrap_or_default()
}

/// Content is a string, or a list of parts.
fn escaped_text(content: Raw<'_>) -> Cow<'_, str> {
    match content.escaped() {
        Some(text) => text.into(),
        None => content.items().into_iter().map(|part| part.at("text").word()).collect(),
    }
}
