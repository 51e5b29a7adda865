//! Runs calls on one thread of its own: route, queue, attempt, retry, fail over.

mod attempt;
pub mod batch;
mod cache;
pub mod call;
mod circuit;
pub mod client;
mod failure;
mod fault;
mod lane;
mod message;
pub mod options;
pub mod port;
pub mod probe;
pub mod retry_handler;
mod runtime;
mod status;
mod stream;
pub mod task_queue;
mod upstream;
