//! An answer, in no provider's words: the pieces in which it is streamed. A plain answer is translated as a stream too,
//! so the two cannot differ.

use crate::wire::classify::Refusal;
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

/// The id in the `Start` of what a fallback says.
pub const FALLBACK_ID: &str = "llm-breakwater-fallback";

/// Text is the inside of a JSON string, escapes and all, so an emoji that is split across two pieces comes out whole.
#[derive(Clone, Copy, Debug)]
pub enum Delta<'a> {
    Start {
        id: &'a str,
        model: &'a str,
    },
    Text(&'a str),
    Refusal(&'a str),
    Reasoning(&'a str),
    /// One of Claude's signed blocks, whole, as JSON.
    Thinking(&'a str),
    /// `index` is any number that tells this call from the others.
    Call {
        index: u64,
        id: &'a str,
        name: &'a str,
    },
    Arguments {
        index: u64,
        piece: &'a str,
    },
    CallEnd {
        index: u64,
    },
    Stop(Stop),
}

/// Reads the events that a format's `EventReader` has passed.
pub trait Decoder: Send {
    fn read(&mut self, event: &str, on_delta: &mut dyn FnMut(Delta));
}

/// Gets one `Start` first, then each call's pieces together, and no `Stop` but through `finish`.
pub trait Encoder: Send {
    fn write(&mut self, delta: Delta, emit: &mut dyn FnMut(&str));

    fn finish(&mut self, stop: Stop, usage: Option<TokenUsage>, emit: &mut dyn FnMut(&str))
    -> Result<(), Box<Refusal>>;
}
