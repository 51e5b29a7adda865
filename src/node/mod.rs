//! The boundary to Node. `js/bridge/native.d.ts` describes it from the other side.

pub mod askings;
pub mod bridge;
pub mod call;
pub mod caller;
// napi registers nothing in a test build, so there all of it would look unused.
#[cfg(not(test))]
mod exports;
pub mod key_function;
pub mod message;
pub mod options;
pub mod outbox;
pub mod retry_handler;
pub mod submission;
pub mod task_queue;
