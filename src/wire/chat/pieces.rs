//! Joins reasoning that is streamed as a list of pieces. Its provider wants each block back whole, with its signature.

use serde_json::Value;

use crate::wire::json::tree;
use crate::wire::neutral::items;

/// OpenRouter's `reasoning_details`, or Mistral's `content` with its `thinking` parts.
pub fn join(list: String) -> String {
    tree(&list).map_or(list, |pieces| Value::from(joined(items(pieces))).to_string())
}

fn joined(pieces: Vec<Value>) -> Vec<Value> {
    let mut blocks: Vec<Value> = Vec::new();
    for piece in pieces {
        match blocks.last_mut() {
            Some(block) if continues(block, &piece) => append(block, piece),
            _ => blocks.push(piece),
        }
    }
    for inner in blocks.iter_mut().filter_map(|block| block.get_mut("thinking").filter(|inner| inner.is_array())) {
        *inner = joined(items(inner.take())).into();
    }
    blocks
}

fn continues(block: &Value, piece: &Value) -> bool {
    let is_text = matches!(piece["type"].as_str(), Some("reasoning.text" | "reasoning.summary" | "thinking" | "text"));
    let is_signed = block["signature"].as_str().is_some_and(|signature| !signature.is_empty());
    is_text && block["type"] == piece["type"] && block["index"] == piece["index"] && !is_signed
}

fn append(block: &mut Value, piece: Value) {
    let Value::Object(fields) = piece else { return };
    for (name, value) in fields {
        match (&mut block[&name], value) {
            (Value::String(text), Value::String(more)) if matches!(&*name, "text" | "summary" | "thinking") => {
                text.push_str(&more)
            }
            (Value::Array(inner), Value::Array(more)) => inner.extend(more),
            (_, Value::Null) => {}
            (field, value) => *field = value,
        }
    }
}
