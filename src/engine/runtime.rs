//! One thread serves the sockets of every client and worker thread in the process. A call needs some microseconds of
//! it, and handing work between several threads would cost more than that. Long work goes elsewhere.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use crate::policy::timeout;

/// A body of this size takes some tenths of a millisecond to parse or translate.
const LARGE_BYTES: usize = 128 << 10;
/// Two, so that one huge body does not hold up all large ones; no more, so that the sockets' thread keeps a core.
static LONG_WORK: Semaphore = Semaphore::const_new(2);
const RESTART_AFTER: Duration = Duration::from_millis(100);

static RUNTIME: OnceLock<Result<Handle, String>> = OnceLock::new();

/// The thread is never joined, so it does not keep the process alive.
pub fn start() -> Result<(), String> {
    let started = RUNTIME.get_or_init(|| {
        let spawn = || -> std::io::Result<Handle> {
            let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(8).build()?;
            let handle = runtime.handle().clone();
            let serve = move || runtime.block_on(std::future::pending::<()>());
            std::thread::Builder::new().name("llm-breakwater".into()).spawn(serve)?;
            Ok(handle)
        };
        spawn().map_err(|error| format!("llm-breakwater could not start its thread: {error}"))
    });
    started.as_ref().map(drop).map_err(String::clone)
}

/// On the current runtime, such as a test's; from any other thread, on the one that `start` made.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
    let handle = Handle::try_current().ok().or_else(|| RUNTIME.get()?.clone().ok());
    handle.expect("the runtime has been started").spawn(task).abort_handle()
}

/// The runtime's clock, which a test may have paused.
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// With no time given, it never ends.
pub async fn sleep_until(at: Option<Instant>) {
    match at {
        Some(at) => tokio::time::sleep_until(at.into()).await,
        None => std::future::pending().await,
    }
}

/// Ends a moment after `due`, so that what has arrived by then can still be read. True if the process was frozen.
pub async fn expiry(due: Instant) -> bool {
    tokio::time::sleep_until(due.into()).await;
    let late = now() - due;
    tokio::time::sleep(timeout::grace(late)).await;
    timeout::was_frozen(late)
}

/// Does `work` on a body of so many bytes: here if that is small, else on another thread.
pub async fn offload<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes < LARGE_BYTES {
        return work();
    }
    let elsewhere = async {
        let turn = LONG_WORK.acquire().await;
        tokio::task::spawn_blocking(move || (work(), drop(turn)).0).await
    };
    Box::pin(elsewhere).await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}

/// Runs a background task to its end, and starts it anew if it panics: calls may be waiting for it.
pub async fn supervise<Task: Future<Output = ()>>(task: impl Fn() -> Task) {
    while AssertUnwindSafe(task()).catch_unwind().await.is_err() {
        tokio::time::sleep(RESTART_AFTER).await;
    }
}

/// Background tasks that end together.
#[derive(Default)]
pub struct Tasks(Mutex<TaskList>);

#[derive(Default)]
struct TaskList {
    running: Vec<AbortHandle>,
    is_stopped: bool,
}

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut list = self.0.lock();
        if !list.is_stopped {
            list.running.retain(|task| !task.is_finished());
            list.running.push(spawn(task));
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.0.lock().is_stopped
    }

    /// Drops them where they wait, which closes their sockets. No more will start.
    pub fn stop(&self) {
        let stopped = std::mem::replace(&mut *self.0.lock(), TaskList { running: Vec::new(), is_stopped: true });
        for task in stopped.running {
            task.abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_supervised_task_is_started_again_after_each_panic() {
        let starts = AtomicU32::new(0);
        supervise(|| async { assert!(starts.fetch_add(1, Ordering::Relaxed) == 2) }).await;
        assert_eq!(starts.into_inner(), 3);
    }
}
