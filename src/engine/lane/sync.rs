//! Keeps a lane in step with its fleet. A call that awaited Redis under the lane's lock would hold up every other, so
//! a task beside the lane talks to it, and the line only ever looks at the permits that have come.

use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use tokio::sync::Notify;

use super::handle::Lane;
use super::line::Line;
use super::sharing::Sharing;
use crate::engine::fleet::{Alerts, Link};
use crate::engine::runtime::{self, now};
use crate::policy::fleet::{Lease, Outage, Page, Post};

pub fn share(lane: &Arc<Lane>, link: &Arc<Link>) {
    lane.with(|line| {
        let sharing = line.throttle.sharing.get_or_insert_with(|| {
            let look_again = Arc::new(Notify::new());
            let (weak, key, woken) = (Arc::downgrade(lane), link.key(&lane.key), look_again.clone());
            runtime::spawn(async move { runtime::supervise(|| keep_in_step(&weak, &key, &woken)).await });
            // Not from the client's generator, which every process may have seeded alike.
            let id = RandomState::new().hash_one(lane.key) as u32;
            Box::new(Sharing { lease: Lease::new(now(), id), link: Weak::new(), look_again })
        });
        if sharing.link.strong_count() == 0 {
            sharing.link = Arc::downgrade(link);
            sharing.look_again.notify_one();
        }
    });
}

/// Ends with the lane.
async fn keep_in_step(weak: &Weak<Lane>, key: &str, look_again: &Notify) {
    // Kept while a report is due, so that the slots of a client that has just gone are still given back.
    let mut link: Option<Arc<Link>> = None;
    let mut alerts: Option<Alerts> = None;
    while let Some(lane) = weak.upgrade() {
        let state = lane.with(|line| {
            let sharing = line.throttle.sharing.as_ref()?;
            Some((sharing.lease.due(), sharing.lease.is_out_of_touch(), sharing.link.upgrade()))
        });
        let Some((due, is_out_of_touch, known)) = state else { return };
        let in_reach = known.as_ref().filter(|_| is_out_of_touch).map(|link| link.in_reach());
        let known = link.or(known);
        // An idle lane listens too: it may be sitting out a pause that another process ends.
        alerts = known.as_ref().map(|link| alerts.unwrap_or_else(|| link.alerts(key)));
        link = due.and(known);
        if due.is_some_and(|due| due <= now()) {
            report(&lane, key, link.as_deref()).await;
            // The line uses its new permits before more are asked for.
            tokio::task::yield_now().await;
            continue;
        }
        drop(lane);
        tokio::select! {
            Some(()) = async { in_reach?.await } => tell(weak, |lease, in_flight| lease.rejoin(now(), in_flight)),
            Some(alert) = async { Some(alerts.as_mut()?.next().await) } => match alert {
                Some(()) => tell(weak, |lease, _| lease.alert(now())),
                None => alerts = None,
            },
            () = look_again.notified() => {}
            () = runtime::sleep_until(due) => {}
        }
    }
}

fn tell(lane: &Weak<Lane>, tell: impl FnOnce(&mut Lease, u32)) {
    let Some(lane) = lane.upgrade() else { return };
    lane.change(|line| {
        let in_flight = line.throttle.limiter.in_flight();
        line.throttle.tell_lease(|lease| tell(lease, in_flight));
    });
}

async fn report(lane: &Lane, key: &str, link: Option<&Link>) {
    let snapshot = || lane.with(|line| line.throttle.lease().map(Lease::snapshot).unwrap_or_default());
    let page = match (link, lane.with(next_post)) {
        (Some(link), Some(post)) => link.post(key, post, snapshot).await,
        _ => None,
    };
    // Before this task yields, so that no waiting call leaves for a provider that the fleet knows to be down.
    if let Some((link, outage)) = link.zip(lane.change(|line| hear(line, page.as_ref()))) {
        link.announce_outage(&lane.key, outage);
    }
}

fn next_post(line: &mut Line) -> Option<Post> {
    let (given, in_flight) = (line.throttle.given(), line.throttle.limiter.in_flight());
    let waiting = line.queue.iter().map(|entry| (entry.request.position.priority, entry.request.cost));
    let lease = &mut line.throttle.sharing.as_mut()?.lease;
    lease.has_tenants = line.queue.has_tenants();
    Some(lease.post(now(), waiting, in_flight, given))
}

/// With no `page`, Redis did not answer.
fn hear(line: &mut Line, page: Option<&Page>) -> Option<Outage> {
    let (now, given) = (now(), line.throttle.given());
    let lease = &mut line.throttle.sharing.as_mut()?.lease;
    let Some(page) = page else {
        lease.lose(now, given);
        return None;
    };
    // Were it only started again, this task would replay the same entries and panic for ever.
    let outage = catch_unwind(AssertUnwindSafe(|| lease.hear(now, page))).unwrap_or_else(|_| {
        lease.start_afresh(now);
        None
    });
    lease.pass_on_reset(now, &mut line.throttle.limiter);
    outage
}
