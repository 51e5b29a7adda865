//! A call that awaited Redis under the lane's lock would hold up every other. A task beside the lane talks to it, and
//! the line only ever looks at the permits that have come.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{Ask, Lane, Permit};
use crate::engine::fleet::{Link, PATIENCE};
use crate::engine::runtime;
use crate::policy::fleet::{CircuitNews, Lease};
use crate::policy::limiter::Reason;
use crate::provider::endpoint::Digest;

pub struct Sharing {
    pub(super) lease: Lease,
    /// Weak, since an idle lane outlives its clients and must not keep their connection.
    link: Weak<Link>,
    due_sooner: Arc<Notify>,
}

impl Sharing {
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Lease) -> T) -> T {
        let due = self.lease.due();
        let result = change(&mut self.lease);
        if self.lease.due() != due {
            self.due_sooner.notify_one();
        }
        result
    }
}

impl Drop for Sharing {
    fn drop(&mut self) {
        self.due_sooner.notify_one();
    }
}

impl Lane {
    pub(super) fn share(self: &Arc<Self>, key: &Digest, link: &Arc<Link>) {
        let mut line = self.line.lock();
        let sharing = line.sharing.get_or_insert_with(|| {
            let due_sooner = Arc::new(Notify::new());
            runtime::spawn(keep_in_step(Arc::downgrade(self), link.key(key), due_sooner.clone()));
            // Not from the client's generator, which every process may have seeded alike.
            let id = RandomState::new().hash_one(key) as u32;
            Box::new(Sharing { lease: Lease::new(Instant::now(), id), link: Weak::new(), due_sooner })
        });
        sharing.link = Arc::downgrade(link);
    }

    pub fn tell_fleet(&self, now: Instant, news: CircuitNews) {
        if let Some(sharing) = &mut self.line.lock().sharing {
            sharing.change(|lease| lease.tell(now, news));
        }
    }

    /// Like `try_admit`, but it waits for Redis to answer.
    pub async fn admit_probe(self: &Arc<Self>, now: Instant, ask: Ask) -> Option<Permit> {
        match self.try_admit(now, &ask) {
            Err(held) if held.reason == Reason::Ramp && self.line.lock().sharing.is_some() => {}
            admitted => return admitted.ok(),
        }
        let (sender, called) = oneshot::channel();
        let _place = self.join(Ask { could_spill: true, ..ask }, 0, Arc::new(Mutex::new(Some(sender))));
        tokio::time::timeout(2 * PATIENCE, called).await.ok()?.ok()?.map(|(_, permit)| *permit)
    }

    async fn report(self: &Arc<Self>, key: &str, link: Option<&Link>) -> Option<()> {
        let post = self.line.lock().post(Instant::now())?;
        let page = match link {
            Some(link) => link.post(key, &post).await,
            None => None,
        };
        let outage = self.change(|line| {
            let (now, given) = (Instant::now(), line.given());
            let lease = &mut line.sharing.as_mut()?.lease;
            let Some(page) = &page else {
                lease.lose(now, given);
                return None;
            };
            lease.hear(now, page)
        })?;
        // Before this task yields, so that no waiting call leaves for a provider that the fleet knows to be down.
        link?.clients().iter().for_each(|client| client.follow_fleet(self, outage));
        Some(())
    }
}

/// Ends with the lane.
async fn keep_in_step(lane: Weak<Lane>, key: String, due_sooner: Arc<Notify>) {
    // Kept while a report is due, so that the slots of a client that has just gone are still given back.
    let mut link = None;
    while let Some(lane) = lane.upgrade() {
        let due = lane.line.lock().sharing.as_ref().and_then(|sharing| {
            link = sharing.lease.due().and(sharing.link.upgrade());
            sharing.lease.due()
        });
        if due.is_some_and(|due| due <= Instant::now()) {
            lane.report(&key, link.as_deref()).await;
            // The line uses its new permits before more are asked for.
            tokio::task::yield_now().await;
            continue;
        }
        drop(lane);
        tokio::select! {
            () = due_sooner.notified() => {}
            () = runtime::sleep_until(due) => {}
        }
    }
}
