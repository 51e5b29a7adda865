use std::error::Error;

use super::sockets::is_out_of_descriptors;

/// A text names the cause, but never the URL, whose query may hold a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NetError {
    /// The process has no file descriptor left. Nothing was written.
    NoSocket,
    TooLarge,
    /// Nothing was written: DNS, connect, proxy, TLS.
    Unreachable(String),
    /// The server may have seen the request.
    Failed(String),
}

impl From<reqwest::Error> for NetError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = causes(&error).last().unwrap_or(&error);
        if !error.is_connect() {
            Self::Failed(cause.to_string())
        } else if cause.downcast_ref().is_some_and(is_out_of_descriptors) {
            Self::NoSocket
        } else if error.is_timeout() {
            Self::Unreachable("connecting timed out".into())
        } else {
            Self::Unreachable(cause.to_string())
        }
    }
}

/// From the outermost to the root.
pub fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| cause.source())
}
