//! Passes the log's lines to the client's observer: new ones at once, and folded ones on a timer.

use std::sync::Arc;

use parking_lot::Mutex;

use super::lines::Entry;
use super::log::{FOLD_FOR, Log};
use crate::engine::event::{Event, Observer};
use crate::engine::runtime;

pub struct Logger {
    observer: Arc<dyn Observer>,
    log: Mutex<Log>,
}

impl Logger {
    pub fn new(observer: Arc<dyn Observer>) -> Arc<Self> {
        Arc::new(Self { observer, log: Mutex::default() })
    }

    /// Through the call's own `observer`, so that the line has its tag and its async context.
    pub fn write(self: &Arc<Self>, observer: &dyn Observer, provider: Option<usize>, entry: Entry) {
        let mut log = self.log.lock();
        if log.is_idle() {
            let logger = self.clone();
            runtime::spawn(async move {
                loop {
                    tokio::time::sleep(FOLD_FOR).await;
                    if logger.flush() == 0 {
                        break;
                    }
                }
            });
        }
        if let Some(line) = log.add((entry.subject, provider, entry.cause), entry.line) {
            observer.notify(Event::Log(&line));
        }
    }

    /// Returns how many lines it wrote.
    pub fn flush(&self) -> usize {
        let mut log = self.log.lock();
        let lines = log.flush();
        lines.iter().for_each(|line| self.observer.notify(Event::Log(line)));
        lines.len()
    }
}
