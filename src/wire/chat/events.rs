//! A chat stream is whole at `[DONE]`, or once every choice has finished.

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use super::calls::is_named;
use super::reply::Completion;
use crate::wire::body::place;
use crate::wire::format::{EventKind, EventReader};
use crate::wire::json::Object;
use crate::wire::reply::complaint;
use crate::wire::usage::TokenUsage;

/// Bounds what an endless stream can make this hold.
const MOST_CALLS: usize = 10_000;

#[derive(Default)]
pub struct Events {
    /// One bit for each choice; 128 is the most that OpenAI allows.
    seen: u128,
    finished: u128,
    is_done: bool,
    call_indexes: HashSet<u64>,
    latest_call: Option<u64>,
    /// The latest chunk, if it had to be changed.
    mended: Option<String>,
    usage: Option<TokenUsage>,
}

impl Events {
    pub fn judge(&mut self, data: &str) -> EventKind {
        if data == "[DONE]" {
            self.is_done = true;
            return EventKind::Done;
        }
        let chunk = match Completion::read(data) {
            Ok(chunk) => chunk,
            Err(refusal) => return EventKind::Failed(refusal),
        };
        self.usage = chunk.usage.or(self.usage);
        let mut has_content = false;
        for (position, choice) in chunk.choices.iter().enumerate() {
            let bit = 1 << choice.at("index").count().unwrap_or(position as u64).min(127);
            let is_finished = !choice.at("finish_reason").word().is_empty();
            self.seen |= bit;
            self.finished |= if is_finished { bit } else { 0 };
            // Any field but the role counts, so that a new kind of output is never held back.
            let delta = choice.at("delta").object();
            let has_delta = delta.0.iter().any(|(name, it)| *name != "role" && !it.is_blank());
            for piece in delta.at("tool_calls").items() {
                self.check_call(&piece.object(), data);
            }
            has_content |= is_finished || has_delta || choice.has("text");
        }
        let has_choices = chunk.fields.at("choices").listed().is_some();
        if !has_choices && let Some(refusal) = complaint(&chunk.fields, data) {
            return EventKind::Failed(refusal);
        }
        match chunk.usage {
            _ if has_content => EventKind::Content,
            Some(_) => EventKind::Usage,
            None if has_choices => EventKind::Preamble,
            None => EventKind::KeepAlive,
        }
    }

    /// Some servers send the last of a call's arguments under the next index. Any reader would take that for a call.
    fn check_call(&mut self, piece: &Object, chunk: &str) {
        let Some(index) = piece.at("index").count() else { return };
        let is_stray = !self.call_indexes.contains(&index) && !piece.has("id") && !is_named(piece);
        match self.latest_call {
            Some(latest) if is_stray && !piece.at("function").at("arguments").is_blank() => {
                let mut mended = chunk.to_owned();
                mended.replace_range(place(chunk, piece.at("index").0), &latest.to_string());
                self.mended = Some(mended);
            }
            _ if self.call_indexes.len() < MOST_CALLS => {
                self.call_indexes.insert(index);
                self.latest_call = Some(index);
            }
            _ => self.latest_call = None,
        }
    }
}

impl EventReader for Events {
    fn read(&mut self, data: &str, emit: &mut dyn FnMut(&str, EventKind)) {
        let kind = self.judge(data);
        emit(self.mended.take().as_deref().unwrap_or(data), kind);
    }

    fn is_complete(&self) -> bool {
        self.is_done || (self.seen != 0 && self.seen == self.finished)
    }

    fn usage(&self) -> Option<TokenUsage> {
        self.usage
    }
}
