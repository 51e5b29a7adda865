//! JavaScript, as the engine sees it: an observer of events, and a judge of answers.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::bridge::Bridge;
use super::message::Message;
use crate::engine::{Event, Observer, Scorer};

/// In place of a call's id, for an event that no call caused.
pub const NO_CALL: u32 = 0;

/// One call of one client, by the ids that JavaScript knows them by.
#[derive(Clone)]
pub struct Caller {
    pub bridge: Arc<Bridge>,
    pub client: u32,
    pub call: u32,
}

impl Caller {
    pub fn of_call(&self, call: u32) -> Arc<Self> {
        Arc::new(Self { call, ..self.clone() })
    }

    pub fn post(&self, message: Message) {
        self.bridge.post(self.call, message);
    }
}

impl Observer for Caller {
    fn notify(&self, event: Event) {
        self.post(Message::Event { client: self.client, event });
    }

    fn traces_attempts(&self) -> bool {
        self.bridge.is_traced()
    }
}

impl Scorer for Caller {
    fn score<'a>(&'a self, json: &'a str) -> BoxFuture<'a, Option<f64>> {
        let mut replies = self.bridge.replies(self.call);
        self.post(Message::Score { json });
        async move { replies.recv().await }.boxed()
    }
}
