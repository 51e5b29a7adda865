//! A key that expires, such as a cloud's token. Its source caches it, as only that knows for how long it is good.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;

use super::credentials::{Credentials, KeyError, check_key};
use super::runtime::{expiry, now};

/// A source that takes longer has hung. The next request asks it anew.
const PATIENCE: Duration = Duration::from_secs(10);
/// An attempt also keeps the key that it sent, however many have come since.
const MOST_RECENT: usize = 8;

type Asking = BoxFuture<'static, Result<Arc<str>, KeyError>>;

pub trait KeySource: Send + Sync {
    fn ask(&self) -> BoxFuture<'static, Result<String, KeyError>>;
}

pub struct ChangingKey {
    source: Box<dyn KeySource>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Weak, so that it ends with the last request that waits for it.
    asking: Option<WeakShared<Asking>>,
    recent: VecDeque<Arc<str>>,
}

impl ChangingKey {
    pub fn new(source: impl KeySource + 'static) -> Self {
        Self { source: Box::new(source), state: Arc::default() }
    }

    /// Requests that ask together share one asking.
    fn asking(&self) -> Shared<Asking> {
        let mut state = self.state.lock();
        if let Some(asking) = state.asking.as_ref().and_then(WeakShared::upgrade) {
            return asking;
        }
        let asking = ask(self.source.ask(), self.state.clone()).boxed().shared();
        state.asking = asking.downgrade();
        asking
    }
}

async fn ask(
    answer: BoxFuture<'static, Result<String, KeyError>>,
    state: Arc<Mutex<State>>,
) -> Result<Arc<str>, KeyError> {
    let answer = tokio::select! {
        biased;
        answer = answer => answer,
        _ = expiry(now() + PATIENCE) => Err(KeyError::Hung(PATIENCE)),
    };
    let mut state = state.lock();
    state.asking = None;
    let key: Arc<str> = answer?.into();
    check_key(&key).map_err(|problem| KeyError::Unusable(format!("a key that {problem}")))?;
    if !state.recent.contains(&key) {
        state.recent.truncate(MOST_RECENT - 1);
        state.recent.push_front(key.clone());
    }
    Ok(key)
}

impl Credentials for ChangingKey {
    fn account(&self) -> &str {
        ""
    }

    fn changes(&self) -> bool {
        true
    }

    fn secret(&self) -> BoxFuture<'_, Result<Option<Arc<str>>, KeyError>> {
        self.asking().map(|key| key.map(Some)).boxed()
    }

    fn recent_secrets(&self) -> Vec<String> {
        self.state.lock().recent.iter().map(|key| key.to_string()).collect()
    }
}
