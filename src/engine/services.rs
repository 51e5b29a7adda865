//! What all parts of one client share.

use std::sync::Arc;

use super::config::ClientConfig;
use super::fleet::Link;
use super::report::Reporter;
use super::runtime::Tasks;
use super::spend::Book;
use super::waiter::WaitList;

pub struct Services {
    pub config: ClientConfig,
    pub reporter: Arc<Reporter>,
    pub waiting: WaitList,
    /// Probes and timers. They end when the client is shut down or dropped.
    pub tasks: Tasks,
    pub link: Option<Arc<Link>>,
    pub book: Arc<Book>,
}
