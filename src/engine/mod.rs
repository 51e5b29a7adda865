//! Runs calls on one thread of its own: route, queue, attempt, retry, fail over.

mod attempt;
mod attempt_record;
pub mod batch;
mod cache;
pub mod call;
mod circuit;
pub mod client;
mod dashboard;
pub mod event;
pub mod failure;
mod fault;
mod fleet;
mod keepers;
mod lane;
mod observe;
pub mod options;
pub mod probe;
pub mod runtime;
mod status;
mod stream;
mod upstream;
