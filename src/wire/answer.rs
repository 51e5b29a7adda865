//! Keeps a 2xx reply that holds an error, a login page or half a body from reaching the caller as an answer.

use super::classify::{Refusal, classify};
use super::envelope::Envelope;
use super::scan::{self, Raw, unescape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Chat,
    Embeddings,
    /// `/responses` and the SDKs' other paths: any JSON object.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub usage: Option<TokenUsage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenUsage {
    pub input: u64,
    pub output: u64,
}

/// `Ok` means that `body` is exactly one JSON object of that shape, safe to splice into a larger JSON text.
pub fn read_answer(body: &str, shape: Shape) -> Result<Summary, Refusal> {
    let envelope = Envelope::read(body).ok_or_else(|| classify(200, body))?;
    // A fine-tuning job or a file that was looked up has an `error` of its own, which is what the caller asked for.
    let is_record =
        shape == Shape::Other && envelope.choices.is_none() && !matches!(envelope.object, "" | "error" | "response");
    if !is_record && let Some(refusal) = envelope.failure(body) {
        return Err(refusal);
    }
    let lack = match shape {
        Shape::Chat if !envelope.choices.as_ref().is_some_and(|choices| choices.has_message) => {
            "the reply had no choices with a message"
        }
        Shape::Embeddings if !envelope.has_data => "the reply had no embeddings",
        _ => return Ok(Summary { usage: envelope.usage }),
    };
    Err(envelope.complaint(body).unwrap_or_else(|| Refusal::broken(lack)))
}

/// The built-in quality check: the first choice says something, and the JSON that it owes parses.
pub fn is_usable(completion_json: &str, wants_json: bool) -> bool {
    let first_message = || scan::parse(completion_json)?.get("choices")?.items().first()?.get("message");
    let Some(message) = first_message() else { return false };

    let calls = message.get("tool_calls").map(Raw::items).unwrap_or_default();
    let older_call = message.get("function_call").filter(|call| !call.is_blank());
    if !calls.is_empty() || older_call.is_some() {
        let functions = calls.iter().filter_map(|call| call.get("function")).chain(older_call);
        // A tool without parameters may be called with "".
        return functions
            .filter_map(|function| function.get("arguments")?.escaped())
            .all(|arguments| arguments.is_empty() || holds_json(arguments));
    }

    let text = message.get("content").map(escaped_text).unwrap_or_default();
    if wants_json {
        return holds_json(&text);
    }
    !unescape(&text).trim().is_empty()
        || ["audio", "images"].iter().any(|name| message.get(name).is_some_and(|media| !media.is_blank()))
}

/// Content is a string, or a list of parts.
fn escaped_text(content: Raw) -> String {
    let parts = content.items().into_iter().filter_map(|part| part.get("text"));
    parts.chain([content]).filter_map(Raw::escaped).collect()
}

fn holds_json(escaped: &str) -> bool {
    scan::parse(&unescape(escaped)).is_some()
}

#[cfg(test)]
mod tests;
