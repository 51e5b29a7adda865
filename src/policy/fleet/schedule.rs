//! When a process reports next. Every reason to report can only bring that forward.

use std::time::Instant;

use super::timing::{HEARTBEAT, MEMBER_LAPSES};
use crate::policy::limiter::{Seconds, duration};

/// With no permit in hand or asked for, a report only shows that the process lives. Two may go missing.
const SIGN_OF_LIFE: Seconds = MEMBER_LAPSES * 0.3;
/// Between reports that no call waits for.
const SOON: Seconds = 0.05;

pub struct Schedule {
    posted_at: Instant,
    due: Option<Instant>,
    /// Since when a call has lacked a permit that nobody has asked for. The answer on its way may still bring one.
    pub lacking_since: Option<Instant>,
    pub used_at: Instant,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        Self { posted_at: now, due: None, lacking_since: None, used_at: now }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due.into_iter().chain(self.lacking_since).min()
    }

    pub fn by(&mut self, at: Instant) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }

    pub fn soon(&mut self) {
        self.by(self.posted_at + duration(SOON));
    }

    pub fn within_heartbeat(&mut self) {
        self.by(self.posted_at + duration(HEARTBEAT));
    }

    /// A process stays in touch for a while after its last call, so that it knows its share should the log fail.
    pub fn is_in_use(&self, now: Instant) -> bool {
        now < self.used_at + duration(MEMBER_LAPSES)
    }

    pub fn since_post(&self, now: Instant) -> Seconds {
        (now - self.posted_at).as_secs_f64()
    }

    pub fn post(&mut self, now: Instant) {
        self.lacking_since = None;
        self.due = self.is_in_use(now).then(|| now + duration(SIGN_OF_LIFE));
        self.posted_at = now;
    }
}
