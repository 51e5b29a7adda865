//! The link to one JavaScript thread: runs its calls on the engine's thread, and carries their messages back.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, mpsc};
use tokio::task::{AbortHandle, yield_now};

use super::askings::Askings;
use super::message::Message;
use super::outbox::{Delivery, Outbox};
use crate::engine::{Code, Failure, Meta, runtime};

type Starter = Box<dyn FnOnce(&Arc<Bridge>) + Send>;

/// In the order in which JavaScript gave them, so that a call has started before it is cancelled.
enum Command {
    Start(Starter),
    Cancel { id: u32 },
    Reply { id: u32, number: f64 },
}

struct Running {
    task: AbortHandle,
    replies: Option<mpsc::UnboundedSender<f64>>,
}

#[derive(Default)]
pub struct Bridge {
    pub askings: Arc<Askings>,
    placeholder: Arc<str>,
    is_traced: AtomicBool,
    is_closed: AtomicBool,
    inbox: Mutex<VecDeque<Command>>,
    inbox_filled: Notify,
    outbox: Mutex<Outbox>,
    outbox_filled: Notify,
    running: Mutex<FxHashMap<u32, Running>>,
}

/// For the JavaScript thread.
impl Bridge {
    /// `wake` must make JavaScript call `take` until nothing is left.
    pub fn open(wake: impl Fn() + Send + 'static) -> Result<Arc<Self>, String> {
        runtime::start()?;
        let random = || getrandom::u64().map_err(|error| error.to_string());
        let placeholder = format!("string{:x}{:x}", random()?, random()?).into();
        let bridge = Arc::new(Self { placeholder, ..Self::default() });
        runtime::spawn(bridge.clone().run_commands());
        runtime::spawn(bridge.clone().announce_messages(wake));
        Ok(bridge)
    }

    /// Stands in a request for each long string that crosses apart from it. No user's text can guess it.
    pub fn placeholder(&self) -> &Arc<str> {
        &self.placeholder
    }

    /// Whether anything on the thread wants to hear of attempts.
    pub fn set_traced(&self, is_traced: bool) {
        self.is_traced.store(is_traced, Ordering::Relaxed);
    }

    /// Runs `start` on the engine's thread, where it may `spawn` calls.
    pub fn submit(&self, start: impl FnOnce(&Arc<Self>) + Send + 'static) {
        self.send(Command::Start(Box::new(start)));
    }

    /// Drops the call's future, and sends no message.
    pub fn cancel(&self, id: u32) {
        self.send(Command::Cancel { id });
    }

    /// `number` is a quality score, or the bytes of a stream that were read.
    pub fn reply(&self, id: u32, number: f64) {
        self.send(Command::Reply { id, number });
    }

    pub fn take(&self) -> Option<Delivery> {
        self.outbox.lock().pop()
    }

    /// The thread has ended: its calls are dropped, which takes them out of their queues and closes their sockets.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        *self.outbox.lock() = Outbox::default();
        self.inbox_filled.notify_one();
        self.outbox_filled.notify_one();
    }

    fn send(&self, command: Command) {
        self.inbox.lock().push_back(command);
        self.inbox_filled.notify_one();
    }
}

