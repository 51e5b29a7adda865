//! Sets reqwest up, and tells a stale connection from a real fault.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Extensions;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpInfo};
use parking_lot::Mutex;
use reqwest::{Client, redirect, retry};
use rustls::ClientConfig;
use tower::util::MapResponseLayer;

use super::dns::Resolver;
use super::error::causes;
use super::proxy::Proxy;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Gateways drop a connection that is silent for some minutes, as one is while a model thinks.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// Just under the 5 s after which Node's and uvicorn's servers close one. The pool uses its newest connection first, so
/// steady load keeps those that it needs, and what a burst left behind grows old.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// A reset this soon after the write, on a socket that had been idle, means that the server closed it unread.
const STALE_WINDOW: Duration = Duration::from_secs(1);

pub struct Connector {
    tls: Arc<ClientConfig>,
    proxy: Option<Proxy>,
    resolver: Arc<Resolver>,
    recent: Arc<RecentConnections>,
}

impl Connector {
    pub fn new(tls: Arc<ClientConfig>, proxy: Option<Proxy>, resolver: Arc<Resolver>) -> Self {
        Self { tls, proxy, resolver, recent: Arc::default() }
    }

    /// Each client has a pool of its own, whose idle connections close when it is dropped.
    pub fn new_client(&self) -> reqwest::Result<Client> {
        let recent = self.recent.clone();
        let mut builder = Client::builder()
            .http1_only()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .no_proxy()
            .tls_backend_preconfigured(ClientConfig::clone(&self.tls))
            .dns_resolver(self.resolver.clone())
            .connector_layer(MapResponseLayer::new(move |connection| recent.note(connection)))
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(KEEPALIVE)
            .pool_idle_timeout(IDLE_TIMEOUT);
        // By default, 30 s of a busy server not reading a large prompt would end the connection.
        #[cfg(target_os = "linux")]
        {
            builder = builder.tcp_user_timeout(None);
        }
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(proxy.for_reqwest()?);
        }
        builder.build()
    }

    /// Whether a request made at `sent` failed only because the server had given up the idle connection that it took.
    pub fn was_stale(&self, error: &reqwest::Error, sent: Instant) -> bool {
        let has_replied = causes(error).any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse));
        let connection = causes(error).find_map(|cause| cause.downcast_ref::<legacy::Error>()?.connect_info());
        let Some(address) = connection.and_then(local_address) else { return false };
        !has_replied && !self.recent.was_opened_since(address, sent) && sent.elapsed() < STALE_WINDOW
    }
}

/// reqwest does not say whether a connection was reused. It was, if it is older than the request. So these are the
/// local addresses of those opened in the last `STALE_WINDOW`, the oldest first.
#[derive(Default)]
struct RecentConnections(Mutex<VecDeque<(Instant, SocketAddr)>>);

impl RecentConnections {
    fn note<C: Connection>(&self, connection: C) -> C {
        let mut recent = self.0.lock();
        while recent.front().is_some_and(|(opened, _)| opened.elapsed() > STALE_WINDOW) {
            recent.pop_front();
        }
        if let Some(address) = local_address(&connection.connected()) {
            recent.push_back((Instant::now(), address));
        }
        connection
    }

    fn was_opened_since(&self, address: SocketAddr, since: Instant) -> bool {
        let recent = self.0.lock();
        recent.iter().rev().take_while(|(opened, _)| *opened >= since).any(|(_, local)| *local == address)
    }
}

fn local_address(connection: &Connected) -> Option<SocketAddr> {
    let mut extras = Extensions::new();
    connection.get_extras(&mut extras);
    extras.get().map(HttpInfo::local_addr)
}
