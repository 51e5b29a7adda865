//! Redis must never be the outage. A process has one link to each Redis; after one failure nothing waits for it, and
//! it comes back only once a test write has passed.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue};
use tokio::sync::{broadcast, watch};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::alerts::{self, Alerts};
use super::log::{CONNECT_TIMEOUT, Connection, Server, TOO_SLOW, Trouble};
use crate::engine::config::RedisConfig;
use crate::engine::runtime;
use crate::net::Environment;
use crate::policy::fleet::{FORMAT, Outage, Page, Post};
use crate::wire::digest::{Digest, digest};

/// The longest that a report waits for its answer, connecting included.
pub const PATIENCE: Duration = Duration::from_millis(200);
const RECONNECT_EVERY: Duration = Duration::from_millis(500);
/// A lane that falls further behind than this takes it that one of them was for it.
const MOST_ALERTS: usize = 64;

static LINKS: LazyLock<Mutex<HashMap<Digest, Weak<Link>>>> = LazyLock::new(Mutex::default);

/// A client, as the link sees it.
pub trait FleetMember: Send + Sync {
    /// `trouble` follows the word "Redis", and is None once that can be used.
    fn redis_changed(&self, trouble: Option<&str>);
    /// A circuit on this lane is open somewhere in the fleet.
    fn outage(&self, lane: &Digest, outage: Outage);
    fn is_gone(&self) -> bool;
}

/// It lasts as long as a client that uses it.
pub struct Link {
    pub id: Digest,
    prefix: String,
    health: Arc<Health>,
    connecting: AbortHandle,
}

struct Health {
    /// None until the first attempt to connect has ended.
    connection: watch::Sender<Option<Result<Connection, Trouble>>>,
    /// The key that failed last: in a cluster, another key proves nothing about its node.
    test_key: Mutex<String>,
    clients: Mutex<Vec<Weak<dyn FleetMember>>>,
    channel: String,
    alerts: broadcast::Sender<Arc<str>>,
}

impl Link {
    pub fn to(options: &RedisConfig, environment: &dyn Environment) -> Result<Arc<Self>, String> {
        let settings = options.urls.iter().chain([&options.prefix]).map(String::as_bytes);
        let id = digest(settings.chain([&[u8::from(options.is_cluster)][..]]));
        let known = |links: &HashMap<_, Weak<Self>>| links.get(&id).and_then(Weak::upgrade);
        if let Some(link) = known(&LINKS.lock()) {
            return Ok(link);
        }
        // Outside the lock, since it asks the environment for its certificates.
        let server = Server::new(options, environment)?;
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
            let kept = health.clone();
            let connecting = runtime::spawn(async move { runtime::supervise(|| kept.keep(&server)).await });
            let link = Arc::new(Self { id, prefix, health, connecting });
            links.retain(|_, link| link.strong_count() > 0);
            links.insert(id, Arc::downgrade(&link));
            link
        }))
    }

    /// The client hears of the link's state, and of its fleet's outages, from now on.
    pub fn enrol(&self, client: &Arc<dyn FleetMember>) {
        let mut clients = self.health.clients.lock();
        if clients.len() == clients.capacity() {
            clients.retain(|client| client.strong_count() > 0);
        }
        clients.push(Arc::downgrade(client));
        if let Some(connection) = &*self.health.connection.borrow() {
            client.redis_changed(connection.as_ref().err().copied());
        }
    }

    pub fn announce_outage(&self, lane: &Digest, outage: Outage) {
        let clients = live(&self.health.clients.lock());
        for client in clients {
            client.outage(lane, outage);
        }
    }

    /// A lane's digest is one-way, so its key tells nothing of the credentials in it.
    pub fn key(&self, lane: &Digest) -> String {
        lane[..16].iter().fold(self.prefix.clone(), |key, byte| format!("{key}{byte:02x}"))
    }

    /// A key for anything but a lane.
    pub fn named_key(&self, name: std::fmt::Arguments) -> String {
        format!("{}{name}", self.prefix)
    }

    /// For what the fleet can do without. None as from `post`, but a refusal does not take the link down.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Option<T> {
        let mut connection = self.health.connection.borrow().clone()?.ok()?;
        timeout(PATIENCE, connection.query(command)).await.inspect_err(|_| self.health.set(Err(TOO_SLOW))).ok()?
    }

    pub fn alerts(&self, key: &str) -> Alerts {
        Alerts { keys: self.health.alerts.subscribe(), key: key.into() }
    }

    /// Ends once Redis can be written to; with None if the link is dropped first.
    pub fn in_reach(&self) -> impl Future<Output = Option<()>> + use<> {
        let mut changes = self.health.connection.subscribe();
        async move { changes.wait_for(|connection| matches!(connection, Some(Ok(_)))).await.ok().map(drop) }
    }

    /// None as from `post`, but it waits out the first attempt to connect. Only the failure of a script that calls
    /// wait for, which `is_needed`, takes the link down.
    pub async fn run<T: redis::FromRedisValue>(
        &self,
        script: &redis::ScriptInvocation<'_>,
        patience: Duration,
        is_needed: bool,
    ) -> Option<T> {
        let mut changes = self.health.connection.subscribe();
        let mut connection = changes.wait_for(Option::is_some).await.ok()?.clone()?.ok()?;
        let result = timeout(patience, connection.run(script)).await.unwrap_or(Err(TOO_SLOW));
        if let Some(&trouble) = result.as_ref().err().filter(|_| is_needed) {
            self.health.set(Err(trouble));
        }
        result.ok()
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
        self.connecting.abort();
    }
}

impl Health {
    async fn keep(&self, server: &Server) {
        loop {
            let again = sleep(RECONNECT_EVERY);
            self.set(self.connect(server).await);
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
            for client in live(&clients) {
                client.redis_changed(trouble);
            }
        }
    }
}

fn live(clients: &[Weak<dyn FleetMember>]) -> Vec<Arc<dyn FleetMember>> {
    clients.iter().filter_map(Weak::upgrade).filter(|client| !client.is_gone()).collect()
}
