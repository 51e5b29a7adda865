//! What a chat completion, or one chunk of it, says.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use crate::wire::classify::{Class, Refusal};
use crate::wire::format::Outline;
use crate::wire::json::{Object, Raw};
use crate::wire::reply::{self, holds_arguments, refusal_in};
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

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
        Stop::check("status", fields.at("status").word())?;
        for choice in &choices {
            // A gateway may say "stop" where the provider behind it did not.
            for field in ["finish_reason", "native_finish_reason", "done_reason"] {
                Stop::check(field, choice.at(field).word())?;
            }
        }
        // Moonshot puts it in the choice.
        let usage =
            [&fields, &groq].into_iter().chain(&choices).find_map(|holder| TokenUsage::read(holder.get("usage")?));
        Ok(Self { fields, choices, usage })
    }
}

pub fn check(text: &str) -> Result<Option<TokenUsage>, Box<Refusal>> {
    let completion = Completion::read(text)?;
    if completion.choices.iter().any(|choice| choice.at("message").is_object()) {
        return Ok(completion.usage);
    }
    // Azure sends no message at all.
    if completion.choices.iter().any(|choice| Stop::of(choice.at("finish_reason").word()) == Stop::Filtered) {
        return Err(Box::new(Refusal::new(Class::Filtered, 200, "a content filter withheld the answer")));
    }
    Err(reply::lacks(&completion.fields, text, "choices with a message"))
}

pub fn outline(completion: &str) -> Outline<'_> {
    let fields = Raw(completion).object();
    let choices = fields.at("choices").items();
    let message = choices.first().map(|first| first.at("message").object()).unwrap_or_default();
    let functions = message.at("tool_calls").items().into_iter().map(|call| call.at("function"));
    let functions = functions.chain(message.get("function_call").filter(|call| !call.at("name").is_blank()));
    Outline {
        id: fields.at("id").word(),
        model: fields.at("model").word(),
        stop_reasons: choices.iter().filter_map(|choice| choice.at("finish_reason").escaped()).collect(),
        text: escaped_text(message.at("content")).into(),
        calls: functions.map(|function| holds_arguments(function.at("arguments"))).collect(),
        has_media: message.has("audio") || message.has("images"),
    }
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
    let is_filtered = Stop::of(choice.at("finish_reason").word()) == Stop::Filtered;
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
