//! Keeps an answer the same whether it came whole or as a stream, fields unknown to this crate included.
//!
//! Strings are joined with their escapes as written, so an emoji split across two chunks comes out whole.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::scan::{self, Raw, Scanner};

/// Fields whose strings arrive in pieces. Of any other string, the last one stands.
const STREAMED: &[&str] = &[
    "content",
    "refusal",
    "reasoning",
    "reasoning_content",
    "reasoning_text",
    "thinking",
    "arguments",
    "input",
    "transcript",
    "data",
];

/// Puts a stream's chunks together, holding only the answer so far.
#[derive(Default)]
pub struct Assembler {
    fields: Fields,
    choices: BTreeMap<u64, Choice>,
}

#[derive(Default)]
struct Choice {
    fields: Fields,
    message: Fields,
    calls: Vec<Fields>,
    /// From the provider's index to the place in `calls`.
    call_places: BTreeMap<u64, usize>,
}

impl Assembler {
    /// Takes a chunk that `ChunkReader` has passed.
    pub fn push(&mut self, chunk_json: &str) {
        self.fields.rewind();
        Scanner::new(chunk_json).fields(|json, name| match name {
            "choices" => {
                let mut positions = 0..;
                json.items(|json| self.push_choice(json, positions.next()?))
            }
            // `obfuscation` is padding that hides the length of each chunk.
            "object" | "obfuscation" => json.skip(),
            "x_groq" => {
                let extras = json.value()?;
                extras.get("usage").into_iter().for_each(|usage| self.fields.entry("usage").set(usage));
                self.fields.entry(name).merge(&mut Scanner::new(extras.0), name)
            }
            _ => json.value().map(|value| self.fields.entry(name).set(value)),
        });
    }

