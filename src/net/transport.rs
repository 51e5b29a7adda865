//! The seam between the engine and the network. Tests put a script behind it.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method};
use url::Url;

use super::body::Body;
use super::error::NetError;

#[derive(Clone)]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    /// A gzip reply is asked for, unless these name an `accept-encoding`.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// False for a request that creates something: it is never resent once written. It pays for a connection of its
    /// own, which cannot be stale.
    pub is_repeatable: bool,
}

pub struct HttpReply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Body,
}

pub trait Transport: Send + Sync {
    /// Dropping the future, or a body that has not ended, closes the socket.
    fn send(&self, request: HttpRequest) -> BoxFuture<'static, Result<HttpReply, NetError>>;
}
