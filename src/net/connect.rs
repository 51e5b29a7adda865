//! Opens a connection: directly or through a proxy, with TLS or without.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use rustls::ClientConfig;
use tower_service::Service;

use super::WireError;
use super::connection::{Connection, Socket};
use crate::net::surroundings::Surroundings;
use crate::net::tls::client_config;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Gateways drop a connection that is silent for some minutes, as one is while a model thinks.
const KEEPALIVE: Duration = Duration::from_secs(30);
const KEEP_ADDRESSES: Duration = Duration::from_secs(5);

pub struct Connector {
    origin: Uri,
    proxy: Option<Intercept>,
    tls: Arc<ClientConfig>,
    resolver: Resolver,
}

impl Connector {
    pub fn new(origin: Uri, proxy: Option<Intercept>, surroundings: &dyn Surroundings) -> Result<Self, String> {
        // Fetching and parsing Node's certificates takes milliseconds, which plain HTTP is spared.
        static CONFIGS: [OnceLock<Result<Arc<ClientConfig>, String>>; 2] = [OnceLock::new(), OnceLock::new()];
        let needs_roots = is_https(&origin) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri()));
        let config = &CONFIGS[usize::from(needs_roots)];
        let roots =
            if needs_roots && config.get().is_none() { surroundings.root_certificates() } else { String::new() };
        let tls = config.get_or_init(|| client_config(&roots).map(Arc::new).map_err(|error| error.to_string()));
        Ok(Self { origin, proxy, tls: tls.clone()?, resolver: Resolver::default() })
    }

    /// A proxy that reads the requests itself, as it does for plain HTTP. HTTPS is tunnelled.
    pub fn forwarding_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| !is_https(&self.origin))
    }

    pub async fn connect(&self) -> Result<Connection, WireError> {
        let late = |_| WireError::Failed(format!("no connection within {} s", CONNECT_TIMEOUT.as_secs()));
        let socket = tokio::time::timeout(CONNECT_TIMEOUT, self.open()).await.map_err(late)?;
        Connection::over(socket.map_err(|error| WireError::of(&*error))?).await.map_err(|error| WireError::of(&error))
    }

    async fn open(&self) -> Result<Box<dyn Socket>, Box<dyn std::error::Error + Send + Sync>> {
        let mut tcp = HttpConnector::new_with_resolver(self.resolver.clone());
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        let mut direct = HttpsConnector::from((tcp, self.tls.clone()));
        Ok(match &self.proxy {
            Some(proxy) if is_https(&self.origin) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                Box::new(HttpsConnector::from((tunnel, self.tls.clone())).call(self.origin.clone()).await?)
            }
            proxy => Box::new(direct.call(proxy.as_ref().map_or(&self.origin, Intercept::uri).clone()).await?),
        })
    }
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// A burst of a thousand connections shares one look-up. A connector only ever asks for one name.
#[derive(Clone, Default)]
struct Resolver(Arc<tokio::sync::Mutex<Option<Addresses>>>);

struct Addresses {
    found: Vec<SocketAddr>,
    at: Instant,
}

impl Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = std::io::Error;
    type Future = Pin<Box<dyn Future<Output = std::io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let known = self.0.clone();
        Box::pin(async move {
            let mut known = known.lock().await;
            let addresses = match known.take().filter(|known| known.at.elapsed() < KEEP_ADDRESSES) {
                Some(addresses) => addresses,
                None => {
                    let found = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
                    Addresses { found, at: Instant::now() }
                }
            };
            Ok(known.insert(addresses).found.clone().into_iter())
        })
    }
}
