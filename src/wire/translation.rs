//! Turns a provider's events into those of another format.
//!
//! Chat Completions may interleave the pieces of parallel calls, which the other formats cannot say. So one call is
//! passed on as it comes, and whatever interrupts it waits. The stop reason waits too, until the stream is known to be
//! whole: passed on at once, it would make a stream that is cut after it look complete.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::mem;

use indexmap::IndexMap;

use super::body::Body;
use super::catalog::ToolIds;
use super::classify::Refusal;
use super::format::{EventKind, EventReader, Format};
use super::ids::random_id;
use super::json::strings;
use super::neutral::{Decoder, Delta, Encoder};
use super::reply::broken;
use super::stop::Stop;
use super::usage::TokenUsage;

/// A translation may have to hold all that was said. This is far more than any token cap lets a model write.
const MOST_BYTES: usize = 128 << 20;

pub struct Translation {
    bytes: usize,
    provider: Box<dyn EventReader>,
    decoder: Box<dyn Decoder>,
    writer: Writer,
}

struct Writer {
    encoder: Box<dyn Encoder>,
    request: Body,
    has_started: bool,
    has_content: bool,
    live: Option<LiveCall>,
    held_calls: IndexMap<u64, HeldCall>,
    held_text: String,
    /// The ids of the calls so far, the request's too. Read at the first call.
    ids: Option<HashSet<String>>,
    stop: Stop,
}

struct LiveCall {
    index: u64,
    has_arguments: bool,
}

struct HeldCall {
    id: String,
    name: String,
    arguments: String,
}

/// A plain answer, by way of the events that would have streamed it.
pub fn translate_whole(
    answer: &str,
    from: &dyn Format,
    to: &dyn Format,
    request: &Body,
) -> Result<String, Box<Refusal>> {
    let unfinished = || broken("the reply was not a finished answer");
    let mut translation = Translation::between(from, to, request).ok_or_else(unfinished)?;
    let (mut assembler, mut end) = (to.answers().ok_or_else(unfinished)?.assembler(), None);
    let mut accept = |event: &str, kind| match kind {
        EventKind::Content | EventKind::Preamble if end.is_none() => assembler.push(event),
        EventKind::Done | EventKind::Failed(_) => _ = end.get_or_insert(kind),
        _ => {}
    };
    for event in from.answers().ok_or_else(unfinished)?.events_of(answer) {
        translation.read(&event, &mut accept);
    }
    translation.close(&mut accept);
    match end {
        Some(EventKind::Failed(refusal)) => Err(refusal),
        _ if translation.is_complete() => Ok(assembler.finish()),
        _ => Err(unfinished()),
    }
}

impl Translation {
    pub fn between(from: &dyn Format, to: &dyn Format, request: &Body) -> Option<Self> {
        let writer = Writer {
            encoder: to.answers()?.encoder(request),
            request: request.clone(),
            has_started: false,
            has_content: false,
            live: None,
            held_calls: IndexMap::new(),
            held_text: String::new(),
            ids: None,
            stop: Stop::End,
        };
        Some(Self { bytes: 0, provider: from.answers()?.event_reader(), decoder: from.translator()?.decoder(), writer })
    }
}

impl EventReader for Translation {
    fn read(&mut self, data: &str, emit: &mut dyn FnMut(&str, EventKind)) {
        self.bytes += data.len();
        if self.bytes > MOST_BYTES {
            return emit("", EventKind::Failed(broken(format!("the answer was longer than {} MiB", MOST_BYTES >> 20))));
        }
        let Self { provider, decoder, writer, .. } = self;
        let mut has_ended = false;
        provider.read(data, &mut |event, kind| {
            has_ended = matches!(kind, EventKind::Last | EventKind::Done);
            let kind = match kind {
                EventKind::Content | EventKind::Last => EventKind::Content,
                EventKind::Preamble | EventKind::Usage => EventKind::Preamble,
                EventKind::Done => return,
                other => return emit(event, other),
            };
            if kind == EventKind::Content {
                writer.has_content = true;
                emit("", EventKind::Working);
            }
            decoder.read(event, &mut |delta| writer.write(delta, &mut |event| emit(event, kind.clone())));
        });
        if has_ended {
            self.close(emit);
        }
    }

