//! One thread serves every client and worker thread of the process. A call needs some microseconds of it,
//! and handing work between several threads would cost more than that.

use std::sync::OnceLock;
use std::time::Instant;

use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;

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

pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
    let handle = RUNTIME.get().and_then(|started| started.as_ref().ok());
    handle.expect("opening a bridge starts the runtime").spawn(task).abort_handle()
}

/// With no time given, it never ends.
pub async fn sleep_until(at: Option<Instant>) {
    match at {
        Some(at) => tokio::time::sleep_until(at.into()).await,
        None => std::future::pending().await,
    }
}
