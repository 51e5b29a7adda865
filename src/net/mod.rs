//! Sends one request and hands back the reply. It follows no redirect, which could carry a key to another host,
//! and repeats nothing that the provider may have seen.
//!
//! It uses hyper's connections directly. A general client's layers, and its task for each connection, cost more CPU
//! than all the rest of a call.

mod body;
mod connect;
mod connection;
mod pool;
pub mod surroundings;
mod tls;

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION};
use http::uri::InvalidUri;
use http::{HeaderMap, HeaderValue, Method, Request};
use http_body_util::Full;
use parking_lot::Mutex;
use url::{Position, Url};

pub use body::Body;
use connect::Connector;
use pool::Pool;
use surroundings::{Surroundings, proxy_for};

pub const MAX_RESPONSE_BYTES: usize = 128 << 20;
/// A reset this soon after the write, on a socket that had been idle, means that the server closed it unread.
const STALE_SOCKET_WINDOW: Duration = Duration::from_secs(1);
/// EMFILE and ENFILE, or WSAEMFILE.
const OUT_OF_DESCRIPTORS: &[i32] = if cfg!(windows) { &[10024] } else { &[24, 23] };

/// By origin, proxy and the proxy's credentials.
type Transports = HashMap<(String, Option<(http::Uri, Option<HeaderValue>)>), Weak<Transport>>;
static TRANSPORTS: LazyLock<Mutex<Transports>> = LazyLock::new(Mutex::default);

#[derive(Debug)]
pub enum WireError {
    /// The process has no file descriptor left. Nothing was sent.
    NoSocket,
    TooLarge,
    /// Names the cause, but never the URL, whose query may hold a key.
    Failed(String),
}

impl WireError {
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        match cause.downcast_ref().and_then(std::io::Error::raw_os_error) {
            Some(code) if OUT_OF_DESCRIPTORS.contains(&code) => Self::NoSocket,
            _ => Self::Failed(cause.to_string()),
        }
    }
}

/// Leaves a quarter of the process's file descriptors to the program around the addon.
pub fn max_sockets() -> u32 {
    /// Below the number of ports that one address can open towards another.
    const MOST: u64 = 16_000;
    static MAX: LazyLock<u32> = LazyLock::new(|| {
        #[cfg(unix)]
        let allowed = rlimit::Resource::NOFILE.get_soft().map_or(MOST, |limit| limit / 4 * 3);
        #[cfg(not(unix))]
        let allowed = MOST;
        allowed.clamp(1, MOST) as u32
    });
    *MAX
}

/// The connections to one origin, shared by all its clients.
pub struct Transport {
    connector: Connector,
    host: HeaderValue,
    pool: Pool,
}

/// What all requests to one URL share, made once.
pub struct Destination {
    uri: http::Uri,
    headers: HeaderMap,
}

impl Destination {
    fn request(&self, method: Method, more_headers: &HeaderMap, body: Bytes) -> Request<Full<Bytes>> {
        let mut headers = self.headers.clone();
        if !more_headers.is_empty() {
            headers.extend(more_headers.clone());
        }
        // hyper states no length for an empty body, and some gateways answer such a POST with 411.
        if body.is_empty() && method == Method::POST {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, self.uri.clone(), headers);
        request
    }
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Body,
}

impl Transport {
    pub fn shared(url: &Url, surroundings: &dyn Surroundings) -> Result<Arc<Self>, String> {
        let proxy = proxy_for(url, surroundings)?;
        let origin = url[..Position::AfterPort].to_owned();
        let key = (origin, proxy.as_ref().map(|proxy| (proxy.uri().clone(), proxy.basic_auth().cloned())));
        if let Some(known) = TRANSPORTS.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let unusable = "baseURL has no usable host";
        let transport = Arc::new(Self {
            connector: Connector::new(key.0.parse().map_err(|_| unusable)?, proxy, surroundings)?,
            host: url[Position::BeforeHost..Position::AfterPort].parse().map_err(|_| unusable)?,
            pool: Pool::default(),
        });
        let mut all = TRANSPORTS.lock();
        if all.len() == all.capacity() {
            all.retain(|_, transport| transport.strong_count() > 0);
        }
        all.insert(key, Arc::downgrade(&transport));
        Ok(transport)
    }

    pub fn destination(&self, url: &Url, mut headers: HeaderMap) -> Result<Destination, InvalidUri> {
        let forwarder = self.connector.forwarding_proxy();
        let uri = if forwarder.is_some() { url.as_str() } else { &url[Position::BeforePath..] }.parse()?;
        headers.entry(HOST).or_insert_with(|| self.host.clone());
        if let Some(credentials) = forwarder.and_then(|proxy| proxy.basic_auth()) {
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        Ok(Destination { uri, headers })
    }

    /// `more_headers` replace the destination's.
    pub async fn send(
        self: &Arc<Self>,
        method: Method,
        destination: &Destination,
        more_headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Response, WireError> {
        let request = || destination.request(method.clone(), more_headers, body.clone());
        if let Some(mut idle) = self.pool.take() {
            let sent = Instant::now();
            match idle.send(request()).await {
                Ok(response) => return Ok(self.response(response, idle)),
                // hyper found the socket closed, or a parting 408 on it, and never wrote the request.
                Err(error) if error.is_canceled() => {}
                Err(_) if sent.elapsed() < STALE_SOCKET_WINDOW && idle.has_heard_nothing() => {}
                Err(error) => return Err(WireError::of(&error)),
            }
        }
        let mut fresh = Box::pin(self.connector.connect()).await.inspect_err(|error| {
            if matches!(error, WireError::NoSocket) {
                TRANSPORTS.lock().values().filter_map(Weak::upgrade).for_each(|other| other.pool.clear());
            }
        })?;
        let response = fresh.send(request()).await.map_err(|error| WireError::of(&error))?;
        Ok(self.response(response, fresh))
    }

    fn response(
        self: &Arc<Self>,
        response: http::Response<hyper::body::Incoming>,
        via: connection::Connection,
    ) -> Response {
        let (head, incoming) = response.into_parts();
        let body = Body::new(incoming, &head.headers, via, self.clone());
        Response { status: head.status.as_u16(), headers: head.headers, body }
    }
}
