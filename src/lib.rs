//! Keeps LLM calls answered through 429s and outages. `docs/architecture.md` maps the modules.

pub mod monitor;
pub mod policy;
pub mod provider;
