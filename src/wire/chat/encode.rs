//! Deltas as chunks.

use serde_json::{Value, json};

use crate::wire::classify::Refusal;
use crate::wire::ids::unix_seconds;
use crate::wire::json::{array, unescape};
use crate::wire::neutral::{Delta, Encoder};
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

#[derive(Default)]
pub struct ChunkEncoder {
    /// What every chunk starts with, up to its delta.
    head: String,
    calls: usize,
    /// Claude wants its thinking back with the results of the calls that it led to: signed, unchanged and in order.
    layout: Vec<Block>,
}

enum Block {
    Thinking(String),
    /// Its length in bytes.
    Text(usize),
    Call,
}

impl Encoder for ChunkEncoder {
    fn write(&mut self, delta: Delta, emit: &mut dyn FnMut(&str)) {
        let delta = match delta {
            Delta::Start { id, model } => {
                let (kind, created) = ("chat.completion.chunk", unix_seconds());
                self.head = format!(r#"{{"id":"{id}","object":"{kind}","created":{created},"model":"{model}","#);
                self.head.push_str(r#""choices":[{"index":0,"logprobs":null,"delta":"#);
                r#"{"role":"assistant","content":"","refusal":null}"#.into()
            }
            Delta::Text(text) => {
                match self.layout.last_mut() {
                    Some(Block::Text(length)) => *length += unescape(text).len(),
                    _ => self.layout.push(Block::Text(unescape(text).len())),
                }
                format!(r#"{{"content":"{text}"}}"#)
            }
            Delta::Refusal(text) => format!(r#"{{"refusal":"{text}"}}"#),
            Delta::Reasoning(text) if !text.is_empty() => format!(r#"{{"reasoning_content":"{text}"}}"#),
            Delta::Thinking(block) => return self.layout.push(Block::Thinking(block.into())),
            Delta::Call { id, name, .. } => {
                self.layout.push(Block::Call);
                self.calls += 1;
                self.call(&format!(r#""id":"{id}","type":"function","function":{{"name":"{name}","arguments":""}}"#))
            }
            Delta::Arguments { piece, .. } => self.call(&format!(r#""function":{{"arguments":"{piece}"}}"#)),
            _ => return,
        };
        emit(&[&self.head, &delta, r#","finish_reason":null}]}"#].concat());
    }

    /// Usage goes with the finish reason: a chunk without choices would break callers who did not ask for one.
    fn finish(
        &mut self,
        stop: Stop,
        usage: Option<TokenUsage>,
        emit: &mut dyn FnMut(&str),
    ) -> Result<(), Box<Refusal>> {
        let reason = match stop {
            Stop::ToolCalls => "tool_calls",
            Stop::Length => "length",
            Stop::Filtered => "content_filter",
            Stop::End | Stop::Failed => "stop",
        };
        let delta = self.thinking_blocks().map_or("{}".into(), |blocks| format!(r#"{{"thinking_blocks":{blocks}}}"#));
        let (head, usage) = (&self.head, usage.map_or(Value::Null, write_usage));
        emit(&format!(r#"{head}{delta},"finish_reason":"{reason}"}}],"usage":{usage}}}"#));
        Ok(())
    }
}

impl ChunkEncoder {
    fn call(&self, fields: &str) -> String {
        format!(r#"{{"tool_calls":[{{"index":{},{fields}}}]}}"#, self.calls.saturating_sub(1))
    }

    /// A message is read back as thinking, then text, then calls. Any other order is marked among the thinking.
    fn thinking_blocks(&self) -> Option<String> {
        let rank = |block: &Block| match block {
            Block::Thinking(_) => 0,
            Block::Text(_) => 1,
            Block::Call => 2,
        };
        let is_marked = !self.layout.is_sorted_by_key(rank);
        let blocks = self.layout.iter().filter_map(|block| match block {
            Block::Thinking(json) => Some(json.clone()),
            Block::Text(length) => is_marked.then(|| json!({ "type": "text", "length": length }).to_string()),
            Block::Call => is_marked.then(|| json!({ "type": "tool_use" }).to_string()),
        });
        (self.calls > 0 && self.layout.iter().any(|block| rank(block) == 0)).then(|| array(blocks))
    }
}

fn write_usage(usage: TokenUsage) -> Value {
    let mut json = json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input.saturating_add(usage.output),
        "prompt_tokens_details": { "cached_tokens": usage.cached_input },
    });
    if usage.cache_write > 0 {
        json["prompt_tokens_details"]["cache_write_tokens"] = usage.cache_write.into();
    }
    if usage.reasoning > 0 {
        json["completion_tokens_details"] = json!({ "reasoning_tokens": usage.reasoning });
    }
    json
}
