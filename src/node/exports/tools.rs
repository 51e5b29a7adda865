//! The queue and the retries for functions that JavaScript runs.

use std::time::Instant;

use napi::{Either, Result};
use napi_derive::napi;

use super::bridge::JsBridge;
use super::convert::invalid;
use crate::engine::config::DEFAULT_PRIORITY;
use crate::monitor::millis;
use crate::node::options::rank;
use crate::node::retry_handler::{RetryHandler, Verdict};
use crate::node::task_queue::{Entry, TaskQueue};
use crate::policy::breaker::CircuitState;

#[napi(js_name = "TaskQueue")]
pub struct JsTaskQueue {
    inner: TaskQueue,
}

#[napi]
impl JsTaskQueue {
    #[napi(constructor, catch_unwind)]
    pub fn new(bridge: &JsBridge, options: String) -> Result<Self> {
        Ok(Self { inner: TaskQueue::new(bridge.inner.clone(), &options).map_err(invalid)? })
    }

    #[napi(catch_unwind)]
    pub fn size(&self) -> u32 {
        self.inner.size() as u32
    }

    /// Its arrival number if it must wait, else whether it may start: not if the queue is full.
    #[napi(catch_unwind)]
    pub fn enqueue(&mut self, id: u32, priority: Option<f64>) -> Result<Either<f64, bool>> {
        Ok(match self.inner.enqueue(id, rank_of(priority)?) {
            Entry::Waiting(arrival) => Either::A(arrival as f64),
            Entry::StartNow => Either::B(true),
            Entry::Full => Either::B(false),
        })
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self, arrival: f64, priority: Option<f64>) -> Result<bool> {
        Ok(self.inner.cancel(rank_of(priority)?, arrival as u64))
    }

    #[napi(catch_unwind)]
    pub fn started(&self) {
        self.inner.started();
    }

    #[napi(catch_unwind)]
    pub fn finished(&self) -> Option<u32> {
        self.inner.finished()
    }
}

fn rank_of(priority: Option<f64>) -> Result<u32> {
    priority.map_or(Ok(DEFAULT_PRIORITY), rank).map_err(invalid)
}

#[napi(js_name = "RetryHandler")]
pub struct JsRetryHandler {
    inner: RetryHandler,
}

#[napi]
impl JsRetryHandler {
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String) -> Result<Self> {
        Ok(Self { inner: RetryHandler::new(&options).map_err(invalid)? })
    }

    #[napi(catch_unwind)]
    pub fn begin(&mut self, id: u32) -> bool {
        self.inner.begin(Instant::now(), id)
    }

    #[napi(catch_unwind)]
    pub fn succeeded(&mut self, id: u32) {
        self.inner.succeeded(Instant::now(), id);
    }

    #[napi(catch_unwind)]
    pub fn ended(&mut self, id: u32) {
        self.inner.ended(Instant::now(), id);
    }

    /// The milliseconds to wait, or why there is no retry.
    #[napi(catch_unwind)]
    pub fn failed(&mut self, id: u32, attempts: u32, status: Option<u32>) -> Either<f64, &'static str> {
        match self.inner.failed(Instant::now(), id, attempts, status) {
            Verdict::RetryIn(delay) => Either::A(millis(delay)),
            Verdict::NotRetried => Either::B("notRetried"),
            Verdict::Exhausted => Either::B("exhausted"),
        }
    }

    #[napi(catch_unwind)]
    pub fn state(&self) -> &'static str {
        match self.inner.breaker.state() {
            CircuitState::Closed => "closed",
            CircuitState::HalfOpen => "halfOpen",
            CircuitState::Open => "open",
        }
    }

    /// Turns the circuit half-open if its time has come; else gives the milliseconds until then.
    #[napi(catch_unwind)]
    pub fn tick(&mut self) -> Option<f64> {
        let now = Instant::now();
        self.inner.breaker.tick(now);
        self.inner.breaker.reopens_at().map(|at| millis(at - now))
    }
}
