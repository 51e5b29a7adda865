//! The short form of a call returns text alone, and must not return nothing as if it were an answer.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Debug, PartialEq)]
pub enum NoText {
    Filtered,
    Empty,
}

#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Vec<Choice<'a>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    message: Said<'a>,
    finish_reason: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Said<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<&'a RawValue>,
}

/// The first choice's text, as a JSON string.
pub fn answer_text(completion: &str) -> Result<Cow<'_, str>, NoText> {
    let first = serde_json::from_str(completion).ok().and_then(|it: Completion| it.choices.into_iter().next());
    let Choice { message, finish_reason } = first.ok_or(NoText::Empty)?;
    let text = match message.content.map_or("", RawValue::get) {
        text if text.starts_with('"') => Cow::Borrowed(text),
        // Reasoning models of some providers answer in parts.
        parts => {
            let parts: Vec<Value> = serde_json::from_str(parts).unwrap_or_default();
            Value::from(parts.iter().filter_map(|part| part["text"].as_str()).collect::<String>()).to_string().into()
        }
    };
    if text != r#""""# {
        return Ok(text);
    }
    let filtered = matches!(finish_reason.map(RawValue::get), Some(r#""content_filter""# | r#""refusal""#));
    Err(if filtered || message.refusal.is_some() { NoText::Filtered } else { NoText::Empty })
}
