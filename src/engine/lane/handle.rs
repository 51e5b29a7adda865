//! A line behind its lock, and the task that serves it while anyone waits.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rand_chacha::ChaCha8Rng;
use tokio::sync::Notify;

use super::line::Line;
use super::queue::Entry;
use crate::engine::config::DEFAULT_PRIORITY;
use crate::engine::runtime::{self, now};
use crate::monitor::reading::LaneReading;
use crate::policy::fleet::CircuitNews;
use crate::policy::latency::Latency;
use crate::policy::limiter::{Limits, Reason};
use crate::policy::shedding::WaitReason;
use crate::wire::digest::Digest;

pub struct Lane {
    /// The same in every process.
    pub key: Digest,
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    line: Line,
    is_served: bool,
}

impl Lane {
    pub(super) fn new(now: Instant, key: Digest, rng: ChaCha8Rng) -> Self {
        Self { key, state: Mutex::new(State { line: Line::new(now, rng), is_served: false }), changed: Notify::new() }
    }

    /// For what cannot let a waiting call go sooner.
    pub(super) fn with<T>(&self, use_line: impl FnOnce(&mut Line) -> T) -> T {
        use_line(&mut self.state.lock().line)
    }

    /// Changes the line, and lets whoever waits in it see the change.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Line) -> T) -> T {
        let mut state = self.state.lock();
        if state.is_served {
            self.changed.notify_one();
        }
        change(&mut state.line)
    }

    pub(super) fn join(self: &Arc<Self>, entry: Entry) {
        let mut state = self.state.lock();
        state.line.join(now(), Box::new(entry));
        if std::mem::replace(&mut state.is_served, true) {
            self.changed.notify_one();
        } else {
            let lane = self.clone();
            runtime::spawn(async move { runtime::supervise(|| lane.serve()).await });
        }
    }

    pub fn latency(&self, is_stream: bool) -> Option<Latency> {
        self.with(|line| line.latency(is_stream))
    }

    pub fn limits(&self) -> Limits {
        self.with(|line| line.throttle.limits())
    }

    /// In tokens.
    pub fn usual_output(&self) -> u64 {
        self.with(|line| line.usual_output.tokens())
    }

    pub fn held_by(&self) -> Reason {
        self.with(|line| line.hold.reason)
    }

    /// Whether any call has had to wait for more than the ramp, or go elsewhere, since then.
    pub fn was_wanted_since(&self, since: Instant) -> bool {
        self.with(|line| !line.is_empty() || line.limited_at >= Some(since))
    }

    /// An attempt ended in a 5xx, a network error or a timeout: the retry budget applies again.
    pub fn faulted(&self) {
        self.with(|line| {
            line.retry_budget.faulted();
            line.throttle.tell_lease(|lease| lease.faulted());
        });
    }

    pub fn tell_fleet(&self, now: Instant, news: CircuitNews) {
        self.with(|line| line.throttle.tell_lease(|lease| lease.tell(now, news)));
    }

    pub fn reset(&self) {
        self.change(|line| line.reset(now()));
    }

    pub fn was_reset_since(&self, since: Instant) -> bool {
        self.with(|line| line.reset_at >= Some(since))
    }

    pub fn reading(&self) -> LaneReading {
        let now = now();
        self.with(|line| LaneReading {
            limits: line.throttle.limits().into(),
            queued: line.occupancy.waiting(),
            waiting_for: (!line.queue.is_empty()).then_some(WaitReason::Lane(line.hold.reason)),
            expected_wait: line.expected_wait(now, DEFAULT_PRIORITY),
            paused_until: line.throttle.paused_until(now),
        })
    }

    async fn serve(&self) {
        loop {
            let now = now();
            let next = {
                let mut state = self.state.lock();
                let next = state.line.advance(now);
                if state.line.is_empty() {
                    state.is_served = false;
                    return;
                }
                next
            };
            if next.is_some_and(|next| next <= now) {
                tokio::task::yield_now().await;
                continue;
            }
            tokio::select! {
                biased;
                () = self.changed.notified() => {}
                () = runtime::sleep_until(next) => {}
            }
        }
    }
}
