//! Gives a conversation's tool calls ids that the next provider accepts.
//!
//! Each provider has its own rule for ids, and some write empty ones or use the same id in every turn.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use super::catalog::ToolIds;

impl ToolIds {
    pub fn accepts(self, id: &str) -> bool {
        match self {
            ToolIds::Any => true,
            ToolIds::UpTo40 => (1..=40).contains(&id.len()),
            ToolIds::NineAlphanumerics => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            ToolIds::Word => {
                (1..=64).contains(&id.len())
                    && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            }
        }
    }

    /// Replaces ids that are refused or repeated, in each call and in the result that answers it.
    pub fn apply(self, messages: &mut [Value]) {
        if self == ToolIds::Any {
            return;
        }
        let mut ids = IdRewriter::new(self);
        for message in messages.iter_mut().filter(|message| message.is_object()) {
            if let Some(calls) = message.get_mut("tool_calls").and_then(Value::as_array_mut) {
                ids.start_turn();
                for call in calls.iter_mut().filter(|call| call.is_object()) {
                    call["id"] = ids.call(call["id"].as_str().unwrap_or_default()).into();
                }
            } else if message["role"] == "tool" {
                message["tool_call_id"] = ids.result(message["tool_call_id"].as_str().unwrap_or_default()).into();
            }
        }
    }
}

/// Walks a conversation from its start.
pub struct IdRewriter {
    rule: ToolIds,
    used: HashSet<String>,
    /// The new ids of the latest turn's calls, by their old ones.
    unanswered: HashMap<String, VecDeque<String>>,
}

impl IdRewriter {
    pub(super) fn new(rule: ToolIds) -> Self {
        Self { rule, used: HashSet::new(), unanswered: HashMap::new() }
    }

    pub fn start_turn(&mut self) {
        // A new map, as clearing one takes as long as the largest turn so far.
        self.unanswered = HashMap::new();
    }

    pub fn call(&mut self, old: &str) -> String {
        let new =
            if self.rule.accepts(old) && !self.used.contains(old) { old.into() } else { fresh(old, self.used.len()) };
        self.used.insert(new.clone());
        self.unanswered.entry(old.into()).or_default().push_back(new.clone());
        new
    }

    pub fn result(&mut self, old: &str) -> String {
        self.unanswered.get_mut(old).and_then(VecDeque::pop_front).unwrap_or_else(|| old.into())
    }
}

/// Nine alphanumerics suit every provider. They are the same from call to call, which keeps prompt caches warm.
fn fresh(old: &str, ordinal: usize) -> String {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let mut hasher = DefaultHasher::new();
    (old, ordinal).hash(&mut hasher);
    let hash = hasher.finish();
    (0..9).map(|place| char::from(DIGITS[(hash / 62u64.pow(place) % 62) as usize])).collect()
}
