//! Keeps a stream that was cut, or that failed after its 200, from ending as if it were whole.

use super::answer::{Shape, TokenUsage};
use super::classify::{Refusal, classify};
use super::envelope::Envelope;

/// `Content` and `Preamble` mean that the event is exactly one JSON object.
#[derive(Debug, PartialEq)]
pub enum Chunk {
    /// Text, reasoning, a refusal, a tool call, audio or a finish reason.
    Content,
    /// Valid, but nothing that would be lost by starting again: a role, empty choices, usage.
    Preamble,
    /// A keep-alive: neither progress nor a chunk to pass on.
    Skip,
    Done,
    Failed(Box<Refusal>),
}

/// Judges the events of one stream, in order.
pub struct ChunkReader {
    shape: Shape,
    state: State,
    usage: Option<TokenUsage>,
}

#[derive(Clone, Copy)]
enum State {
    Open,
    /// A `/responses` stream before its last event.
    Responding,
    /// One bit for each choice.
    Choosing {
        seen: u128,
        finished: u128,
    },
    /// A kind of stream whose last event is not known, so that any end must do.
    Foreign,
    Complete,
    Failed,
}

impl ChunkReader {
    pub fn new(shape: Shape) -> Self {
        Self { shape, state: State::Open, usage: None }
    }

    pub fn read(&mut self, data: &str) -> Chunk {
        let Some(envelope) = Envelope::read(data) else {
            return match data.trim() {
                "[DONE]" => self.enter(State::Complete, Chunk::Done),
                text if text.is_empty() || text.starts_with(':') || is_keep_alive(text) => Chunk::Skip,
                _ => self.fail(classify(200, data)),
            };
        };
        self.usage = envelope.usage.or(self.usage);
        if let Some(refusal) = envelope.failure(data) {
            return self.fail(refusal);
        }
        if let Some(choices) = &envelope.choices {
            let (seen, finished) = match self.state {
                State::Choosing { seen, finished } => (seen | choices.seen, finished | choices.finished),
                _ => (choices.seen, choices.finished),
            };
            let chunk = if choices.has_delta || choices.finished != 0 { Chunk::Content } else { Chunk::Preamble };
            return self.enter(State::Choosing { seen, finished }, chunk);
        }
        if is_keep_alive(envelope.kind) {
            return Chunk::Skip;
        }
        if self.shape == Shape::Other {
            return self.read_other(envelope.kind);
        }
        match envelope.complaint(data) {
            Some(refusal) => self.fail(refusal),
            None if envelope.usage.is_some() => Chunk::Preamble,
            None => Chunk::Skip,
        }
    }

    /// Whether the answer would be whole if the stream ended now.
    pub fn is_complete(&self) -> bool {
        match self.state {
            State::Complete | State::Foreign => true,
            State::Choosing { seen, finished } => seen != 0 && seen == finished,
            State::Open | State::Responding | State::Failed => false,
        }
    }

    pub fn usage(&self) -> Option<TokenUsage> {
        self.usage
    }

    fn read_other(&mut self, kind: &str) -> Chunk {
        match kind.strip_prefix("response.") {
            Some("failed") => self.fail(Refusal::broken("the provider reported that the response failed")),
            Some("completed" | "incomplete") => self.enter(State::Complete, Chunk::Content),
            Some(
                "created"
                | "queued"
                | "in_progress"
                | "output_item.added"
                | "content_part.added"
                | "reasoning_summary_part.added",
            ) => self.enter(State::Responding, Chunk::Preamble),
            Some(_) => self.enter(State::Responding, Chunk::Content),
            None if matches!(self.state, State::Open) => self.enter(State::Foreign, Chunk::Content),
            None => Chunk::Content,
        }
    }

    fn fail(&mut self, refusal: Refusal) -> Chunk {
        self.state = State::Failed;
        Chunk::Failed(Box::new(refusal))
    }

    /// An outcome stands: vLLM sends `[DONE]` even after an error.
    fn enter(&mut self, state: State, chunk: Chunk) -> Chunk {
        if !matches!(self.state, State::Complete | State::Failed) {
            self.state = state;
        }
        chunk
    }
}

fn is_keep_alive(word: &str) -> bool {
    matches!(word, "ping" | "keepalive" | "keep-alive")
}

#[cfg(test)]
mod tests;
