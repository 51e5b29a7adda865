//! Bytes to meaning: the formats that providers speak, and what their replies say. Nothing here does I/O.

pub mod adapt;
pub mod answer;
pub mod anthropic;
pub mod assemble;
pub mod catalog;
pub mod chunks;
pub mod classify;
mod draft;
pub mod endpoint;
mod envelope;
mod error_body;
pub mod limit_signals;
mod redact;
pub mod request;
mod scan;
pub mod sdk;
pub mod sse;
pub mod text;
mod tool_ids;
pub mod truncate;
pub mod vectors;
pub mod write;
