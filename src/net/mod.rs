//! Sends one request and hands back the reply, over reqwest. It follows no redirect, which could carry a key to
//! another host, and leaves retries to its caller.

mod body;
mod connector;
mod dns;
mod environment;
mod error;
mod origin;
mod proxy;
mod sockets;
mod tls;
mod transport;

pub use body::{Body, MAX_RESPONSE_BYTES};
pub use environment::Environment;
pub use error::NetError;
pub use origin::transport_for;
pub use sockets::max_sockets;
pub use transport::{HttpReply, HttpRequest, Transport};
