//! An `apiKey` that is a function in JavaScript.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::askings::KeyReply;
use super::caller::Caller;
use super::message::Message;
use super::options::trim;
use crate::engine::{Cause, KeyError, KeySource};

pub struct KeyFunction {
    /// The client, and no call: an asking is shared, so it belongs to none.
    pub owner: Arc<Caller>,
    /// Its place in `providers`.
    pub entry: usize,
}

impl KeySource for KeyFunction {
    fn ask(&self) -> BoxFuture<'static, Result<String, KeyError>> {
        let (client, mut asking) = (self.owner.client, self.owner.bridge.askings.open());
        self.owner.post(Message::Key { client, entry: self.entry, asking: asking.id });
        async move {
            let reply = (&mut asking.reply).await;
            let id = asking.id;
            drop(asking);
            match reply {
                Ok(KeyReply::Key(key)) => Ok(trim(&key).into()),
                Ok(KeyReply::NoString(what)) => Err(KeyError::Unusable(format!("{what}, not a string"))),
                Ok(KeyReply::Threw) | Err(_) => Err(KeyError::Threw(Cause { client, id })),
            }
        }
        .boxed()
    }
}
