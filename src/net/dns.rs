//! The system's resolver blocks, and cannot be cancelled. On a shared pool of threads, look-ups of one host that hangs
//! would hold up every other host, the backup's too. So a host has one look-up at a time, on a thread of its own.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::watch;

use super::sockets::is_out_of_descriptors;

/// Long enough for a burst of connections to share one look-up, and short enough to follow a host that moves.
const KEEP_ADDRESSES: Duration = Duration::from_secs(5);
const KEEP_FAILURE: Duration = Duration::from_secs(1);

pub static SYSTEM_RESOLVER: LazyLock<Arc<Resolver>> = LazyLock::new(|| Arc::new(Resolver::new(ask_system)));

type Found = io::Result<Vec<SocketAddr>>;
/// Holds None while the look-up runs.
type Lookup = watch::Receiver<Option<Answer>>;

struct Answer {
    found: Found,
    expires: Instant,
}

pub struct Resolver {
    ask: Arc<dyn Fn(&str) -> Found + Send + Sync>,
    lookups: Mutex<HashMap<String, Lookup>>,
}

impl Resolver {
    pub fn new(ask: impl Fn(&str) -> Found + Send + Sync + 'static) -> Self {
        Self { ask: Arc::new(ask), lookups: Mutex::default() }
    }

    fn addresses(&self, host: &str, now: Instant) -> impl Future<Output = Found> + use<> {
        let lookup = self.join_or_start(host, now);
        async move {
            let mut lookup = lookup?;
            loop {
                if let Some(answer) = &*lookup.borrow_and_update() {
                    return answer.found.as_ref().cloned().map_err(copy_of);
                }
                lookup.changed().await.map_err(|_| io::Error::other("the DNS look-up ended without an answer"))?;
            }
        }
    }

    fn join_or_start(&self, host: &str, now: Instant) -> io::Result<Lookup> {
        let mut lookups = self.lookups.lock();
        if let Some(lookup) = lookups.get(host).filter(|lookup| is_current(lookup, now)) {
            return Ok(lookup.clone());
        }
        let (sender, lookup) = watch::channel(None);
        let ask = self.ask.clone();
        let name = host.to_owned();
        std::thread::Builder::new().name("breakwater-dns".into()).spawn(move || {
            let found = ask(&name);
            let expires = Instant::now() + if found.is_ok() { KEEP_ADDRESSES } else { KEEP_FAILURE };
            sender.send_replace(Some(Answer { found, expires }));
        })?;
        lookups.retain(|_, lookup| is_current(lookup, now));
        lookups.insert(host.to_owned(), lookup.clone());
        Ok(lookup)
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let addresses = self.addresses(name.as_str(), Instant::now());
        Box::pin(async { Ok(Box::new(addresses.await?.into_iter()) as Addrs) })
    }
}

fn is_current(lookup: &Lookup, now: Instant) -> bool {
    lookup.borrow().as_ref().is_none_or(|answer| now < answer.expires)
}

fn copy_of(error: &io::Error) -> io::Error {
    error.raw_os_error().map_or_else(|| io::Error::other(error.to_string()), io::Error::from_raw_os_error)
}

fn ask_system(host: &str) -> Found {
    // Short of descriptors, the resolver may say that the name does not exist, which would count against the provider.
    let true_cause = |error| File::open("/dev/null").err().filter(is_out_of_descriptors).unwrap_or(error);
    (host, 0).to_socket_addrs().map(Iterator::collect).map_err(true_cause)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;

    use super::*;

    /// Hosts named `stuck` hang until the sender is dropped, and `unknown` fails. The list has each name asked for.
    fn resolver() -> (Resolver, Arc<Mutex<Vec<String>>>, mpsc::Sender<()>) {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let (release, released) = mpsc::channel();
        let released = Mutex::new(released);
        let log = asked.clone();
        let resolver = Resolver::new(move |host| {
            log.lock().push(host.to_owned());
            if host.starts_with("stuck") {
                let _ = released.lock().recv();
            }
            if host == "unknown" { Err(io::Error::other("no such host")) } else { Ok(vec![([127, 0, 0, 1], 0).into()]) }
        });
        (resolver, asked, release)
    }

    #[tokio::test]
    async fn hosts_that_hang_delay_no_other_and_are_each_asked_for_once() {
        let (resolver, asked, release) = resolver();
        let start = Instant::now();
        let stuck: Vec<_> = (0..20).map(|index| format!("stuck{index}")).collect();
        for minute in 0..50 {
            for host in &stuck {
                assert!(resolver.addresses(host, start + Duration::from_secs(60 * minute)).now_or_never().is_none());
            }
        }
        assert!(resolver.addresses("backup", start).await.is_ok());
        drop(release);
        for host in &stuck {
            assert!(resolver.addresses(host, start).await.is_ok());
        }
        assert_eq!(asked.lock().len(), stuck.len() + 1);
    }

    #[tokio::test]
    async fn an_answer_or_a_failure_is_remembered_for_a_while() {
        for (host, kept, error) in [("known", KEEP_ADDRESSES, None), ("unknown", KEEP_FAILURE, Some("no such host"))] {
            let (resolver, asked, _) = resolver();
            let start = Instant::now();
            for now in [start, start + kept / 2] {
                assert_eq!(resolver.addresses(host, now).await.err().map(|it| it.to_string()).as_deref(), error);
            }
            assert_eq!(asked.lock().len(), 1);
            let _ = resolver.addresses(host, Instant::now() + kept).await;
            assert_eq!(asked.lock().len(), 2);
        }
    }
}
