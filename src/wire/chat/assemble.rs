//! Keeps an answer the same whether it came whole or as a stream, fields unknown to this crate included.
//!
//! Strings are joined with their escapes as written, so an emoji split across two chunks comes out whole.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::calls::Calls;
use super::pieces;
use crate::wire::format::Assembler;
use crate::wire::json::{self, Raw, array, object, rewrite};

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

/// Each level reads its text again, so a deeper object is taken whole.
const MAX_MERGED_DEPTH: u32 = 4;

#[derive(Default)]
pub struct ChunkAssembler {
    fields: Fields,
    choices: BTreeMap<u64, Choice>,
}

#[derive(Default)]
struct Choice {
    fields: Fields,
    message: Fields,
    calls: Vec<Fields>,
    call_places: Calls,
}

impl Assembler for ChunkAssembler {
    fn push(&mut self, chunk: &str) {
        self.fields.rewind();
        for (name, value) in Raw(chunk).fields() {
            match name {
                "choices" => (0..).zip(value.items()).for_each(|(position, choice)| self.push_choice(choice, position)),
                // `obfuscation` is padding that hides the length of each chunk.
                "object" | "obfuscation" => {}
                "x_groq" => {
                    if let Some(usage) = value.get("usage") {
                        self.fields.entry("usage").set(usage);
                    }
                    self.fields.merge(name, value, 0);
                }
                _ => self.fields.entry(name).set(value),
            }
        }
    }

    fn finish(&self) -> String {
        let choices = array(self.choices.iter().map(|(index, choice)| choice.to_json(*index)));
        self.fields.to_json(&[("object", r#""chat.completion""#), ("choices", &choices)])
    }
}

impl ChunkAssembler {
    fn push_choice(&mut self, delta: Raw, position: u64) {
        let delta = delta.object();
        let choice = self.choices.entry(delta.at("index").count().unwrap_or(position)).or_default();
        choice.fields.rewind();
        for (name, value) in delta.0 {
            match name {
                // Perplexity repeats the whole `message` beside each delta.
                "index" | "message" => {}
                "delta" => choice.push_delta(value),
                "usage" => self.fields.entry(name).set(value),
                "logprobs" => choice.fields.merge(name, value, 0),
                _ => choice.fields.entry(name).set(value),
            }
        }
    }
}

impl Choice {
    fn push_delta(&mut self, delta: Raw) {
        for (name, value) in delta.fields() {
            if name == "tool_calls" && !value.is_blank() {
                value.items().into_iter().for_each(|call| self.push_call(call));
            } else {
                self.message.merge(name, value, 0);
            }
        }
    }

    fn push_call(&mut self, delta: Raw) {
        let delta = delta.object();
        let place = self.call_places.place(&delta);
        if place == self.calls.len() {
            self.calls.push(Fields::default());
        }
        for (name, value) in delta.0.into_iter().filter(|(name, _)| *name != "index") {
            self.calls[place].merge(name, value, 0);
        }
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

    fn merge(&mut self, name: &str, value: Raw, depth: u32) {
        let field = self.entry(name);
        if value.is_object() && depth < MAX_MERGED_DEPTH {
            let fields = field.fields.get_or_insert_default();
            fields.rewind();
            value.fields().into_iter().for_each(|(name, value)| fields.merge(name, value, depth + 1));
        } else if let Some(piece) = value.escaped().filter(|_| STREAMED.contains(&name)) {
            field.text.get_or_insert_default().push_str(piece);
        } else if let Some(more) = value.listed() {
            let items = field.items.get_or_insert_default();
            if !items.is_empty() && !more.is_empty() {
                items.push(',');
            }
            items.push_str(more);
        } else {
            field.set(value);
        }
    }

    /// A default stands unless the stream gave something for that field.
    fn to_json(&self, defaults: &[(&str, &str)]) -> String {
        let mut all: IndexMap<&str, String> =
            defaults.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        for (name, field) in &self.map {
            let mut value = field.to_json();
            if value.starts_with('[')
                && (name == "reasoning_details" || (name == "content" && value.contains(r#""thinking""#)))
            {
                value = pieces::join(value);
            }
            if !Raw(&value).is_blank() || all.get(name.as_str()).is_none_or(|default| default == "null") {
                all.insert(name, value);
            }
        }
        object(all.iter().map(|(name, value)| (*name, value.as_str())))
    }
}

impl Field {
    /// A blank value replaces nothing: Azure's filter chunks have `"id": ""` and `"created": 0`.
    fn set(&mut self, value: Raw) {
        if self.last != value.0 && (self.last.is_empty() || self.last == "null" || !value.is_blank()) {
            value.0.clone_into(&mut self.last);
        }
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
    let Some(completion) = json::parse(completion_json) else { return Vec::new() };
    let (mut openings, mut closings) = (Vec::new(), Vec::new());
    for (position, choice) in completion.get("choices").map(Raw::items).unwrap_or_default().into_iter().enumerate() {
        let index = choice.get("index").and_then(Raw::count).unwrap_or(position as u64).to_string();
        let delta = choice.get("message").map_or_else(|| "{}".to_owned(), delta_from_message);
        openings.push(object([("index", index.as_str()), ("delta", &delta), ("finish_reason", "null")]));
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

#[cfg(test)]
mod tests;
