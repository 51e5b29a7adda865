//! A request as JSON text with an index of its top-level fields.
//!
//! Parsing each request into a tree would cost more than the rest of the call, and would multiply the memory that a
//! full queue takes. Decisions read single fields from the index instead.

mod scan;
#[cfg(test)]
pub(super) mod tests;

use std::{fmt, ops::Range, sync::Arc};

use bytes::Bytes;
use serde::Deserialize;

/// Under serde_json's own limit of 128, so that whatever is accepted here can be parsed later.
pub const MAX_DEPTH: usize = 100;
pub const MAX_REQUEST_BYTES: usize = 64 << 20;

/// The names under which a request caps its answer, the one that wins first.
pub const TOKEN_CAPS: [&str; 3] = ["max_completion_tokens", "max_tokens", "max_output_tokens"];

/// Cheap to clone: the clones share one copy of the text.
#[derive(Clone)]
pub struct Request(Arc<Indexed>);

struct Indexed {
    json: Box<str>,
    fields: Box<[Field]>,
    /// Decoded only when it holds an escape; otherwise the model is a slice of `json`.
    unescaped_model: Option<Box<str>>,
    prompt_tokens: u32,
}

/// Positions in the text. `name` leaves out the quotes.
#[derive(Clone)]
struct Field {
    name: Range<u32>,
    value: Range<u32>,
}

impl Request {
    /// `skeleton` is `JSON.stringify` of the request, with each string of `lifted` replaced, in order, by the JSON
    /// string `marker`. Escaping long strings here takes that work off the JavaScript thread.
    pub fn assemble(skeleton: &str, marker: &str, lifted: &[String]) -> Result<Request, String> {
        let mut indexed = scan::assemble(skeleton, marker, lifted)?;
        let escaped_model = indexed.field("model").filter(|raw| raw.contains('\\'));
        indexed.unescaped_model = escaped_model.and_then(|raw| serde_json::from_str(raw).ok());
        Ok(Request(Arc::new(indexed)))
    }

    pub fn json(&self) -> &str {
        &self.0.json
    }

    /// The same text, not copied.
    pub fn bytes(&self) -> Bytes {
        Bytes::from_owner(self.clone())
    }

    /// A top-level field as raw JSON.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.field(name)
    }

    /// Each field's name, still escaped, and its raw JSON.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.0.fields.iter().map(|field| (self.0.text(&field.name), self.0.text(&field.value)))
    }

    pub fn model(&self) -> Option<&str> {
        let plain = || self.field("model")?.strip_prefix('"')?.strip_suffix('"');
        self.0.unescaped_model.as_deref().or_else(plain).filter(|model| !model.is_empty())
    }

    pub fn is_stream(&self) -> bool {
        self.field("stream") == Some("true")
    }

    /// The cap on the answer's tokens, under any of its names. llama.cpp's -1 means that there is none.
    pub fn max_output(&self) -> Option<u32> {
        let cap = TOKEN_CAPS.iter().find_map(|name| self.field(name)?.parse::<f64>().ok())?;
        (cap >= 0.0).then_some(cap as u32)
    }

    /// Whether `response_format` (on /responses, `text.format`) asks for JSON.
    pub fn wants_json(&self) -> bool {
        let format = self.choice("response_format").or_else(|| self.choice("text")?.format.map(|format| *format));
        format.is_some_and(|format| format.kind.starts_with("json"))
    }

    /// Whether the caller will parse the answer, so that a fallback's prose cannot stand in for it.
    pub fn demands_structure(&self) -> bool {
        let forces_call = |name| match self.field(name) {
            None | Some("null" | "\"auto\"" | "\"none\"") => false,
            Some(_) => self.choice(name).and_then(|choice| choice.allowed_tools).is_none_or(|set| set.mode != "auto"),
        };
        self.wants_json() || forces_call("tool_choice") || forces_call("function_call")
    }

    pub fn check_chat(&self) -> Result<(), String> {
        match self.field("messages").and_then(|raw| raw.strip_prefix('[')) {
            None => Err("messages must be an array, such as [{ role: 'user', content: 'Hello' }]".into()),
            Some(rest) if rest.trim_start().starts_with(']') => Err("messages must hold at least one message".into()),
            Some(_) => Ok(()),
        }
    }

    /// A quick estimate for the rate limiter, made the way providers make theirs: from the prompt's size.
    pub fn prompt_tokens(&self) -> u32 {
        self.0.prompt_tokens
    }

    fn choice(&self, name: &str) -> Option<Choice> {
        serde_json::from_str(self.field(name)?).ok()
    }
}

/// The parts of `response_format`, `text` and `tool_choice` that say what kind of answer is wanted.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    #[serde(rename = "type")]
    kind: String,
    mode: String,
    format: Option<Box<Choice>>,
    allowed_tools: Option<Box<Choice>>,
}

impl Indexed {
    fn text(&self, range: &Range<u32>) -> &str {
        self.json.get(range.start as usize..range.end as usize).unwrap_or_default()
    }

    /// Of two fields with one name the last counts, as in `JSON.parse`.
    fn field(&self, name: &str) -> Option<&str> {
        let field =
            self.fields.iter().rfind(|field| field.name.len() == name.len() && self.text(&field.name) == name)?;
        Some(self.text(&field.value))
    }
}

impl AsRef<[u8]> for Request {
    fn as_ref(&self) -> &[u8] {
        self.json().as_bytes()
    }
}

/// Shows no prompt.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({} bytes)", self.json().len())
    }
}
