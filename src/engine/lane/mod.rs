//! Clients that share a key but pace themselves alone overshoot its limit together. A lane is the one line for a
//! key and model in the whole process.

mod line;
mod permit;
mod registry;
mod sharing;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand_chacha::ChaCha8Rng;
use tokio::sync::{Notify, oneshot};

pub use line::{Ask, Place};
use line::{Line, Waiter};
pub use permit::Permit;
pub use registry::{Ceilings, Membership};

use super::runtime;
use crate::policy::fleet::Lease;
use crate::policy::limiter::{Cost, Limits, Reason};

pub struct Lane {
    line: Mutex<Line>,
    changed: Notify,
}

/// Shared by a call's places in several lanes: the first lane to take the sender wins. None means "look again".
pub type Claim = Arc<Mutex<Option<Caller>>>;
/// Boxed, as the channel has room for it for as long as the call waits.
type Caller = oneshot::Sender<Option<(usize, Box<Permit>)>>;

/// A place in line, given up when dropped.
pub struct Waiting {
    lane: Arc<Lane>,
    place: Place,
}

/// Counts a call that is not in flight, whether it waits in line, in a backoff or for a circuit.
pub struct Seat {
    lane: Arc<Lane>,
    bytes: usize,
}

pub struct Held {
    pub reason: Reason,
    /// The least that the wait will last, on the provider's word or by a given ceiling.
    pub certain_wait: Duration,
}

impl Lane {
    fn new(now: Instant, rng: ChaCha8Rng) -> Self {
        Self { line: Mutex::new(Line::new(now, rng)), changed: Notify::new() }
    }

    /// A permit, if the call would be first in line and may go now.
    pub fn try_admit(self: &Arc<Self>, now: Instant, ask: &Ask) -> Result<Permit, Held> {
        self.line.lock().try_admit(now, ask).map(|ticket| Permit::new(self.clone(), ticket))
    }

    /// `stop` comes back with the permit, to say which lane gave it.
    pub fn join(self: &Arc<Self>, ask: Ask, stop: usize, claim: Claim) -> Waiting {
        let place = ask.place;
        let mut line = self.line.lock();
        line.join(Box::new(Waiter { ask, stop, claim }));
        if !std::mem::replace(&mut line.is_served, true) {
            runtime::spawn(self.clone().serve());
        }
        self.changed.notify_one();
        Waiting { lane: self.clone(), place }
    }

    /// None if the waiting calls would then be over `bounds`, a count and a number of bytes.
    pub fn seat(self: &Arc<Self>, bytes: usize, bounds: Option<(u32, usize)>) -> Option<Seat> {
        let mut line = self.line.lock();
        if bounds.is_some_and(|(calls, all_bytes)| line.seats >= calls || line.seated_bytes + bytes > all_bytes) {
            return None;
        }
        line.seats += 1;
        line.seated_bytes += bytes;
        Some(Seat { lane: self.clone(), bytes })
    }

    pub fn never_fits(&self, cost: Cost) -> bool {
        self.line.lock().limiter.never_fits(cost)
    }

    pub fn is_taking_calls(&self, now: Instant) -> bool {
        let line = self.line.lock();
        line.limiter.is_taking_calls(now) || line.lease().is_some_and(|lease| lease.is_taking_calls(now))
    }

    pub fn is_paused(&self) -> bool {
        self.line.lock().held_by == Reason::Pause
    }

    pub fn limits(&self) -> Limits {
        let line = self.line.lock();
        line.limiter.limits().strictest(line.lease().map(Lease::limits).unwrap_or_default())
    }

    pub fn waiting(&self) -> u32 {
        self.line.lock().seats
    }

    /// Changes the line, and lets whoever waits in it see the change.
    fn change<T>(&self, change: impl FnOnce(&mut Line) -> T) -> T {
        let mut line = self.line.lock();
        let result = change(&mut line);
        if line.is_served {
            self.changed.notify_one();
        }
        result
    }

    /// Runs for as long as anyone waits.
    async fn serve(self: Arc<Self>) {
        loop {
            let mut called = Vec::new();
            let (next, is_served) = {
                let mut line = self.line.lock();
                (line.advance(Instant::now(), &mut called), line.is_served)
            };
            // Outside the lock, which a permit that nobody receives needs for its release.
            for (sender, grant) in called {
                let _ = sender.send(grant.map(|(stop, ticket)| (stop, Box::new(Permit::new(self.clone(), ticket)))));
            }
            if !is_served {
                return;
            }
            tokio::select! {
                biased;
                () = self.changed.notified() => {}
                () = runtime::sleep_until(next) => {}
            }
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if self.lane.line.lock().leave(self.place) {
            self.lane.changed.notify_one();
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut line = self.lane.line.lock();
        line.seats -= 1;
        line.seated_bytes -= self.bytes;
    }
}
