//! Keeps LLM calls answered through 429s and outages. `docs/architecture.md` maps the modules.

pub mod engine;
pub mod monitor;
pub mod net;
pub mod node;
pub mod policy;
pub mod wire;
