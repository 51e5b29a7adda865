//! Keeps LLM calls answered through 429s and outages. `docs/architecture.md` maps the modules.

pub mod engine;
pub mod monitor;
mod node;
pub mod policy;
pub mod provider;
