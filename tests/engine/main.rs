//! The real engine against scripted providers, on a paused clock: minutes of calls take milliseconds.

mod batches;
mod budgets;
mod circuits;
mod keys;
mod overload;
mod pools;
mod prompt_caches;
mod queue;
mod silence;
mod tenants;
mod timeouts;

#[path = "../support/mod.rs"]
mod support;
