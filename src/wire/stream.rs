//! Turns a stream's bytes into the caller's events, and tells a whole stream from one that was cut.

#[cfg(test)]
mod tests;

use std::mem;

use super::classify::Refusal;
use super::format::{Assembler, EventKind, EventReader, is_keep_alive};
use super::framing::Framing;
use super::json;
use super::sse::SseParser;
use super::tokens;
use super::usage::TokenUsage;

/// The most that one event may hold, and a stream that is put together.
const MAX_BYTES: usize = 128 << 20;

/// What some bytes held.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Content,
    /// Nothing for the caller yet, but the model writes reasoning that cannot be translated.
    Working,
    /// Only a sign of life: a ping, a comment, a preamble or part of an event.
    KeepAlive,
}

#[derive(Debug, PartialEq)]
pub enum StreamError {
    Refused(Box<Refusal>),
    /// The stream ended before its answer did.
    Cut,
    TooLarge,
}

pub struct StreamReader {
    parser: SseParser,
    events: Box<dyn EventReader>,
    output: Output,
}

struct Output {
    unsent: String,
    framing: Framing,
    hides_usage: bool,
    /// Dropped when the stream outgrows what a plain answer may be.
    assembler: Option<Box<dyn Assembler>>,
    bytes: usize,
    /// Reading each event's text costs time, so without a price an event counts as one token.
    weighs_events: bool,
    tokens: f64,
    progress: Progress,
    has_ended: bool,
    end: Option<Result<(), StreamError>>,
}

impl StreamReader {
    pub(super) fn new(
        events: Box<dyn EventReader>,
        assembler: Box<dyn Assembler>,
        framing: Framing,
        hides_usage: bool,
    ) -> Self {
        let output = Output {
            unsent: String::new(),
            framing,
            hides_usage,
            assembler: Some(assembler),
            bytes: 0,
            weighs_events: false,
            tokens: 0.0,
            progress: Progress::KeepAlive,
            has_ended: false,
            end: None,
        };
        Self { parser: SseParser::new(MAX_BYTES), events, output }
    }

    pub(super) fn weighing_events(mut self, weighs_events: bool) -> Self {
        self.output.weighs_events = weighs_events;
        self
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Progress {
        let Self { parser, events, output } = self;
        if !output.has_ended && parser.feed(bytes, &mut |data| output.read(data, events.as_mut())).is_err() {
            output.finish(Err(StreamError::TooLarge));
        }
        output.progress()
    }

    /// The body has ended or broken, or is given up. Its last event may lack a blank line.
    pub fn close(&mut self) -> Progress {
        let Self { parser, events, output } = self;
        parser.finish(&mut |data| {
            // Half an event is a cut, not something that the provider said.
            if data.trim() == "[DONE]" || json::parse(data).is_some() {
                output.read(data, events.as_mut());
            }
        });
        if events.is_complete() && !output.has_ended {
            events.close(&mut |event, kind| output.accept(event, kind));
        }
        output.finish(if events.is_complete() { Ok(()) } else { Err(StreamError::Cut) });
        output.progress()
    }

    pub fn take_output(&mut self) -> String {
        mem::take(&mut self.output.unsent)
    }

    pub fn output_len(&self) -> usize {
        self.output.unsent.len()
    }

    /// Gives the end once.
    pub fn take_end(&mut self) -> Option<Result<(), StreamError>> {
        self.output.end.take()
    }

    pub fn has_ended(&self) -> bool {
        self.output.has_ended
    }

    /// Whether the end that is yet to be taken is a failure.
    pub fn has_failed(&self) -> bool {
        matches!(self.output.end, Some(Err(_)))
    }

    /// Whether the answer would be whole if nothing more came.
    pub fn is_complete(&self) -> bool {
        self.events.is_complete() && !self.has_failed()
    }

    pub fn usage(&self) -> Option<TokenUsage> {
        self.events.usage()
    }

    /// An estimate of the answer so far, for a stream that ends without its usage.
    pub fn output_tokens(&self) -> u64 {
        self.output.tokens.ceil() as u64
    }

    /// The events put together, as a plain call would have been answered.
    pub fn completion(&self) -> Option<String> {
        self.output.assembler.as_ref().map(|assembler| assembler.finish())
    }
}

impl Output {
    fn read(&mut self, data: &str, events: &mut dyn EventReader) {
        let data = data.trim();
        if !self.has_ended && !data.is_empty() && !data.starts_with(':') && !is_keep_alive(data) {
            events.read(data, &mut |data, kind| self.accept(data, kind));
        }
    }

    fn accept(&mut self, data: &str, kind: EventKind) {
        if matches!(kind, EventKind::Content | EventKind::Working) {
            self.tokens += if self.weighs_events { tokens::written(data).max(1.0) } else { 1.0 };
        }
        match kind {
            _ if self.has_ended => return,
            EventKind::KeepAlive => return,
            EventKind::Done => return self.finish(Ok(())),
            EventKind::Failed(refusal) => return self.finish(Err(StreamError::Refused(refusal))),
            EventKind::Working if self.progress == Progress::Content => return,
            EventKind::Working => return self.progress = Progress::Working,
            EventKind::Content | EventKind::Last => self.progress = Progress::Content,
            EventKind::Preamble | EventKind::Usage => {}
        }
        self.bytes = self.bytes.saturating_add(data.len());
        self.assembler.take_if(|_| self.bytes > MAX_BYTES);
        if let Some(assembler) = &mut self.assembler {
            assembler.push(data);
        }
        if !(self.hides_usage && kind == EventKind::Usage) {
            self.framing.write(data, &mut self.unsent);
        }
        if kind == EventKind::Last {
            self.finish(Ok(()));
        }
    }

    /// The first outcome stands: vLLM sends `[DONE]` even after an error.
    fn finish(&mut self, end: Result<(), StreamError>) {
        if !mem::replace(&mut self.has_ended, true) {
            if end.is_ok() {
                self.framing.end(&mut self.unsent);
            }
            self.end = Some(end);
        }
    }

    fn progress(&mut self) -> Progress {
        mem::replace(&mut self.progress, Progress::KeepAlive)
    }
}
