//! Sends one request and hands back the reply. It follows no redirect, which could carry a key to another host,
//! and repeats nothing that the provider may have seen.

use std::cell::Cell;
use std::collections::HashMap;
use std::error::Error;
use std::io::ErrorKind;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, Method};
use parking_lot::Mutex;
use url::Url;

use super::surroundings::{Surroundings, proxy_for};

pub const MAX_RESPONSE_BYTES: usize = 128 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// A reset this soon after the write, on a socket that had been idle, means that the server closed it unread.
const STALE_SOCKET_WINDOW: Duration = Duration::from_secs(1);

tokio::task_local! {
    static CONNECTED: Cell<bool>;
}

#[derive(Debug)]
pub enum WireError {
    /// The process has no file descriptor left. Nothing was sent.
    NoSocket,
    TooLarge,
    /// Names the cause, but never the URL, whose query may hold a key.
    Failed(String),
}

impl From<reqwest::Error> for WireError {
    fn from(error: reqwest::Error) -> Self {
        Self::Failed(causes(&error.without_url()).last().map(ToString::to_string).unwrap_or_default())
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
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

pub struct Transport {
    pooled: reqwest::Client,
    fresh: reqwest::Client,
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Body,
}

pub struct Body(reqwest::Response);

impl Transport {
    pub fn shared(url: &Url, surroundings: &dyn Surroundings) -> Result<Arc<Self>, String> {
        type Key = (bool, Option<String>);
        static ALL: LazyLock<Mutex<HashMap<Key, Arc<Transport>>>> = LazyLock::new(Mutex::default);
        let proxy = proxy_for(url, surroundings)?;
        let key = (url.scheme() == "https", proxy.as_ref().map(|proxy| proxy.uri().to_string()));
        if let Some(known) = ALL.lock().get(&key) {
            return Ok(known.clone());
        }
        let roots = if key.0 { surroundings.root_certificates() } else { String::new() };
        let tls = super::tls::client_config(&roots).map_err(|error| error.to_string())?;
        let build = |idle| {
            let mut builder = reqwest::Client::builder()
                .tls_backend_preconfigured(tls.clone())
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_idle_timeout(IDLE_TIMEOUT)
                .pool_max_idle_per_host(idle)
                .connector_layer(tower_layer::layer_fn(Noting))
                .no_proxy();
            if let Some(proxy) = &proxy {
                builder = builder.proxy(reqwest::Proxy::all(proxy.uri().to_string())?);
            }
            builder.build()
        };
        let build = |idle| build(idle).map_err(|error: reqwest::Error| error.to_string());
        let transport = Arc::new(Self { pooled: build(usize::MAX)?, fresh: build(0)? });
        Ok(ALL.lock().entry(key).or_insert(transport).clone())
    }

    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: impl Fn() -> HeaderMap,
        body: Bytes,
    ) -> Result<Response, WireError> {
        let request = || {
            let mut request = reqwest::Request::new(method.clone(), url.clone());
            *request.headers_mut() = headers();
            *request.body_mut() = Some(body.clone().into());
            request
        };
        let started = Instant::now();
        let first = async { (self.pooled.execute(request()).await, CONNECTED.with(Cell::get)) };
        let mut response = match CONNECTED.scope(Cell::new(false), first).await {
            (Err(error), false) if started.elapsed() < STALE_SOCKET_WINDOW && !error.is_connect() => {
                self.fresh.execute(request()).await?
            }
            (Err(error), _)
                if causes(&error).any(|cause| {
                    cause.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == ErrorKind::OutOfMemory)
                }) =>
            {
                return Err(WireError::NoSocket);
            }
            (response, _) => response?,
        };
        let headers = std::mem::take(response.headers_mut());
        Ok(Response { status: response.status().as_u16(), headers, body: Body(response) })
    }
}

impl Body {
    pub async fn next(&mut self) -> Result<Option<Bytes>, WireError> {
        Ok(self.0.chunk().await?)
    }

    pub async fn text(&mut self) -> Result<String, WireError> {
        Ok(encoding_rs::UTF_8.decode_with_bom_removal(&self.read_all().await?).0.into_owned())
    }

    async fn read_all(&mut self) -> Result<Bytes, WireError> {
        let Some(first) = self.next().await? else { return Ok(Bytes::new()) };
        let Some(second) = self.next().await? else { return Ok(first) };
        let mut all = [first, second].concat();
        while let Some(more) = self.next().await? {
            if all.len() + more.len() > MAX_RESPONSE_BYTES {
                return Err(WireError::TooLarge);
            }
            all.extend_from_slice(&more);
        }
        Ok(all.into())
    }
}

#[derive(Clone)]
struct Noting<S>(S);

impl<S: tower_service::Service<R>, R> tower_service::Service<R> for Noting<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: R) -> S::Future {
        let _ = CONNECTED.try_with(|connected| connected.set(true));
        self.0.call(request)
    }
}
