//! A process with permits in hand would hear of a pause, a reset or an open circuit only at its next report. So the key of that
//! lane is also published, which makes it report at once. An alert says nothing itself, so one may be lost.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{Receiver, Sender};
use tokio::time::{sleep, timeout};

use super::log::CONNECT_TIMEOUT;

const SUBSCRIBE_EVERY: Duration = Duration::from_secs(5);

/// Those of one lane.
pub struct Alerts {
    pub(super) keys: Receiver<Arc<str>>,
    pub(super) key: String,
}

impl Alerts {
    /// None once the link is gone.
    pub async fn next(&mut self) -> Option<()> {
        loop {
            match self.keys.recv().await {
                Ok(key) if *key != self.key => {}
                Ok(_) | Err(RecvError::Lagged(_)) => return Some(()),
                Err(RecvError::Closed) => return None,
            }
        }
    }
}

/// Never ends. Every node of a cluster hears all that is published, so any one will do.
pub async fn listen(nodes: &[redis::Client], channel: &str, keys: &Sender<Arc<str>>) {
    loop {
        for node in nodes {
            let subscribe = async {
                let mut connection = node.get_async_pubsub().await.ok()?;
                connection.subscribe(channel).await.ok()?;
                Some(connection.into_on_message())
            };
            let Ok(Some(mut messages)) = timeout(CONNECT_TIMEOUT, subscribe).await else { continue };
            while let Some(message) = messages.next().await {
                let _ = keys.send(String::from_utf8_lossy(message.get_payload_bytes()).into());
            }
        }
        sleep(SUBSCRIBE_EVERY).await;
    }
}
