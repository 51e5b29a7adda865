//! What a lease tells the log, and what it makes of the answer or of none.

use std::time::Instant;

use super::lease::Lease;
use super::permits::Permits;
use super::replica::{Outage, Replica};
use super::report::{News, Page, Post, Report};
use super::share::Share;
use crate::policy::limiter::{Cost, Grant, Limits, Reason, Seconds, duration};

/// No time can be foreseen for a free slot. The first in line asks this often, the second half as often, and so on.
const SLOT_GAP: Seconds = 0.01;
/// Keeps a turn that was foreseen a little early from being asked for in a loop.
const LEAST_GAP: Seconds = 0.001;

impl Lease {
    /// When to `post` next. None while the lane is idle or cut off.
    pub fn due(&self) -> Option<Instant> {
        self.schedule.due().filter(|_| !self.is_cut_off())
    }

    /// The next report, which `hear` or `lose` must follow. `waiting` is the line, by priority and cost.
    pub fn post(
        &mut self,
        now: Instant,
        waiting: impl Iterator<Item = (u32, Cost)>,
        in_flight: u32,
        ceilings: Limits,
    ) -> Post {
        let mut waiting = waiting.peekable();
        if in_flight > 0 || waiting.peek().is_some() {
            self.schedule.used_at = now;
        } else {
            self.attempts.shrink_to_fit();
        }
        self.permits.age(self.schedule.since_post(now));
        self.schedule.post(now);
        self.permits.expire(self.replica.time(now), &mut self.news.corrections);
        let keeps_spares = self.keeps_spares() && self.news.refused.is_empty();
        if self.permits.counts_slots && !keeps_spares && waiting.peek().is_none() {
            self.permits.give_back(&mut self.news.corrections, |_| true);
        }
        let mut want = self.permits.want(waiting, in_flight, keeps_spares);
        // A permit for a waiting call brings a slot of its own.
        let (slots, spare_slots) = self.permits.trim_slots(in_flight, keeps_spares && want.need.count == 0);
        self.asked = (want.need.count > 0).then_some(want.priority);
        want.need.count += self.borrowed;
        want.has_tenants = self.has_tenants;
        if self.permits.count() > 0 || want.need.count > 0 || want.spare.count > 0 || slots > in_flight {
            self.schedule.within_heartbeat();
        }
        let news = std::mem::take(&mut self.news);
        let report = Report { member: self.id, ceilings, slots, spare_slots, want, news };
        self.replica.post(now, &report, self.paused_until(now).map(|end| end - now))
    }

    /// Another process's post `alerts`. Without permits in hand, the next call would ask first in any case.
    pub fn alert(&mut self, now: Instant) {
        if self.permits.has_spares() {
            self.permits.give_back(&mut self.news.corrections, Grant::is_spare);
            self.schedule.by(now);
        }
        // It may be a reset, or the end of a block, without which calls would be refused here unasked.
        let is_limited = self.schedule.is_in_use(now) && self.replica.limits != Limits::default();
        if is_limited || self.paused_until(now).is_some() || self.trial_at.is_some() {
            self.schedule.by(now);
        }
    }

    /// For a log that has been lost.
    pub fn snapshot(&self) -> Vec<u8> {
        self.replica.snapshot()
    }

    /// Takes in the log's answer to `post`.
    pub fn hear(&mut self, now: Instant, page: &Page) -> Option<Outage> {
        let resets = self.replica.fleet.resets;
        let Some((grants, slots)) = self.replica.replay(now, page) else {
            self.start_afresh(now);
            return None;
        };
        let fleet = &self.replica.fleet;
        self.is_reset |= fleet.resets != resets;
        if !self.news.reset {
            let unreported = self.paused_until.filter(|_| !self.news.refused.is_empty());
            self.paused_until = self.replica.paused_until().max(unreported);
            self.trial_at = self.replica.trial_at();
        }
        self.permits.counts_tokens = self.replica.limits.tpm.is_some();
        self.permits.counts_slots = fleet.limiter.slots().is_some();
        self.permits.add(grants, slots);
        while self.borrowed > 0 && self.permits.take_unused().is_some() {
            self.borrowed -= 1;
        }
        if !self.news.refused.is_empty() {
            self.permits.give_back(&mut self.news.corrections, |_| true);
        } else if fleet.limiter.is_paused(fleet.at) {
            self.permits.give_back(&mut self.news.corrections, |grant| !grant.is_trial());
        }
        if !fleet.has_headroom() && self.permits.has_spares() {
            self.permits.give_back(&mut self.news.corrections, Grant::is_spare);
            self.schedule.by(now);
        }
        if self.replica.is_snapshot_overdue() {
            self.schedule.by(now);
        }
        self.await_turn(now);
        self.replica.outage()
    }

    /// The log holds something that cannot be replayed. The next report replaces it.
    pub fn start_afresh(&mut self, now: Instant) {
        self.replica = Replica::discarding(now);
        self.permits = Permits::default();
        self.attempts.clear();
        self.news = News::default();
        self.asked = None;
        self.schedule.by(now);
    }

    /// The log did not answer `post`. Until `rejoin`, no call waits for it again.
    pub fn lose(&mut self, now: Instant, ceilings: Limits) {
        let limits = self.replica.limits.strictest(ceilings);
        self.share = Some(Box::new(Share::new(now, limits, self.replica.fleet.members.len())));
        self.permits.give_back(&mut self.news.corrections, |_| true);
        self.borrowed = 0;
        self.asked = None;
        self.held_by = Reason::Ramp;
    }

    /// Whether it should `rejoin` as soon as the log is in reach.
    pub fn is_out_of_touch(&self) -> bool {
        self.is_cut_off() || (self.replica.is_blank() && self.schedule.due().is_none())
    }

    pub fn rejoin(&mut self, now: Instant, in_flight: u32) {
        if let Some(share) = &mut self.share {
            share.wind_down(now);
            self.news = News::default();
        }
        if in_flight > 0 || self.schedule.is_in_use(now) || self.replica.is_blank() {
            self.schedule.by(now);
        }
    }

    fn await_turn(&mut self, now: Instant) {
        let fleet = &self.replica.fleet;
        let Some(ahead) = fleet.members.ahead_of(self.id) else {
            self.asked = None;
            self.held_by = Reason::Ramp;
            return;
        };
        let (reason, until) = fleet.foresee(self.id);
        self.held_by = reason;
        if let Some(until) = until {
            let wait = (until - fleet.at - self.schedule.since_post(now) / 2.0).max(LEAST_GAP);
            self.schedule.by(now + duration(wait));
        }
        if self.permits.counts_slots && reason != Reason::Pause {
            self.schedule.by(now + duration(SLOT_GAP * (ahead + 1) as f64));
        }
    }
}
