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
                !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            }
        }
    }

    /// Replaces ids that are refused or repeated, in each call and in the result that answers it.
    pub fn apply(self, messages: &mut [Value]) {
        if self == ToolIds::Any {
            return;
        }
        let mut used = HashSet::new();
        let mut unanswered: HashMap<String, VecDeque<String>> = HashMap::new();
        for message in messages.iter_mut().filter_map(Value::as_object_mut) {
            if let Some(calls) = message.get_mut("tool_calls").and_then(Value::as_array_mut) {
                // A new map, as clearing one takes as long as the largest turn so far.
                unanswered = HashMap::new();
                for call in calls.iter_mut().filter_map(Value::as_object_mut) {
                    let old = call.get("id").and_then(Value::as_str).unwrap_or_default().to_owned();
                    let new =
                        if self.accepts(&old) && !used.contains(&old) { old.clone() } else { fresh(&old, used.len()) };
                    used.insert(new.clone());
                    call.insert("id".into(), new.clone().into());
                    unanswered.entry(old).or_default().push_back(new);
                }
            } else if message.get("role").is_some_and(|role| role == "tool") {
                let old = message.get("tool_call_id").and_then(Value::as_str).unwrap_or_default();
                if let Some(new) = unanswered.get_mut(old).and_then(VecDeque::pop_front) {
                    message.insert("tool_call_id".into(), new.into());
                }
            }
        }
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
