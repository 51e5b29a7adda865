//! The wire to Redis. Its errors may quote an address or a command, so they leave here as one of a few fixed phrases.

use std::sync::LazyLock;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, ErrorKind, RedisError, Script, ServerErrorKind,
    TlsCertificates,
};

use crate::engine::config::RedisConfig;
use crate::net::Environment;
use crate::policy::fleet::{Entry, Page, Post};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const STAMP_DIGITS: usize = 16;
/// The script has checked it.
const CHECKSUM_DIGITS: usize = 8;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("log.lua")));

/// Why Redis is out of reach, to follow the word "Redis".
pub type Trouble = &'static str;
pub const TOO_SLOW: Trouble = "did not answer in time";

pub struct Server {
    pub nodes: Vec<redis::Client>,
    cluster: Option<ClusterClient>,
}

#[derive(Clone)]
pub enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Server {
    pub fn new(options: &RedisConfig, environment: &dyn Environment) -> Result<Self, String> {
        let uses_tls = options.nodes.iter().any(|node| matches!(node.addr(), ConnectionAddr::TcpTls { .. }));
        let roots = uses_tls.then(|| environment.root_certificates().into_bytes());
        let roots = roots.map(|pem| TlsCertificates { client_tls: None, root_cert: Some(pem) });
        let tcp = TcpSettings::default().set_nodelay(true);
        let open = |node: &ConnectionInfo| {
            let node = node.clone().set_tcp_settings(tcp.clone());
            match roots.clone().filter(|_| matches!(node.addr(), ConnectionAddr::TcpTls { .. })) {
                Some(roots) => redis::Client::build_with_tls(node, roots),
                None => redis::Client::open(node),
            }
        };
        let nodes = options.nodes.iter().map(open).collect::<Result<_, _>>();
        let nodes = nodes.map_err(|_| "Node's root certificates cannot be used for Redis")?;
        if !options.is_cluster {
            return Ok(Self { nodes, cluster: None });
        }
        // A retry would outlast the wait. Two follow a slot that has moved.
        let mut builder = ClusterClient::builder(options.nodes.clone()).retries(2).tcp_settings(tcp);
        if let Some(roots) = roots {
            builder = builder.certs(roots);
        }
        let cluster = builder.build().map_err(|_| "a Redis cluster's URLs must share one scheme, user and password")?;
        Ok(Self { nodes, cluster: Some(cluster) })
    }

    pub async fn connect(&self) -> Result<Connection, Trouble> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(Some(CONNECT_TIMEOUT));
        match &self.cluster {
            Some(cluster) => cluster.get_async_connection().await.map(Connection::Cluster),
            None => self.nodes[0].get_multiplexed_async_connection_with_config(&config).await.map(Connection::Single),
        }
        .map_err(trouble)
    }
}

impl Connection {
    pub async fn query<T: redis::FromRedisValue>(&mut self, command: &redis::Cmd) -> Option<T> {
        match self {
            Self::Single(connection) => command.query_async(connection).await.ok(),
            Self::Cluster(connection) => command.query_async(connection).await.ok(),
        }
    }

    pub async fn run<T: redis::FromRedisValue>(&mut self, script: &redis::ScriptInvocation<'_>) -> Result<T, Trouble> {
        match self {
            Self::Single(connection) => script.invoke_async(connection).await,
            Self::Cluster(connection) => script.invoke_async(connection).await,
        }
        .map_err(trouble)
    }

    pub async fn post(&mut self, key: &str, channel: &str, post: &Post) -> Result<Page, Trouble> {
        // One argument for both: Redis tells a client with no password so only if its command has ten words at most.
        let upkeep = match post {
            Post { discards: true, .. } => "discard",
            Post { renews: true, .. } => "renew",
            _ => "",
        };
        let mut script = SCRIPT.key(key);
        script.arg(format!("{:0STAMP_DIGITS$}", post.since)).arg(&post.report).arg(&post.snapshot);
        script.arg(post.keep_for.as_millis() as u64).arg(upkeep).arg(if post.alerts { channel } else { "" });
        let (length, has_snapshot, items): (usize, bool, Vec<Vec<u8>>) = self.run(&script).await?;
        let mut entries = items.iter().filter_map(|item| {
            let (stamp, bytes) = item.split_at_checked(STAMP_DIGITS)?;
            Some(Entry {
                stamp: str::from_utf8(stamp).ok()?.parse().ok()?,
                bytes: bytes.get(CHECKSUM_DIGITS..)?.into(),
            })
        });
        let snapshot = has_snapshot.then(|| entries.next()).flatten().map(|entry| entry.bytes);
        Ok(Page { snapshot, entries: entries.collect(), length })
    }
}

fn trouble(error: RedisError) -> Trouble {
    match (error.kind(), error.code()) {
        (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => "wants another user or password",
        (ErrorKind::Server(ServerErrorKind::ReadOnly), _) => "is read-only",
        (ErrorKind::Server(ServerErrorKind::Moved), _) => "is a cluster, whose URLs must be given as a list",
        (_, Some("OOM")) => "is out of memory",
        (_, Some("NOPERM")) => "does not let this user run a command or use a key",
        _ if error.to_string().contains("switch database") => "has no database of that number",
        (_, Some(_)) => "refused a command",
        _ if error.is_timeout() => TOO_SLOW,
        _ if error.to_string().contains("certificate") => "has a certificate that is not trusted",
        _ => "cannot be reached",
    }
}
