//! Deltas as Responses events. Another provider's reasoning is left out: OpenAI would refuse it in the next turn.

use serde_json::{Value, json};

use super::assemble::EventWriter;
use super::state::{fallback_id, made_id};
use crate::wire::body::Body;
use crate::wire::classify::Refusal;
use crate::wire::ids::unix_seconds;
use crate::wire::json::{Raw, array, rewrite};
use crate::wire::neutral::{Delta, Encoder, FALLBACK_ID};
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

/// The settings that a response repeats, and their defaults.
const ECHOED: [(&str, &str); 9] = [
    ("instructions", "null"),
    ("max_output_tokens", "null"),
    ("metadata", "{}"),
    ("parallel_tool_calls", "true"),
    ("temperature", "null"),
    ("text", r#"{"format":{"type":"text"}}"#),
    ("tool_choice", r#""auto""#),
    ("tools", "[]"),
    ("top_p", "null"),
];

pub struct EventEncoder {
    request: Body,
    writer: EventWriter,
    is_fallback: bool,
    /// All but its output and its ending.
    response: String,
    items: Vec<String>,
    open: Option<Item>,
}

struct Item {
    kind: Kind,
    /// The fields that are known from its start.
    head: String,
    /// With their escapes.
    words: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Refusal,
    Call,
}

impl Item {
    fn part(&self) -> String {
        match self.kind {
            Kind::Refusal => format!(r#"{{"type":"refusal","refusal":"{}"}}"#, self.words),
            _ => format!(r#"{{"type":"output_text","text":"{}","annotations":[],"logprobs":[]}}"#, self.words),
        }
    }

    fn to_json(&self) -> String {
        match self.kind {
            Kind::Call => format!(r#"{{{},"status":"completed","arguments":"{}"}}"#, self.head, self.words),
            _ => format!(r#"{{{},"status":"completed","content":[{}]}}"#, self.head, self.part()),
        }
    }
}

impl EventEncoder {
    pub fn new(request: Body) -> Self {
        let writer = EventWriter::default();
        Self { request, writer, is_fallback: false, response: String::new(), items: Vec::new(), open: None }
    }

    fn id(&self, kind: &str) -> String {
        if self.is_fallback { fallback_id(kind, &self.request) } else { made_id(kind) }
    }

    fn open(&mut self, kind: Kind, head: String, emit: &mut dyn FnMut(&str)) {
        self.close(emit);
        let item = self.open.insert(Item { kind, head, words: String::new() });
        self.writer.start_item(Raw(&item.to_json()), emit);
        if kind != Kind::Call {
            self.writer.start_part(Raw(&item.part()), emit);
        }
    }

    fn append(&mut self, kind: Kind, piece: &str, emit: &mut dyn FnMut(&str)) {
        if kind != Kind::Call && self.open.as_ref().is_none_or(|item| item.kind != kind) {
            self.open(kind, format!(r#""id":"{}","type":"message","role":"assistant""#, self.id("msg")), emit);
        }
        let Some(item) = &mut self.open else { return };
        item.words.push_str(piece);
        let piece = format!("\"{piece}\"");
        match kind {
            Kind::Text => self.writer.text("output_text", &piece, emit),
            Kind::Refusal => self.writer.text("refusal", &piece, emit),
            Kind::Call => self.writer.arguments(&piece, emit),
        }
    }

    fn close(&mut self, emit: &mut dyn FnMut(&str)) {
        let Some(item) = self.open.take() else { return };
        if item.kind != Kind::Call {
            self.writer.end_part(Raw(&item.part()), emit);
        }
        let json = item.to_json();
        self.writer.end_item(Raw(&json), emit);
        self.items.push(json);
    }
}

impl Encoder for EventEncoder {
    fn write(&mut self, delta: Delta, emit: &mut dyn FnMut(&str)) {
        match delta {
            Delta::Start { id, model } => {
                self.is_fallback = id == FALLBACK_ID;
                let (id, now) = (self.id("resp"), unix_seconds());
                let head =
                    format!(r#"{{"id":"{id}","object":"response","created_at":{now},"model":"{model}","error":null}}"#);
                let echoed = ECHOED.map(|(name, default)| (name, self.request.field(name).unwrap_or(default)));
                self.response = rewrite(Raw(&head), &[], &echoed);
                self.writer.start(Raw(&self.response), emit);
            }
            Delta::Text(piece) => self.append(Kind::Text, piece, emit),
            Delta::Refusal(piece) => self.append(Kind::Refusal, piece, emit),
            Delta::Call { id, name, .. } => {
                let head =
                    format!(r#""id":"{}","type":"function_call","call_id":"{id}","name":"{name}""#, made_id("fc"));
                self.open(Kind::Call, head, emit);
            }
            Delta::Arguments { piece, .. } => self.append(Kind::Call, piece, emit),
            Delta::CallEnd { .. } => self.close(emit),
            _ => {}
        }
    }

    fn finish(
        &mut self,
        stop: Stop,
        usage: Option<TokenUsage>,
        emit: &mut dyn FnMut(&str),
    ) -> Result<(), Box<Refusal>> {
        self.close(emit);
        let (status, details) = match stop {
            Stop::Length => (r#""incomplete""#, r#"{"reason":"max_output_tokens"}"#),
            Stop::Filtered => (r#""incomplete""#, r#"{"reason":"content_filter"}"#),
            _ => (r#""completed""#, "null"),
        };
        let (output, usage) = (array(self.items.drain(..)), write_usage(usage.unwrap_or_default()).to_string());
        let ending = [("status", status), ("incomplete_details", details), ("output", &output), ("usage", &usage)];
        self.writer.end(Raw(&rewrite(Raw(&self.response), &[], &ending)), emit);
        Ok(())
    }
}

fn write_usage(usage: TokenUsage) -> Value {
    json!({
        "input_tokens": usage.input,
        "input_tokens_details": { "cached_tokens": usage.cached_input, "cache_write_tokens": usage.cache_write },
        "output_tokens": usage.output,
        "output_tokens_details": { "reasoning_tokens": usage.reasoning },
        "total_tokens": usage.input.saturating_add(usage.output),
    })
}