/// For the engine's thread.
impl Bridge {
    pub fn is_traced(&self) -> bool {
        self.is_traced.load(Ordering::Relaxed)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Runs the future that `begin` makes, until it ends or is cancelled. It must post the message that settles the
    /// call; if either panics, that is done for it. Only for use inside `submit`.
    pub fn spawn<Call>(self: &Arc<Self>, id: u32, begin: impl FnOnce() -> Call)
    where
        Call: Future<Output = ()> + Send + 'static,
    {
        let Ok(call) = catch_unwind(AssertUnwindSafe(begin)) else { return self.report_panic(id) };
        let bridge = self.clone();
        // `map`, as an async block would hold the call's future twice.
        let task = runtime::spawn(AssertUnwindSafe(call).catch_unwind().map(move |ended| {
            bridge.running.lock().remove(&id);
            if ended.is_err() {
                bridge.report_panic(id);
            }
        }));
        self.running.lock().insert(id, Running { task, replies: None });
    }

    /// Any thread may post.
    pub fn post(&self, id: u32, message: Message) {
        let mut outbox = self.outbox.lock();
        if self.is_closed() {
            return;
        }
        if outbox.is_empty() {
            self.outbox_filled.notify_one();
        }
        outbox.push(id, message);
    }

    /// JavaScript's replies to this call from now on.
    pub fn replies(&self, id: u32) -> mpsc::UnboundedReceiver<f64> {
        let (sender, receiver) = mpsc::unbounded_channel();
        if let Some(running) = self.running.lock().get_mut(&id) {
            running.replies = Some(sender);
        }
        receiver
    }

    fn report_panic(&self, id: u32) {
        let failure = Failure::new(Code::Upstream, "llm-breakwater failed inside; please report this");
        self.post(id, Message::Failed { failure: &failure, meta: &Meta::default(), cached: None });
    }

    async fn announce_messages(self: Arc<Self>, wake: impl Fn()) {
        while !self.is_closed() {
            self.outbox_filled.notified().await;
            // Calls whose replies have arrived end first, and share this wake-up.
            yield_now().await;
            wake();
        }
    }

    async fn run_commands(self: Arc<Self>) {
        while !self.is_closed() {
            let command = self.inbox.lock().pop_front();
            match command {
                Some(command) => self.run(command).await,
                None => self.inbox_filled.notified().await,
            }
        }
        self.inbox.lock().clear();
        for (_, call) in self.running.lock().drain() {
            call.task.abort();
        }
    }

    async fn run(self: &Arc<Self>, command: Command) {
        match command {
            Command::Start(start) => {
                start(self);
                // A flood of new calls must not keep the thread from its sockets.
                yield_now().await;
            }
            Command::Cancel { id } => {
                if let Some(call) = self.running.lock().remove(&id) {
                    call.task.abort();
                }
                // Nor must the end of as many, when they share a signal.
                tokio::task::coop::consume_budget().await;
            }
            Command::Reply { id, number } => {
                if let Some(Running { replies: Some(replies), .. }) = self.running.lock().get(&id) {
                    let _ = replies.send(number);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{Ready, pending};
    use std::sync::mpsc::channel;
    use std::time::Duration;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    #[test]
    fn a_call_that_panics_settles_and_the_next_one_runs() {
        let (wake, woken) = channel();
        let bridge = Bridge::open(move || _ = wake.send(())).unwrap();
        bridge.submit(|bridge| {
            bridge.spawn(1, || -> Ready<()> { panic!("as it begins") });
            bridge.spawn(2, || async { panic!("as it runs") });
            let own = bridge.clone();
            bridge.spawn(3, || async move { own.post(3, Message::Go) });
        });

        let mut text = String::new();
        while !text.contains(r#""id":3"#) {
            woken.recv_timeout(PATIENCE).unwrap();
            text.extend(std::iter::from_fn(|| bridge.take()).map(|delivery| delivery.text));
        }
        for (id, kind) in [(1, "failed"), (2, "failed"), (3, "go")] {
            assert_eq!(text.matches(&format!(r#"{{"id":{id},"kind":"{kind}""#)).count(), 1, "{text}");
        }
    }

    #[test]
    fn a_call_is_dropped_when_it_is_cancelled_or_its_thread_ends() {
        let bridge = Bridge::open(|| {}).unwrap();
        let [first, second] = [1, 2].map(|id| {
            let (held, receiver) = channel();
            bridge.submit(move |bridge| {
                held.send(()).unwrap();
                bridge.spawn(id, || pending().map(move |()| drop(held)));
            });
            receiver.recv_timeout(PATIENCE).unwrap();
            receiver
        });
        let dropped = Err(std::sync::mpsc::RecvTimeoutError::Disconnected);

        bridge.cancel(1);
        assert_eq!(first.recv_timeout(PATIENCE), dropped);
        assert_ne!(second.recv_timeout(Duration::ZERO), dropped);
        bridge.close();
        assert_eq!(second.recv_timeout(PATIENCE), dropped);
    }
}
