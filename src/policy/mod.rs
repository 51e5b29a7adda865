//! Decisions as plain state machines. The time and the random generator are passed in; nothing here does I/O.

pub mod backoff;
pub mod breaker;
pub mod context;
pub mod fleet;
pub mod health;
pub mod hedge;
pub mod limiter;
pub mod outage;
pub mod retry_budget;
pub mod rolling;
