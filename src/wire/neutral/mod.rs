//! The one model in which formats meet, so that N formats cost N readers and N writers, not N x N translators.

mod conversation;
mod delta;
mod values;

pub use conversation::{Content, Conversation, Media, Output, Part, Role, Schema, Tool, ToolChoice, Turn};
pub use delta::{Decoder, Delta, Encoder, FALLBACK_ID};
pub use values::{Untranslatable, items, locate, object, set_inner, take, take_text, unknown_type, untranslatable};
