//! One process's copy of the fleet's state, and its part in keeping the log short and alive.

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::report::{Page, Post, Report};
use super::state::Fleet;
use crate::policy::limiter::{Grant, Limits, Seconds, duration};

/// Whoever makes the log a multiple of this long replaces it with a snapshot.
const SNAPSHOT_EVERY: usize = 16;
const KEEP_FOR: Duration = Duration::from_secs(600);
/// Putting off the log's expiry takes a command, so not every report does it.
const RENEW_EVERY: Duration = Duration::from_secs(30);
/// The process that opened a circuit tries the provider this much before the others, which a failure then spares.
const FIRST_TRIAL: Seconds = 0.25;

/// A circuit that is open somewhere in the fleet.
#[derive(Clone, Copy)]
pub struct Outage {
    pub id: u64,
    pub until: Instant,
    pub failed_trials: u32,
}

pub struct Replica {
    /// As of the entry stamped `since`, which was read at `heard_at`.
    pub fleet: Fleet,
    pub limits: Limits,
    since: u64,
    heard_at: Instant,
    /// Of the log, after the last report.
    length: usize,
    renew_at: Instant,
    discards: bool,
}

impl Replica {
    pub fn new(now: Instant) -> Self {
        Self {
            fleet: Fleet::new(now),
            limits: Limits::default(),
            since: 0,
            heard_at: now,
            length: 0,
            renew_at: now,
            discards: false,
        }
    }

    /// A blank one, whose first report empties the log.
    pub fn discarding(now: Instant) -> Self {
        Self { discards: true, ..Self::new(now) }
    }

    pub fn is_blank(&self) -> bool {
        self.since == 0
    }

    /// `pause` is what is left of one, which the log must outlast.
    pub fn post(&mut self, now: Instant, report: &Report, pause: Option<Duration>) -> Post {
        let renews = now >= self.renew_at || pause.is_some();
        if renews {
            self.renew_at = now + RENEW_EVERY;
        }
        Post {
            since: self.since,
            report: postcard::to_allocvec(report).unwrap_or_default(),
            snapshot: if self.owes_snapshot() { self.snapshot() } else { Vec::new() },
            keep_for: KEEP_FOR + pause.unwrap_or_default(),
            renews,
            alerts: report.news.is_urgent(),
            discards: std::mem::take(&mut self.discards),
        }
    }

    pub fn snapshot(&self) -> Vec<u8> {
        postcard::to_allocvec(&self.fleet).unwrap_or_default()
    }

    /// Returns the permits and the slots that the page's last entry, which is this process's own, took away. None if
    /// the page holds what no process of this format can have written.
    pub fn replay(&mut self, now: Instant, page: &Page) -> Option<(Vec<Grant>, u32)> {
        match page.snapshot.as_deref() {
            Some([]) => self.fleet = Fleet::new(now),
            Some(snapshot) => self.fleet = decode(snapshot).filter(Fleet::is_sane)?,
            None => {}
        }
        let mut granted = Default::default();
        for entry in &page.entries {
            granted = self.fleet.apply(entry.stamp, &decode(&entry.bytes).filter(Report::is_sane)?);
            self.since = entry.stamp;
        }
        self.heard_at = now;
        self.length = page.length;
        self.limits = self.fleet.limits();
        Some(granted)
    }

    /// A snapshot waits for the next report, unless the one before it is still missing.
    pub fn is_snapshot_overdue(&self) -> bool {
        self.owes_snapshot() && self.length > SNAPSHOT_EVERY
    }

    pub fn outage(&self) -> Option<Outage> {
        let open = self.fleet.open_circuit?;
        Some(Outage { id: open.id, until: self.instant(open.until + FIRST_TRIAL), failed_trials: open.failed_trials })
    }

    /// The end of a pause that the provider asked for.
    pub fn paused_until(&self) -> Option<Instant> {
        let limiter = &self.fleet.limiter;
        limiter.paused_until(limiter.instant(self.fleet.at)).map(|end| self.instant(limiter.seconds_at(end)))
    }

    pub fn trial_at(&self) -> Option<Instant> {
        let limiter = &self.fleet.limiter;
        limiter.trial_at(limiter.instant(self.fleet.at)).map(|at| self.instant(limiter.seconds_at(at)))
    }

    /// The fleet's time. No process's own clock is trusted for more than the time since it last heard.
    pub fn time(&self, now: Instant) -> Seconds {
        self.fleet.at + (now - self.heard_at).as_secs_f64()
    }

    pub fn instant(&self, at: Seconds) -> Instant {
        self.heard_at + duration(at - self.fleet.at)
    }

    fn owes_snapshot(&self) -> bool {
        self.length > 0 && self.length.is_multiple_of(SNAPSHOT_EVERY)
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    rest.is_empty().then_some(value)
}
