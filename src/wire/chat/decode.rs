//! Chunks as deltas.

use super::calls::Calls;
use crate::wire::json::{Object, Raw, escape};
use crate::wire::neutral::{Decoder, Delta};
use crate::wire::stop::Stop;

#[derive(Default)]
pub struct ChunkDecoder {
    calls: Calls,
    started_calls: usize,
}

impl Decoder for ChunkDecoder {
    fn read(&mut self, event: &str, on_delta: &mut dyn FnMut(Delta)) {
        let chunk = Raw(event).object();
        on_delta(Delta::Start { id: chunk.at("id").word(), model: chunk.at("model").word() });
        let Some(choice) = chunk.at("choices").items().first().map(|choice| choice.object()) else { return };
        let delta = choice.at("delta").object();
        on_delta(Delta::Text(delta.at("content").word()));
        for part in delta.at("content").items() {
            on_delta(Delta::Text(part.at("text").word()));
        }
        on_delta(Delta::Refusal(delta.at("refusal").word()));
        for piece in delta.at("tool_calls").items() {
            self.read_call(&piece.object(), on_delta);
        }
        if choice.has("finish_reason") {
            on_delta(Delta::Stop(Stop::of(choice.at("finish_reason").word())));
        }
    }
}

impl ChunkDecoder {
    fn read_call(&mut self, piece: &Object, on_delta: &mut dyn FnMut(Delta)) {
        let (place, function) = (self.calls.place(piece), piece.at("function").object());
        let index = place as u64;
        if place >= self.started_calls && function.has("name") {
            self.started_calls = place + 1;
            on_delta(Delta::Call { index, id: piece.at("id").word(), name: function.at("name").word() });
        }
        match function.at("arguments") {
            // llama.cpp has sent them parsed.
            parsed if parsed.is_object() => on_delta(Delta::Arguments { index, piece: &escape(parsed.0) }),
            text => on_delta(Delta::Arguments { index, piece: text.word() }),
        }
    }
}
