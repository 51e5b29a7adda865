//! Redis must never be the outage. A process has one link to each Redis; after one failure nothing waits for it, and
//! it comes back only once a test write has passed.

mod alerts;
mod log;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::client::{Client, NO_CALL};
use super::event::Event;
use super::options::{Checked, RedisOptions};
use super::runtime;
use crate::net::Environment;
use crate::policy::fleet::{FORMAT, Page, Post};
use crate::wire::endpoint::Digest;
pub use alerts::Alerts;
use log::{CONNECT_TIMEOUT, Connection, Server, TOO_SLOW, Trouble};

/// The longest that a report waits for its answer, connecting included.
pub const PATIENCE: Duration = Duration::from_millis(200);
const RECONNECT_EVERY: Duration = Duration::from_millis(500);
/// A lane that falls further behind than this takes it that one of them was for it.
const MOST_ALERTS: usize = 64;

static LINKS: LazyLock<Mutex<HashMap<Digest, Weak<Link>>>> = LazyLock::new(Mutex::default);

/// It lasts as long as a client that uses it.
pub struct Link {
    pub id: Digest,
    prefix: String,
    health: Arc<Health>,
    keeper: AbortHandle,
}

struct Health {
    /// None until the first attempt to connect has ended.
    connection: watch::Sender<Option<Result<Connection, Trouble>>>,
    /// The key that failed last: in a cluster, another key proves nothing about its node.
    test_key: Mutex<String>,
    clients: Mutex<Vec<Weak<Client>>>,
    channel: String,
    alerts: broadcast::Sender<Arc<str>>,
}

impl Link {
    pub fn to(options: RedisOptions, environment: &dyn Environment) -> Checked<Arc<Self>> {
        let known = |links: &HashMap<_, Weak<Self>>| links.get(&options.id).and_then(Weak::upgrade);
        if let Some(link) = known(&LINKS.lock()) {
            return Ok(link);
        }
        // Outside the lock, since it may call into JavaScript.
        let server = Server::new(&options, environment)?;
        let mut links = LINKS.lock();
        Ok(known(&links).unwrap_or_else(|| {
            let prefix = format!("{}:{FORMAT}:", options.prefix);
            let health = Arc::new(Health {
                connection: watch::Sender::new(None),
                test_key: Mutex::new(format!("{prefix}test")),
                clients: Mutex::default(),
                channel: format!("{prefix}alerts"),
                alerts: broadcast::Sender::new(MOST_ALERTS),
            });
            let keeper = runtime::spawn(health.clone().keep(server));
            let link = Arc::new(Self { id: options.id, prefix, health, keeper });
            links.retain(|_, link| link.strong_count() > 0);
            links.insert(options.id, Arc::downgrade(&link));
            link
        }))
    }

    /// The client hears of the link's state, and of its fleet's outages, from now on.
    pub fn enrol(&self, client: &Arc<Client>) {
        let mut clients = self.health.clients.lock();
        if clients.len() == clients.capacity() {
            clients.retain(|client| client.strong_count() > 0);
        }
        clients.push(Arc::downgrade(client));
        if let Some(connection) = &*self.health.connection.borrow() {
            announce(client, connection.as_ref().err().copied());
        }
    }

    pub fn clients(&self) -> Vec<Arc<Client>> {
        live(&self.health.clients.lock())
    }

    /// A lane's digest is one-way, so its key tells nothing of the credentials in it.
    pub fn key(&self, lane: &Digest) -> String {
        lane[..16].iter().fold(self.prefix.clone(), |key, byte| format!("{key}{byte:02x}"))
    }

    pub fn alerts(&self, key: &str) -> Alerts {
        Alerts { keys: self.health.alerts.subscribe(), key: key.into() }
    }

    /// Ends once Redis can be written to; with None if the link is dropped first.
    pub fn in_reach(&self) -> impl Future<Output = Option<()>> + use<> {
        let mut changes = self.health.connection.subscribe();
        async move { changes.wait_for(|connection| matches!(connection, Some(Ok(_)))).await.ok().map(drop) }
    }

    /// None at once while Redis is out of reach, and after `PATIENCE` at the latest.
    pub async fn post(&self, key: &str, mut post: Post, snapshot: impl FnOnce() -> Vec<u8>) -> Option<Page> {
        let posted = timeout(PATIENCE, async {
            let mut changes = self.health.connection.subscribe();
            let mut connection = changes.wait_for(Option::is_some).await.ok()?.clone()?.ok()?;
            let page = connection.post(key, &self.health.channel, &post).await;
            if page.as_ref().is_ok_and(|page| page.entries.is_empty()) {
                post.snapshot = snapshot();
                return Some(connection.post(key, &self.health.channel, &post).await);
            }
            Some(page)
        });
        let failed = |&trouble: &Trouble| {
            *self.health.test_key.lock() = key.into();
            self.health.set(Err(trouble));
        };
        posted.await.unwrap_or(Some(Err(TOO_SLOW)))?.inspect_err(failed).ok()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}

impl Health {
    async fn keep(self: Arc<Self>, server: Server) {
        loop {
            let again = sleep(RECONNECT_EVERY);
            self.set(self.connect(&server).await);
            let mut changes = self.connection.subscribe();
            tokio::select! {
                biased;
                _ = changes.wait_for(|connection| matches!(connection, Some(Err(_)))) => {}
                () = alerts::listen(&server.nodes, &self.channel, &self.alerts) => {}
            }
            again.await;
        }
    }

    async fn connect(&self, server: &Server) -> Result<Connection, Trouble> {
        let mut connection = timeout(CONNECT_TIMEOUT, server.connect()).await.unwrap_or(Err(TOO_SLOW))?;
        let (key, test) = (self.test_key.lock().clone(), Post::default());
        // The first may have to load the script. The second shows whether calls could wait for this Redis.
        for limit in [CONNECT_TIMEOUT, PATIENCE] {
            timeout(limit, connection.post(&key, &self.channel, &test)).await.unwrap_or(Err(TOO_SLOW))?;
        }
        Ok(connection)
    }

    fn set(&self, connection: Result<Connection, Trouble>) {
        let (clients, trouble) = (self.clients.lock(), connection.as_ref().err().copied());
        let was_connected = self.connection.send_replace(Some(connection)).map(|before| before.is_ok());
        if was_connected != Some(trouble.is_none()) {
            live(&clients).iter().for_each(|client| announce(client, trouble));
        }
    }
}

fn live(clients: &[Weak<Client>]) -> Vec<Arc<Client>> {
    clients.iter().filter_map(Weak::upgrade).filter(|client| !client.is_gone()).collect()
}

fn announce(client: &Client, trouble: Option<Trouble>) {
    let reason = trouble.map(|trouble| format!("Redis {trouble}"));
    client.emit(NO_CALL, Event::Redis { connected: trouble.is_none(), reason: reason.as_deref() });
}
