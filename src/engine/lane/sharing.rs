//! A call that awaited Redis under the lane's lock would hold up every other. A task beside the lane talks to it, and
//! the line only ever looks at the permits that have come.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{Ask, Lane, Permit};
use crate::engine::fleet::{Alerts, Link, PATIENCE};
use crate::engine::runtime;
use crate::policy::fleet::{CircuitNews, Lease, Page};
use crate::policy::limiter::Reason;
use crate::wire::endpoint::Digest;

pub struct Sharing {
    pub(super) lease: Lease,
    /// Weak, since an idle lane outlives its clients and must not keep their connection.
    link: Weak<Link>,
    look_again: Arc<Notify>,
}

impl Sharing {
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Lease) -> T) -> T {
        let due = self.lease.due();
        let result = change(&mut self.lease);
        if self.lease.due() != due {
            self.look_again.notify_one();
        }
        result
    }
}

impl Drop for Sharing {
    fn drop(&mut self) {
        self.look_again.notify_one();
    }
}

impl Lane {
    pub(super) fn share(self: &Arc<Self>, key: &Digest, link: &Arc<Link>) {
        let mut line = self.line.lock();
        let sharing = line.sharing.get_or_insert_with(|| {
            let look_again = Arc::new(Notify::new());
            runtime::spawn(keep_in_step(Arc::downgrade(self), link.key(key), look_again.clone()));
            // Not from the client's generator, which every process may have seeded alike.
            let id = RandomState::new().hash_one(key) as u32;
            Box::new(Sharing { lease: Lease::new(Instant::now(), id), link: Weak::new(), look_again })
        });
        if sharing.link.strong_count() == 0 {
            sharing.link = Arc::downgrade(link);
            sharing.look_again.notify_one();
        }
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
        let page = self.exchange(key, link).await;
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

    async fn exchange(&self, key: &str, link: Option<&Link>) -> Option<Page> {
        let post = self.line.lock().post(Instant::now())?;
        link?.post(key, post, || self.line.lock().lease().map(Lease::snapshot).unwrap_or_default()).await
    }

    fn alert(&self) {
        self.line.lock().sharing.iter_mut().for_each(|sharing| sharing.lease.alert(Instant::now()));
    }

    fn rejoin(&self) {
        self.change(|line| {
            let in_flight = line.limiter.in_flight();
            line.sharing.iter_mut().for_each(|sharing| sharing.lease.rejoin(Instant::now(), in_flight));
        });
    }
}

/// Ends with the lane.
async fn keep_in_step(weak: Weak<Lane>, key: String, look_again: Arc<Notify>) {
    // Kept while a report is due, so that the slots of a client that has just gone are still given back.
    let mut link: Option<Arc<Link>> = None;
    let mut alerts: Option<Alerts> = None;
    while let Some(lane) = weak.upgrade() {
        let (due, in_reach) = {
            let line = lane.line.lock();
            let Some(Sharing { lease, link: known, .. }) = line.sharing.as_deref() else { return };
            link = lease.due().and(link.or_else(|| known.upgrade()));
            (lease.due(), known.upgrade().filter(|_| lease.is_out_of_touch()).map(|link| link.in_reach()))
        };
        alerts = link.as_ref().map(|link| alerts.unwrap_or_else(|| link.alerts(&key)));
        if due.is_some_and(|due| due <= Instant::now()) {
            lane.report(&key, link.as_deref()).await;
            // The line uses its new permits before more are asked for.
            tokio::task::yield_now().await;
            continue;
        }
        drop(lane);
        tokio::select! {
            Some(()) = async { in_reach?.await } => weak.upgrade().into_iter().for_each(|lane| lane.rejoin()),
            Some(()) = async { alerts.as_mut()?.next().await } => weak.upgrade().into_iter().for_each(|it| it.alert()),
            () = look_again.notified() => {}
            () = runtime::sleep_until(due) => {}
        }
    }
}
