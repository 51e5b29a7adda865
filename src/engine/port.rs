//! The link to one JavaScript thread. Waking a thread costs more than the rest of a call, so commands and
//! messages pile up and cross together.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use futures_util::FutureExt;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;

use super::call::{self, Submission};
use super::client::Client;
use super::failure::{Code, Failure};
use super::lot::Lot;
pub use super::message::Attachment;
use super::message::Message;
use super::{probe, runtime};
use crate::policy::coalesce;

/// Far below the longest string that JavaScript can hold.
const LOT_BYTES: usize = 1 << 20;

/// Each open stream of the process holds a clone.
pub(super) static STREAMS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

pub enum Command {
    Call(Box<Submission>),
    /// Each has an id of its own.
    Calls(Lot),
    CheckHealth(Arc<Client>),
    Cancel,
    /// A quality score, or the bytes of a stream that were read.
    Reply(f64),
}

#[derive(Default)]
struct Outbox {
    /// JSON arrays of messages, each still without its closing bracket.
    lots: VecDeque<Vec<u8>>,
    attachments: VecDeque<Attachment>,
    closed: bool,
}

struct Running {
    task: AbortHandle,
    replies: Option<mpsc::UnboundedSender<f64>>,
}

#[derive(Default)]
pub struct Port {
    marker: String,
    is_traced: AtomicBool,
    inbox: Mutex<Vec<(u32, Command)>>,
    inbox_filled: Notify,
    outbox: Mutex<Outbox>,
    outbox_filled: Notify,
    running: Mutex<FxHashMap<u32, Running>>,
}

impl Port {
    /// `wake` must make JavaScript call `take` until it is empty.
    pub fn open(wake: impl Fn() + Send + 'static) -> Result<Arc<Self>, String> {
        runtime::start()?;
        let random = || getrandom::u64().map_err(|error| error.to_string());
        let port = Arc::new(Self { marker: format!("lifted{:x}{:x}", random()?, random()?), ..Self::default() });
        runtime::spawn(port.clone().obey());
        runtime::spawn(port.clone().announce(wake));
        Ok(port)
    }

    /// Stands in a request for each long string that JavaScript lifted out. No user's text can guess it.
    pub fn marker(&self) -> &str {
        &self.marker
    }

    /// Whether anything on the thread wants to hear of attempts.
    pub fn set_traced(&self, is_traced: bool) {
        self.is_traced.store(is_traced, Ordering::Relaxed);
    }

    pub(super) fn is_traced(&self) -> bool {
        self.is_traced.load(Ordering::Relaxed)
    }

    /// The thread has ended: its calls are dropped, which frees their places, slots and sockets.
    pub fn close(&self) {
        *self.outbox.lock() = Outbox { closed: true, ..Outbox::default() };
        self.inbox_filled.notify_one();
        self.outbox_filled.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        self.outbox.lock().closed
    }

    pub fn submit(&self, id: u32, command: Command) {
        self.inbox.lock().push((id, command));
        self.inbox_filled.notify_one();
    }

    /// The next JSON array of messages.
    pub fn take(&self) -> Option<Vec<u8>> {
        let mut lot = self.outbox.lock().lots.pop_front()?;
        lot.push(b']');
        Some(lot)
    }

    pub fn take_attachment(&self) -> Option<Attachment> {
        self.outbox.lock().attachments.pop_front()
    }

    pub(super) fn post(&self, id: u32, message: Message) {
        let outbox = &mut *self.outbox.lock();
        if outbox.closed {
            return;
        }
        if outbox.lots.is_empty() {
            self.outbox_filled.notify_one();
        }
        let has_room = outbox.lots.back().is_some_and(|lot| lot.len() < LOT_BYTES);
        let mut lot = has_room.then(|| outbox.lots.pop_back()).flatten().unwrap_or_else(|| Vec::with_capacity(8192));
        lot.push(if lot.is_empty() { b'[' } else { b',' });
        outbox.attachments.extend(message.write(id, &mut lot));
        outbox.lots.push_back(lot);
    }

    /// JavaScript's replies to this call from now on.
    pub(super) fn replies(&self, id: u32) -> mpsc::UnboundedReceiver<f64> {
        let (sender, receiver) = mpsc::unbounded_channel();
        if let Some(running) = self.running.lock().get_mut(&id) {
            running.replies = Some(sender);
        }
        receiver
    }

    async fn announce(self: Arc<Self>, wake: impl Fn()) {
        let mut last_wake = Instant::now();
        while !self.is_closed() {
            self.outbox_filled.notified().await;
            let pause =
                coalesce::pause(last_wake.elapsed(), self.running.lock().len(), Arc::strong_count(&STREAMS) - 1);
            // The whole thread sleeps: it would otherwise be woken for each reply, and tokio's timers are too coarse.
            std::thread::sleep(pause);
            // Calls whose replies have arrived end first, and share this wake-up.
            tokio::task::yield_now().await;
            last_wake = Instant::now();
            wake();
        }
    }

    async fn obey(self: Arc<Self>) {
        while !self.is_closed() {
            self.inbox_filled.notified().await;
            let commands = std::mem::take(&mut *self.inbox.lock());
            for (id, command) in commands {
                match command {
                    Command::Call(submission) => self.start(id, *submission),
                    Command::Calls(lot) => lot.calls().for_each(|(id, submission)| self.start(id, submission)),
                    Command::CheckHealth(client) => self.run(id, probe::check_all(id, client)),
                    Command::Cancel => self.running.lock().remove(&id).into_iter().for_each(|call| call.task.abort()),
                    Command::Reply(number) => {
                        if let Some(Running { replies: Some(replies), .. }) = self.running.lock().get(&id) {
                            let _ = replies.send(number);
                        }
                    }
                }
            }
        }
        self.inbox.lock().clear();
        self.running.lock().drain().for_each(|(_, call)| call.task.abort());
    }

    fn start(self: &Arc<Self>, id: u32, submission: Submission) {
        match catch_unwind(AssertUnwindSafe(|| call::start(id, submission))) {
            Ok(call) => call.into_iter().for_each(|call| self.run(id, call)),
            Err(_) => self.report_panic(id),
        }
    }

    /// Even a call that panics settles.
    fn report_panic(&self, id: u32) {
        let failure = Failure::new(Code::Upstream, "llm-breakwater failed inside; please report this");
        self.post(id, Message::Failed { failure: &failure, meta: Default::default(), cached: None });
    }

    fn run(self: &Arc<Self>, id: u32, work: impl Future<Output = ()> + Send + 'static) {
        let port = self.clone();
        let task = runtime::spawn(AssertUnwindSafe(work).catch_unwind().map(move |ended| {
            port.running.lock().remove(&id);
            if ended.is_err() {
                port.report_panic(id);
            }
        }));
        self.running.lock().insert(id, Running { task, replies: None });
    }
}
