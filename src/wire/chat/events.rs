//! A chat stream is whole at `[DONE]`, or once every choice has finished.

#[cfg(test)]
mod tests;

use super::reply::Completion;
use crate::wire::format::{EventKind, EventReader};
use crate::wire::reply::complaint;
use crate::wire::usage::TokenUsage;

#[derive(Default)]
pub struct Events {
    /// One bit for each choice; 128 is the most that OpenAI allows.
    seen: u128,
    finished: u128,
    is_done: bool,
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
            let has_delta = choice.at("delta").fields().iter().any(|(name, it)| *name != "role" && !it.is_blank());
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
}

impl EventReader for Events {
    fn read(&mut self, data: &str, emit: &mut dyn FnMut(&str, EventKind)) {
        emit(data, self.judge(data));
    }

    fn is_complete(&self) -> bool {
        self.is_done || (self.seen != 0 && self.seen == self.finished)
    }

    fn usage(&self) -> Option<TokenUsage> {
        self.usage
    }
}
