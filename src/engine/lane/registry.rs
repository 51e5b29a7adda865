//! A client made for each request must still find what its key has learned, and a million tenants must not each
//! leave a lane behind.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand_chacha::ChaCha8Rng;

use super::handle::Lane;
use super::sync::share;
use super::throttle::Ceilings;
use crate::engine::fleet::Link;
use crate::engine::runtime::now;
use crate::wire::digest::{Digest, digest};

const KEEP_IDLE_FOR: Duration = Duration::from_secs(600);
const MOST_IDLE: usize = 10_000;

/// A client's use of a lane. Its ceilings hold until it is dropped.
pub struct Membership {
    pub lane: Arc<Lane>,
    ceilings: Ceilings,
}

#[derive(Default)]
struct Registry {
    /// Each with the time at which a client last asked for it.
    lanes: HashMap<Digest, (Arc<Lane>, Instant)>,
    /// A sweep visits every lane, so it waits for a share of new ones.
    added_since_sweep: usize,
}

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

impl Registry {
    fn lane(&mut self, now: Instant, key: Digest, make: impl FnOnce() -> Lane) -> Arc<Lane> {
        if let Some(entry) = self.lanes.get_mut(&key)
            && idle_since(entry, now).is_none_or(|since| now < since + KEEP_IDLE_FOR)
        {
            entry.1 = now;
            return entry.0.clone();
        }
        self.added_since_sweep += 1;
        if self.added_since_sweep > self.lanes.len() / 16 {
            self.sweep(now);
        }
        let lane = Arc::new(make());
        self.lanes.insert(key, (lane.clone(), now));
        lane
    }

    fn sweep(&mut self, now: Instant) {
        self.added_since_sweep = 0;
        let mut idle: Vec<_> = self.lanes.iter().filter_map(|(key, it)| Some((idle_since(it, now)?, *key))).collect();
        idle.sort_unstable_by_key(|&(since, _)| std::cmp::Reverse(since));
        for (newer, (since, key)) in idle.into_iter().enumerate() {
            if newer >= MOST_IDLE || now >= since + KEEP_IDLE_FOR {
                self.lanes.remove(&key);
            }
        }
    }
}

/// None while a client or a call holds the lane, or it is paused.
fn idle_since((lane, asked_for): &(Arc<Lane>, Instant), now: Instant) -> Option<Instant> {
    if Arc::strong_count(lane) > 1 {
        return None;
    }
    let (paused_until, last_send) = lane.with(|line| (line.throttle.paused_until(now), line.throttle.last_send));
    paused_until.is_none().then(|| last_send.unwrap_or(*asked_for).max(*asked_for))
}

impl Membership {
    pub fn new(key: Digest, ceilings: Ceilings, link: Option<&Arc<Link>>, rng: impl FnOnce() -> ChaCha8Rng) -> Self {
        // Clients that name another Redis, or none, belong to another fleet.
        let in_process = link.map_or(key, |link| digest([&key[..], &link.id[..]]));
        let lane = REGISTRY.lock().lane(now(), in_process, || Lane::new(now(), key, rng()));
        if let Some(link) = link {
            share(&lane, link);
        }
        let membership = Self { lane, ceilings };
        membership.count(1);
        membership
    }

    fn count(&self, change: isize) {
        if self.ceilings != Ceilings::default() {
            self.lane.change(|line| line.throttle.count_ceilings(now(), self.ceilings, change));
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.count(-1);
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn lane(registry: &mut Registry, now: Instant, number: u32) -> Arc<Lane> {
        let mut key = Digest::default();
        key[..4].copy_from_slice(&number.to_le_bytes());
        registry.lane(now, key, || Lane::new(now, key, ChaCha8Rng::seed_from_u64(0)))
    }

    #[test]
    fn an_idle_lane_is_kept_for_ten_minutes() {
        let (now, mut registry) = (Instant::now(), Registry::default());
        let first = Arc::downgrade(&lane(&mut registry, now, 1));
        let later = now + KEEP_IDLE_FOR - Duration::from_secs(1);
        assert_eq!(Arc::as_ptr(&lane(&mut registry, later, 1)), first.as_ptr());
        lane(&mut registry, later + KEEP_IDLE_FOR, 2);
        assert!(first.upgrade().is_none());
    }

    #[test]
    fn the_oldest_idle_lanes_go_but_never_one_in_use() {
        let (now, mut registry) = (Instant::now(), Registry::default());
        let in_use = lane(&mut registry, now, 0);
        let oldest = Arc::downgrade(&lane(&mut registry, now, 1));
        (2..15_000).for_each(|number| drop(lane(&mut registry, now + Duration::from_micros(number.into()), number)));
        assert!(registry.lanes.len() < MOST_IDLE * 11 / 10);
        assert!(oldest.upgrade().is_none());
        assert!(Arc::ptr_eq(&lane(&mut registry, now, 0), &in_use));
    }
}