    /// The completion so far, as JSON.
    pub fn finish(&self) -> String {
        let choices = array(self.choices.iter().map(|(index, choice)| choice.to_json(*index)));
        self.fields.to_json(&[("object", r#""chat.completion""#), ("choices", &choices)])
    }

    fn push_choice(&mut self, json: &mut Scanner, position: u64) -> Option<()> {
        // The index says where the rest goes. Nearly always it comes first, and then one pass is enough.
        let mut index = None;
        json.clone().fields(|json, name| {
            if name != "index" {
                return json.skip();
            }
            index = json.value()?.count();
            None
        });
        let choice = self.choices.entry(index.unwrap_or(position)).or_default();
        choice.fields.rewind();
        json.fields(|json, name| match name {
            // Perplexity repeats the whole `message` beside each delta.
            "index" | "message" => json.skip(),
            "delta" => choice.push_delta(json),
            "logprobs" => choice.fields.entry(name).merge(json, name),
            _ => json.value().map(|value| choice.fields.entry(name).set(value)),
        })
    }
}

impl Choice {
    fn push_delta(&mut self, json: &mut Scanner) -> Option<()> {
        json.fields(|json, name| match name {
            "tool_calls" if json.clone().value()?.listed().is_some_and(|calls| !calls.is_empty()) => {
                json.items(|json| self.push_call(json.value()?))
            }
            _ => self.message.entry(name).merge(json, name),
        })
    }

    fn push_call(&mut self, delta: Raw) -> Option<()> {
        let index = delta.get("index").and_then(Raw::count);
        let known = match index {
            Some(index) => self.call_places.get(&index).copied(),
            None => self.calls.len().checked_sub(1),
        };
        // Gemini gives every call the same index, or none. There, a new name and id are what start the next call.
        let is_named = delta
            .get("function")
            .or_else(|| delta.get("custom"))
            .and_then(|tool| tool.get("name"))
            .is_some_and(|name| !name.is_blank());
        let id = delta.get("id").filter(|id| !id.is_blank());
        let follows = |call: &Fields| match (id, call.map.get("id").map(|id| Raw(&id.last)).filter(|id| !id.is_blank()))
        {
            (Some(id), Some(known)) => id != known,
            _ => index.is_none(),
        };
        let place = known.filter(|place| !(is_named && follows(&self.calls[*place]))).unwrap_or_else(|| {
            self.calls.push(Fields::default());
            self.calls.len() - 1
        });
        self.call_places.extend(index.map(|index| (index, place)));
        let call = &mut self.calls[place];
        Scanner::new(delta.0)
            .fields(|json, name| if name == "index" { json.skip() } else { call.entry(name).merge(json, name) })
    }

    fn to_json(&self, index: u64) -> String {
        let calls = array(self.calls.iter().map(|call| call.to_json(&[("type", r#""function""#)])));
        let mut known = vec![("role", r#""assistant""#), ("content", "null")];
        known.extend((!self.calls.is_empty()).then_some(("tool_calls", calls.as_str())));
        let message = self.message.to_json(&known);
        self.fields.to_json(&[("index", &index.to_string()), ("message", &message), ("finish_reason", "null")])
    }
}

/// An object being put together.
#[derive(Default)]
struct Fields {
    map: IndexMap<String, Field>,
    /// Chunks repeat their fields in one order, so guessing the next one saves hashing its name.
    next: usize,
}

/// Only one part is in use, unless a provider changes a field's type in mid-stream.
#[derive(Default)]
struct Field {
    last: String,
    text: Option<String>,
    items: Option<String>,
    fields: Option<Fields>,
}

impl Fields {
    fn rewind(&mut self) {
        self.next = 0;
    }

    fn entry(&mut self, name: &str) -> &mut Field {
        let mut guesses = [self.next, self.next.saturating_sub(1)].into_iter();
        let guessed = guesses.find(|place| self.map.get_index(*place).is_some_and(|(known, _)| known == name));
        let place = guessed.or_else(|| self.map.get_index_of(name));
        let place = place.unwrap_or_else(|| self.map.insert_full(name.to_owned(), Field::default()).0);
        self.next = place + 1;
        &mut self.map[place]
    }

    /// A default stands unless the stream gave something for that field.
    fn to_json(&self, defaults: &[(&str, &str)]) -> String {
        let mut all: IndexMap<&str, String> =
            defaults.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        for (name, field) in &self.map {
            let value = field.to_json();
            if !Raw(&value).is_blank() || all.get(name.as_str()).is_none_or(|default| default == "null") {
                all.insert(name, value);
            }
        }
        object(all.iter().map(|(name, value)| (*name, Raw(value))))
    }
}

impl Field {
    /// A blank value replaces nothing: Azure's filter chunks have `"id": ""` and `"created": 0`.
    fn set(&mut self, value: Raw) {
        if self.last != value.0 && (self.last.is_empty() || self.last == "null" || !value.is_blank()) {
            value.0.clone_into(&mut self.last);
        }
    }

    fn merge(&mut self, json: &mut Scanner, name: &str) -> Option<()> {
        if json.peek() == b'{' {
            let fields = self.fields.get_or_insert_default();
            fields.rewind();
            return json.fields(|json, name| fields.entry(name).merge(json, name));
        }
        let value = json.value()?;
        if let Some(piece) = value.escaped().filter(|_| STREAMED.contains(&name)) {
            self.text.get_or_insert_default().push_str(piece);
        } else if let Some(more) = value.listed() {
            let items = self.items.get_or_insert_default();
            if !items.is_empty() && !more.is_empty() {
                items.push(',');
            }
            items.push_str(more);
        } else {
            self.set(value);
        }
        Some(())
    }

    fn to_json(&self) -> String {
        match (self.text.as_deref(), self.items.as_deref(), &self.fields) {
            (Some(text), None | Some(""), _) => format!("\"{text}\""),
            (None | Some(""), Some(items), _) => format!("[{items}]"),
            // Mistral streams its thinking as content parts, then the answer as a string.
            (Some(text), Some(items), _) => format!(r#"[{items},{{"type":"text","text":"{text}"}}]"#),
            (None, None, Some(fields)) => fields.to_json(&[]),
            (None, None, None) if self.last.is_empty() => "null".to_owned(),
            (None, None, None) => self.last.clone(),
        }
    }
}

/// A whole answer as a stream: one chunk with the messages, then one with finish reasons and usage.
///
/// Each is a single line, fit for an SSE `data:` field. Text that is not JSON gives no chunks.
pub fn chunks_from_completion(completion_json: &str) -> Vec<String> {
    let Some(completion) = scan::parse(completion_json) else { return Vec::new() };
    let (mut openings, mut closings) = (Vec::new(), Vec::new());
    for (position, choice) in completion.get("choices").map(Raw::items).unwrap_or_default().into_iter().enumerate() {
        let index = choice.get("index").and_then(Raw::count).unwrap_or(position as u64).to_string();
        let delta = choice.get("message").map_or_else(|| "{}".to_owned(), delta_from_message);
        openings.push(object([("index", Raw(&index)), ("delta", Raw(&delta)), ("finish_reason", Raw("null"))]));
        let reason = choice.get("finish_reason").filter(|reason| !reason.is_blank()).unwrap_or(Raw(r#""stop""#));
        closings.push(rewrite(
            choice,
            &["message"],
            &[("index", &index), ("delta", "{}"), ("finish_reason", reason.0)],
        ));
    }
    let chunk = |choices: Vec<String>, without: &[&str]| {
        let added = [("object", r#""chat.completion.chunk""#), ("choices", &array(choices))];
        // In valid JSON, a raw line break is only ever white space.
        rewrite(completion, without, &added).replace(['\n', '\r'], "")
    };
    vec![chunk(openings, &["usage"]), chunk(closings, &[])]
}

fn delta_from_message(message: Raw) -> String {
    let calls = message.get("tool_calls").map(Raw::items).unwrap_or_default();
    if calls.is_empty() {
        return message.0.to_owned();
    }
    let numbered =
        calls.into_iter().enumerate().map(|(index, call)| rewrite(call, &[], &[("index", &index.to_string())]));
    rewrite(message, &[], &[("tool_calls", &array(numbered))])
}

fn rewrite(original: Raw, without: &[&str], with: &[(&str, &str)]) -> String {
    let mut fields = original.fields();
    fields.retain(|(name, _)| !without.contains(name) && with.iter().all(|(added, _)| added != name));
    object(fields.into_iter().chain(with.iter().map(|(name, value)| (*name, Raw(value)))))
}

fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Raw<'a>)>) -> String {
    let members: Vec<_> = fields.into_iter().map(|(name, Raw(value))| format!("\"{name}\":{value}")).collect();
    format!("{{{}}}", members.join(","))
}

fn array(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests;
