//! The wire: HTTP, the dialects that providers speak, and what their replies mean.

pub mod answer;
pub mod assemble;
pub mod chunks;
pub mod classify;
mod envelope;
mod error_body;
mod redact;
mod scan;
pub mod sse;
pub mod vectors;
