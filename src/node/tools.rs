//! The queue and the retries for functions that JavaScript runs. Results are plain numbers, as these are called
//! once or twice for every such function.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use napi::bindgen_prelude::{FnArgs, Function};
use napi::{Env, Result};
use napi_derive::napi;

use super::invalid;
use super::port::Port;
use crate::engine::options::{DEFAULT_PRIORITY, rank};
use crate::engine::retry_handler::{self, Verdict};
use crate::engine::task_queue::{self, Entry};
use crate::monitor::millis;

type IdAndPriority = FnArgs<(u32, Option<f64>)>;

#[napi]
pub struct TaskQueue {
    inner: Rc<RefCell<task_queue::TaskQueue>>,
}

#[napi]
impl TaskQueue {
    #[napi(constructor, catch_unwind)]
    pub fn new(port: &Port, options: String) -> Result<Self> {
        let queue = task_queue::TaskQueue::new(port.inner.clone(), &options).map_err(invalid)?;
        Ok(Self { inner: Rc::new(queue.into()) })
    }

    #[napi(catch_unwind)]
    pub fn size(&self) -> u32 {
        self.inner.borrow().size() as u32
    }

    /// Takes an id and a priority, and gives 0 to start now, -1 if the queue is full, else the arrival number.
    /// This and `finisher` are closures because napi's checks of a method's receiver would double their cost.
    #[napi(catch_unwind)]
    pub fn enqueuer<'env>(&self, env: &'env Env) -> Result<Function<'env, IdAndPriority, f64>> {
        let queue = self.inner.clone();
        env.create_function_from_closure("enqueue", move |call| {
            let priority = rank(call.get::<Option<f64>>(1)?.unwrap_or(DEFAULT_PRIORITY)).map_err(invalid)?;
            Ok(match queue.borrow_mut().enqueue(call.get(0)?, priority) {
                Entry::StartNow => 0.0,
                Entry::Full => -1.0,
                Entry::Waiting(arrival) => arrival as f64,
            })
        })
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self, arrival: f64, priority: Option<f64>) -> Result<bool> {
        Ok(self.inner.borrow().cancel(rank(priority.unwrap_or(DEFAULT_PRIORITY)).map_err(invalid)?, arrival as u64))
    }

    #[napi(catch_unwind)]
    pub fn started(&self) {
        self.inner.borrow().started();
    }

    /// Gives the id of this queue's next function if that may start at once, else 0.
    #[napi(catch_unwind)]
    pub fn finisher<'env>(&self, env: &'env Env) -> Result<Function<'env, (), u32>> {
        let queue = self.inner.clone();
        env.create_function_from_closure("finished", move |_| Ok(queue.borrow().finished().unwrap_or(0)))
    }
}

#[napi]
pub struct RetryHandler {
    inner: retry_handler::RetryHandler,
}

#[napi]
impl RetryHandler {
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String) -> Result<Self> {
        Ok(Self { inner: retry_handler::RetryHandler::new(&options).map_err(invalid)? })
    }

    #[napi(catch_unwind)]
    pub fn begin(&mut self, id: u32) -> bool {
        self.inner.begin(Instant::now(), id)
    }

    /// An id is an attempt that began while the circuit was closed; a negative one is a success.
    #[napi(catch_unwind)]
    pub fn replay(&mut self, journal: &[i32], length: u32) {
        let now = Instant::now();
        for &entry in journal.iter().take(length as usize) {
            match u32::try_from(entry) {
                Ok(id) => _ = self.inner.begin(now, id),
                Err(_) => self.inner.succeeded(now, entry.unsigned_abs()),
            }
        }
    }

    #[napi(catch_unwind)]
    pub fn ended(&mut self, id: u32) {
        self.inner.ended(Instant::now(), id);
    }

    /// The milliseconds to wait, -1 if the error is not retried, or -2 if the attempts have run out.
    #[napi(catch_unwind)]
    pub fn failed(&mut self, id: u32, attempts: u32, status: Option<u32>) -> f64 {
        match self.inner.failed(Instant::now(), id, attempts, status) {
            Verdict::RetryIn(delay) => millis(delay),
            Verdict::NotRetried => -1.0,
            Verdict::Exhausted => -2.0,
        }
    }

    /// 0 closed, 1 half-open, 2 open.
    #[napi(catch_unwind)]
    pub fn state(&self) -> u32 {
        self.inner.breaker.state() as u32
    }

    /// Turns the circuit half-open if its time has come; else gives the milliseconds until then.
    #[napi(catch_unwind)]
    pub fn tick(&mut self) -> Option<f64> {
        let now = Instant::now();
        self.inner.breaker.tick(now);
        self.inner.breaker.reopens_at().map(|at| millis(at - now))
    }
}
