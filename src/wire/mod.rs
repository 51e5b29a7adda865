//! Bytes to meaning: the formats that providers speak, and what their replies say. Nothing here does I/O.
//!
//! A [`Dialect`] prepares a caller's [`Request`] for one provider, and the [`Reader`] that comes with it reads the reply.

mod apis;
mod body;
pub mod catalog;
mod chat;
pub mod classify;
mod cloud;
mod defaults;
mod dialect;
pub mod digest;
mod edits;
mod embeddings;
mod error_body;
mod format;
mod framing;
mod gemini;
pub mod headers;
mod ids;
pub mod json;
pub mod limit_signals;
mod messages;
mod models;
mod neutral;
pub mod prompt_cache;
mod quotes;
mod reader;
mod redact;
pub mod repair;
mod reply;
mod request;
mod responses;
pub mod sdk;
pub mod sdk_reply;
pub mod sse;
mod stop;
pub mod stored;
mod stream;
mod tokens;
mod tool_ids;
mod translation;
pub mod truncate;
mod usage;
mod vectors;

pub use apis::{APIS, Api};
pub use body::MAX_REQUEST_BYTES;
pub use chat::{NoText, answer_text, chunks_from_completion};
pub use dialect::{Dialect, Prepared};
pub use format::{KeyHeader, Outline};
pub use neutral::Untranslatable;
pub use reader::Reader;
pub use reply::{Answer, usage_in};
pub use request::{Operation, Request};
pub use stream::{Progress, StreamError, StreamReader};
pub use usage::TokenUsage;
pub use vectors::{Vectors, lift_vectors};
