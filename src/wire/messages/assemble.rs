//! Keeps a message the same whether it came whole or as a stream, blocks unknown to this crate included.

use indexmap::IndexMap;

use crate::wire::format::Assembler;
use crate::wire::json::{self, Raw, array, object, quote, rewrite, unescape};

#[derive(Default)]
pub struct MessageAssembler {
    /// Raw JSON by name, as is `usage`.
    fields: IndexMap<String, String>,
    usage: IndexMap<String, String>,
    blocks: Vec<Block>,
}

/// A content block being put together.
pub struct Block {
    start: String,
    /// The pieces of each text field, with their escapes as written.
    texts: IndexMap<String, String>,
    citations: Vec<String>,
}

impl Assembler for MessageAssembler {
    fn push(&mut self, event: &str) {
        let event = Raw(event).object();
        match (event.at("type").word(), self.blocks.last_mut()) {
            ("message_start", _) => {
                update(&mut self.fields, event.at("message"));
                update(&mut self.usage, event.at("message").at("usage"));
            }
            ("message_delta", _) => {
                update(&mut self.fields, event.at("delta"));
                update(&mut self.usage, event.at("usage"));
            }
            ("content_block_start", _) => self.blocks.push(Block::new(event.at("content_block"))),
            ("content_block_delta", Some(block)) => block.push(event.at("delta")),
            _ => {}
        }
    }

    fn finish(&self) -> String {
        let write = |fields: &IndexMap<String, String>| object(fields.iter().map(|(name, it)| (&**name, &**it)));
        let (content, usage) = (array(self.blocks.iter().map(Block::finish)), write(&self.usage));
        rewrite(Raw(&write(&self.fields)), &[], &[("content", &content), ("usage", &usage)])
    }
}

fn update(fields: &mut IndexMap<String, String>, more: Raw) {
    for (name, value) in more.fields() {
        if value.0 != "null" || !fields.contains_key(name) {
            fields.insert(name.into(), value.0.into());
        }
    }
}

impl Block {
    pub fn new(start: Raw) -> Self {
        Self { start: start.0.into(), texts: IndexMap::new(), citations: Vec::new() }
    }

    pub fn push(&mut self, delta: Raw) {
        for (name, value) in delta.fields() {
            match (name, value.escaped()) {
                ("type", _) => {}
                ("citation", _) => self.citations.push(value.0.into()),
                (_, Some(piece)) => self.texts.entry(name.into()).or_default().push_str(piece),
                _ => {}
            }
        }
    }

    pub fn finish(&self) -> String {
        let start = Raw(&self.start).object();
        let mut fields: IndexMap<&str, String> = start.0.iter().map(|(name, it)| (*name, it.0.into())).collect();
        for (name, text) in &self.texts {
            if name != "partial_json" {
                fields.insert(name, ["\"", start.at(name).word(), text, "\""].concat());
            } else if json::parse(&unescape(text)).is_some() {
                fields.insert("input", unescape(text).into());
            }
        }
        if !self.citations.is_empty() {
            fields.insert("citations", array(self.citations.iter().cloned()));
        }
        object(fields.iter().map(|(name, value)| (*name, value.as_str())))
    }
}

pub fn events_of(answer: &str) -> Vec<String> {
    let message = Raw(answer).object();
    let opening = rewrite(Raw(answer), &[], &[("content", "[]"), ("stop_reason", "null"), ("stop_sequence", "null")]);
    let mut events = vec![format!(r#"{{"type":"message_start","message":{opening}}}"#)];
    for (index, block) in message.at("content").items().into_iter().enumerate() {
        // SDKs read these fields from the deltas, not from the block's start.
        let (mut emptied, mut deltas) = (Vec::new(), Vec::new());
        for (name, value) in block.fields() {
            match name {
                "text" | "thinking" | "signature" if value.escaped().is_some() => {
                    emptied.push((name, r#""""#));
                    deltas.push(block_delta(index, name, name, value.0));
                }
                "input" => {
                    emptied.push((name, "{}"));
                    deltas.push(block_delta(index, "input_json", "partial_json", &quote(value.0)));
                }
                _ => {}
            }
        }
        events.push(block_start(index, &rewrite(block, &[], &emptied)));
        events.extend(deltas);
        events.push(block_stop(index));
    }
    let stop = object(["stop_reason", "stop_sequence"].map(|name| (name, message.at(name).0)));
    events.extend(ending(&stop, message.at("usage").0));
    events
}

pub fn block_start(index: usize, block: &str) -> String {
    format!(r#"{{"type":"content_block_start","index":{index},"content_block":{block}}}"#)
}

pub fn block_delta(index: usize, kind: &str, field: &str, value: &str) -> String {
    format!(r#"{{"type":"content_block_delta","index":{index},"delta":{{"type":"{kind}_delta","{field}":{value}}}}}"#)
}

pub fn block_stop(index: usize) -> String {
    format!(r#"{{"type":"content_block_stop","index":{index}}}"#)
}

pub fn ending(stop: &str, usage: &str) -> [String; 2] {
    [format!(r#"{{"type":"message_delta","delta":{stop},"usage":{usage}}}"#), r#"{"type":"message_stop"}"#.into()]
}
