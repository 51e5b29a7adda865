//! The real `Transport`: the connections to one origin, shared by every client and worker thread of the process.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use futures_util::future::BoxFuture;
use http::header::CONTENT_LENGTH;
use http::{HeaderValue, Method, Uri};
use parking_lot::Mutex;
use reqwest::Client;
use url::{Position, Url};

use super::body::Body;
use super::connector::Connector;
use super::dns::SYSTEM_RESOLVER;
use super::environment::Environment;
use super::error::NetError;
use super::proxy::{Proxy, proxy_for};
use super::tls::shared_config;
use super::transport::{HttpReply, HttpRequest, Transport};

/// Up to this many origins stay although no client uses them, since some programs make a client for each request.
const KEPT_UNUSED: usize = 64;

type Origins = HashMap<(String, Option<Proxy>), Arc<Origin>>;
static ORIGINS: LazyLock<Mutex<Origins>> = LazyLock::new(Mutex::default);

/// For requests to the origin of `url` only: the proxy was chosen for that.
pub fn transport_for(url: &Url, environment: &dyn Environment) -> Result<Arc<dyn Transport>, String> {
    url.as_str().parse::<Uri>().map_err(|error| format!("baseURL cannot be requested: {error}"))?;
    let proxy = proxy_for(url, environment)?;
    let needs_roots = url.scheme() == "https" || proxy.as_ref().is_some_and(Proxy::uses_tls);
    let tls = shared_config(needs_roots, environment)?;

    let mut origins = ORIGINS.lock();
    if origins.len() > KEPT_UNUSED && origins.len() == origins.capacity() {
        origins.retain(|_, origin| Arc::strong_count(origin) > 1);
    }
    let key = (url[..Position::AfterPort].to_owned(), proxy.clone());
    let origin = origins.entry(key).or_insert_with(|| Origin::new(Connector::new(tls, proxy, SYSTEM_RESOLVER.clone())));
    Ok(Arc::new(origin.clone()))
}

struct Origin {
    connector: Connector,
    /// Made when a request needs it.
    pool: Mutex<Option<Client>>,
}

impl Transport for Arc<Origin> {
    fn send(&self, request: HttpRequest) -> BoxFuture<'static, Result<HttpReply, NetError>> {
        let origin = self.clone();
        Box::pin(async move {
            if request.is_repeatable { origin.send_pooled(request).await } else { origin.send_alone(request).await }
        })
    }
}

impl Origin {
    fn new(connector: Connector) -> Arc<Self> {
        Arc::new(Self { connector, pool: Mutex::default() })
    }

    async fn send_pooled(&self, request: HttpRequest) -> Result<HttpReply, NetError> {
        let sent = Instant::now();
        let response = self.pooled_client()?.execute(to_reqwest(request.clone()));
        match response.await {
            Ok(response) => Ok(to_reply(response)),
            // Not through the pool, whose other connections are older still.
            Err(error) if self.connector.was_stale(&error, sent) => self.send_alone(request).await,
            // Had this pool an idle connection, the request would have taken it.
            Err(error) => Err(make_room(error.into(), Some(self))),
        }
    }

    /// On a new connection, which closes after the reply.
    async fn send_alone(&self, request: HttpRequest) -> Result<HttpReply, NetError> {
        let response = self.connector.new_client()?.execute(to_reqwest(request));
        response.await.map(to_reply).map_err(|error| make_room(error.into(), None))
    }

    fn pooled_client(&self) -> reqwest::Result<Client> {
        let mut pool = self.pool.lock();
        match &*pool {
            Some(client) => Ok(client.clone()),
            None => Ok(pool.insert(self.connector.new_client()?).clone()),
        }
    }
}

/// When descriptors have run out, gives up the pools, so that a later try finds some. A pool's idle connections close
/// once none of its requests still waits for a reply to start, or else at their idle timeout.
fn make_room(error: NetError, spared: Option<&Origin>) -> NetError {
    if error == NetError::NoSocket {
        for origin in ORIGINS.lock().values() {
            if !spared.is_some_and(|spared| std::ptr::eq(spared, &**origin)) {
                origin.pool.lock().take();
            }
        }
    }
    error
}

fn to_reqwest(mut request: HttpRequest) -> reqwest::Request {
    // hyper states no length for an empty body, and some gateways answer such a POST with 411.
    if request.body.is_empty() && request.method == Method::POST {
        request.headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
    }
    let mut converted = reqwest::Request::new(request.method, request.url);
    *converted.headers_mut() = request.headers;
    *converted.body_mut() = Some(request.body.into());
    converted
}

fn to_reply(mut response: reqwest::Response) -> HttpReply {
    let headers = std::mem::take(response.headers_mut());
    HttpReply { status: response.status().as_u16(), headers, body: Body::from_response(response) }
}

#[cfg(test)]
mod tests;
