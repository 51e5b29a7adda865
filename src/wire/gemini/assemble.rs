//! Puts a stream's replies together: parts add up, and of any other field the last stands.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::wire::format::Assembler;
use crate::wire::json::tree;
use crate::wire::neutral::{items, take};

#[derive(Default)]
pub struct ReplyAssembler {
    fields: Map<String, Value>,
    candidates: BTreeMap<u64, Candidate>,
}

#[derive(Default)]
struct Candidate {
    fields: Map<String, Value>,
    parts: Vec<Value>,
}

impl Assembler for ReplyAssembler {
    fn push(&mut self, event: &str) {
        let Some(Value::Object(mut reply)) = tree(event) else { return };
        for mut piece in items(reply.shift_remove("candidates").unwrap_or_default()) {
            let candidate = self.candidates.entry(piece["index"].as_u64().unwrap_or(0)).or_default();
            items(take(&mut take(&mut piece, "content"), "parts")).into_iter().for_each(|part| candidate.push(part));
            if let Value::Object(fields) = piece {
                candidate.fields.extend(fields);
            }
        }
        self.fields.extend(reply);
    }

    fn finish(&self) -> String {
        let candidates = self.candidates.values().map(|candidate| {
            let mut fields = candidate.fields.clone();
            fields.insert("content".into(), json!({ "role": "model", "parts": candidate.parts }));
            Value::from(fields)
        });
        let mut reply = self.fields.clone();
        reply.insert("candidates".into(), candidates.collect());
        Value::from(reply).to_string()
    }
}

impl Candidate {
    /// A part with a signature must go back as it came, so it is joined with no other.
    fn push(&mut self, part: Value) {
        let is_unsigned = |part: &Value| part["thoughtSignature"].is_null();
        let last = self.parts.last_mut().filter(|last| last["thought"] == part["thought"] && is_unsigned(last));
        match (last.and_then(|last| last.get_mut("text")), part["text"].as_str()) {
            (Some(Value::String(text)), Some(more)) if is_unsigned(&part) => text.push_str(more),
            _ => self.parts.push(part),
        }
    }
}