    fn close(&mut self, emit: &mut dyn FnMut(&str, EventKind)) {
        if !mem::take(&mut self.writer.has_content) {
            return emit("", EventKind::Done);
        }
        let mut on_event = |event: &str| emit(event, EventKind::Content);
        let stop = self.writer.release(&mut on_event);
        let ended = self.writer.encoder.finish(stop, self.provider.usage(), &mut on_event);
        emit("", ended.map_or_else(EventKind::Failed, |()| EventKind::Done));
    }

    fn is_complete(&self) -> bool {
        self.provider.is_complete()
    }

    fn usage(&self) -> Option<TokenUsage> {
        self.provider.usage()
    }
}

impl Writer {
    fn write(&mut self, delta: Delta, emit: &mut dyn FnMut(&str)) {
        let live = self.live.as_ref().map(|call| call.index);
        match delta {
            // Azure's first chunk has neither.
            Delta::Start { id: "", model: "" } => {}
            Delta::Start { .. } if self.has_started => {}
            Delta::Text("") | Delta::Refusal("") | Delta::Reasoning("") | Delta::Arguments { piece: "", .. } => {}
            Delta::Stop(stop) => self.stop = stop,
            Delta::Text(text) | Delta::Refusal(text) if live.is_some() => self.held_text.push_str(text),
            Delta::Call { index, id, name } if live.is_some() => {
                self.held_calls.insert(index, HeldCall { id: id.into(), name: name.into(), arguments: String::new() });
            }
            Delta::Call { index, id, name } => {
                let id = self.portable_id(id);
                self.live = Some(LiveCall { index, has_arguments: false });
                self.pass(Delta::Call { index, id: &id, name }, emit);
            }
            Delta::Arguments { index, piece } => match (&mut self.live, self.held_calls.get_mut(&index)) {
                (_, Some(held)) => held.arguments.push_str(piece),
                (Some(call), None) if call.index == index => {
                    call.has_arguments = true;
                    self.pass(delta, emit);
                }
                // The input of a tool that the provider runs itself.
                _ => {}
            },
            Delta::CallEnd { index } if live == Some(index) && self.held_calls.is_empty() => self.end_call(emit),
            Delta::CallEnd { .. } => {}
            _ => self.pass(delta, emit),
        }
    }

    fn pass(&mut self, delta: Delta, emit: &mut dyn FnMut(&str)) {
        if !mem::replace(&mut self.has_started, true) && !matches!(delta, Delta::Start { .. }) {
            self.encoder.write(Delta::Start { id: "", model: self.request.at("model").word() }, emit);
        }
        self.encoder.write(delta, emit);
    }

    fn end_call(&mut self, emit: &mut dyn FnMut(&str)) {
        let Some(LiveCall { index, has_arguments }) = self.live.take() else { return };
        if !has_arguments {
            self.pass(Delta::Arguments { index, piece: "{}" }, emit);
        }
        self.pass(Delta::CallEnd { index }, emit);
    }

    /// Writes what had to wait, and gives the stop reason.
    fn release(&mut self, emit: &mut dyn FnMut(&str)) -> Stop {
        if !self.has_started {
            self.pass(Delta::Reasoning(""), emit);
        }
        self.end_call(emit);
        for (index, HeldCall { id, name, arguments }) in mem::take(&mut self.held_calls) {
            self.write(Delta::Call { index, id: &id, name: &name }, emit);
            self.write(Delta::Arguments { index, piece: &arguments }, emit);
            self.end_call(emit);
        }
        let text = mem::take(&mut self.held_text);
        self.write(Delta::Text(&text), emit);
        // Gemini ends tool calls with "stop".
        match self.stop {
            Stop::End | Stop::ToolCalls if self.ids.is_some() => Stop::ToolCalls,
            Stop::ToolCalls => Stop::End,
            stop => stop,
        }
    }

    /// The caller will send this id back, perhaps untouched to a provider that refuses an odd or repeated one.
    fn portable_id(&mut self, id: &str) -> String {
        let earlier = || strings(self.request.json()).filter(|(name, _)| matches!(*name, "id" | "call_id"));
        let ids = self.ids.get_or_insert_with(|| earlier().map(|(_, id)| id.to_owned()).collect());
        if ToolIds::Word.accepts(id) && ids.insert(id.into()) { id.into() } else { random_id("call_") }
    }
}
