//! Decisions as plain state machines. The time and the random generator are passed in; nothing here does I/O.

pub mod access;
pub mod backoff;
pub mod breaker;
pub mod budget;
pub mod congestion;
pub mod context;
pub mod failover;
pub mod fairness;
pub mod fleet;
pub mod health;
pub mod hedge;
pub mod latency;
pub mod limiter;
pub mod pool;
pub mod prompt_cache;
pub mod retry_budget;
pub mod rolling;
pub mod shedding;
pub mod silence;
pub mod streak;
pub mod timeout;
pub mod usual_output;
