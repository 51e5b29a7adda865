//! Finds the error in whatever a provider wraps it in, and keeps an echoed 10 MB prompt from living on in it.

use serde_json::Value;

use super::json::{self, Raw, unescape};

/// Ends a text that was cut short.
pub const CUT_MARK: char = '…';
const MAX_STRING_CHARS: usize = 2_000;
/// What one error object may hold, roughly, in bytes.
const BUDGET: usize = 16 * 1024;
const COST_OF_A_VALUE: usize = 32;
const MAX_DEPTH: u32 = 12;
/// Where providers put the request, or the part of it that they object to.
const ECHO_FIELDS: &[&str] =
    &["input", "flagged_input", "patterns", "prompt", "messages", "content", "body", "request"];
const MESSAGE_FIELDS: &[&str] = &[
    "message",
    "msg",
    "status_msg",
    "error_msg",
    "detail",
    "error_description",
    "error",
    "upstream_error",
    "errors",
    "title",
];

/// The provider's error object, of bounded size and without the fields that echo the request.
pub fn find_error(body: &str) -> Option<Value> {
    let root = json::parse(body)?;
    // Gemini wraps its error in an array.
    let root = root.items().first().copied().unwrap_or(root);
    let choices = root.get("choices").map(Raw::items).unwrap_or_default();
    let holders = [root].into_iter().chain(choices).chain(root.get("x_groq")).chain(root.get("response"));
    let found =
        holders.filter_map(|holder| Some((holder, holder.get("error").filter(|error| !error.is_blank())?))).next();
    let error = match found {
        Some((_, error)) if error.0.starts_with('{') => error,
        // Beside a bare string, only a flat error's other fields are about the error.
        Some((holder, error)) if holder != root || root.get("choices").is_some() => error,
        Some(_) => root,
        None => failed_base_resp(root).or_else(|| is_flat_error(root).then_some(root))?,
    };
    Some(match to_value(error, 0, &mut { BUDGET }) {
        object @ Value::Object(_) => object,
        message => serde_json::json!({ "message": message }),
    })
}

/// MiniMax puts `base_resp` in every reply, with a code of 0 for success.
fn failed_base_resp(root: Raw) -> Option<Raw> {
    root.get("base_resp").filter(|outcome| outcome.get("status_code").is_some_and(|code| !code.is_blank()))
}

fn is_flat_error(root: Raw) -> bool {
    MESSAGE_FIELDS.iter().chain(&["code"]).any(|name| root.get(name).is_some_and(|value| !value.is_blank()))
}

fn to_value(raw: Raw, depth: u32, budget: &mut usize) -> Value {
    *budget = budget.saturating_sub(COST_OF_A_VALUE);
    match raw.0.as_bytes().first() {
        Some(b'{' | b'[') if depth == MAX_DEPTH => Value::Null,
        Some(b'{') => {
            let mut fields = raw.fields();
            fields.retain(|(name, _)| !ECHO_FIELDS.contains(name));
            // A long list of details must not use up the budget before the code and message are reached.
            fields.sort_by_key(|(name, value)| value.0.len() > MAX_STRING_CHARS && *name != "message");
            let within_budget =
                |(name, value)| (*budget > 0).then(|| (to_text(name, budget), to_value(value, depth + 1, budget)));
            fields.into_iter().map_while(within_budget).collect()
        }
        Some(b'[') => {
            raw.items().into_iter().map_while(|item| (*budget > 0).then(|| to_value(item, depth + 1, budget))).collect()
        }
        _ => match raw.escaped() {
            Some(escaped) => to_text(escaped, budget).into(),
            None => raw.0.parse().unwrap_or_default(),
        },
    }
}

fn to_text(escaped: &str, budget: &mut usize) -> String {
    let text = clip(&unescape(escaped), MAX_STRING_CHARS);
    *budget = budget.saturating_sub(text.len());
    text
}

pub fn clip(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}{CUT_MARK}", &text[..end]),
        None => text.to_owned(),
    }
}

/// What the error says in words; empty if nothing.
pub fn words_of(error: &Value) -> String {
    match error {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => join(items.iter().map(words_of), "; "),
        Value::Object(_) => {
            let said = MESSAGE_FIELDS.iter().map(|name| words_of(&error[name])).find(|words| !words.is_empty());
            // pydantic names the field in `loc`, and may say no more than its `type`.
            let steps = error["loc"].as_array().into_iter().flatten();
            let place = join(steps.map(|step| step.as_str().map_or_else(|| step.to_string(), str::to_owned)), ".");
            let said = said.or_else(|| ["code", "type"].iter().find_map(|name| Some(error[name].as_str()?.to_owned())));
            // OpenRouter says only "Provider returned error", and quotes that provider in `metadata.raw`.
            let quoted = error["metadata"]["raw"]
                .as_str()
                .map(|raw| find_error(raw).map_or_else(|| plain_words(raw), |inner| words_of(&inner)));
            join([place, said.unwrap_or_default(), quoted.unwrap_or_default()].into_iter(), ": ")
        }
        _ => String::new(),
    }
}

/// A proxy's one line of plain text, such as "no healthy upstream"; empty for markup, broken JSON and garbage.
pub fn plain_words(body: &str) -> String {
    let is_odd =
        |character: char| character.is_control() || matches!(character, '<' | '{' | char::REPLACEMENT_CHARACTER);
    let text = body.trim();
    let is_plain = text.len() <= 300 && text.contains(' ') && !text.starts_with('[') && !text.contains(is_odd);
    if is_plain { text.to_owned() } else { String::new() }
}

/// Stands in for the message of a body that has none.
pub fn describe(body: &str) -> String {
    match body.trim_start().chars().next() {
        None => "the reply was empty".into(),
        Some('<') => "the reply was an HTML page, not JSON".into(),
        _ if json::parse(body).is_some() => "the reply was JSON with no error message".into(),
        Some('{' | '[') => format!("the reply's JSON was cut off, malformed or nested over {} deep", json::MAX_DEPTH),
        _ => "the reply was not JSON".into(),
    }
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}
