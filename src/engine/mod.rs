//! Runs calls on one thread of its own: route, queue, attempt, retry, fail over.

mod attempt;
mod attempt_record;
pub mod batch;
mod cache;
pub mod call;
mod circuit;
pub mod client;
mod dashboard;
mod failure;
mod fault;
mod fleet;
mod keepers;
mod lane;
pub mod lot;
mod message;
mod observe;
pub mod options;
pub mod port;
pub mod probe;
pub mod retry_handler;
mod runtime;
mod status;
mod stream;
pub mod task_queue;
mod upstream;
