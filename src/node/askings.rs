//! The questions to `apiKey` functions that JavaScript has not answered yet.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

pub enum KeyReply {
    Key(String),
    /// What came in its place, such as "an object".
    NoString(String),
    Threw,
}

#[derive(Default)]
pub struct Askings {
    last_id: AtomicU32,
    open: Mutex<FxHashMap<u32, oneshot::Sender<KeyReply>>>,
}

/// Dropping it withdraws the question, so that a function that hangs leaves nothing behind.
pub struct Asking {
    pub id: u32,
    pub reply: oneshot::Receiver<KeyReply>,
    askings: Arc<Askings>,
}

impl Askings {
    pub fn open(self: &Arc<Self>) -> Asking {
        let (id, (sender, reply)) = (self.last_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.open.lock().insert(id, sender);
        Asking { id, reply, askings: self.clone() }
    }

    pub fn answer(&self, id: u32, reply: KeyReply) {
        let sender = self.open.lock().remove(&id);
        if let Some(sender) = sender {
            let _ = sender.send(reply);
        }
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        self.askings.open.lock().remove(&self.id);
    }
}
