//! What a lease tells the log, and what it makes of the answer or of none.

use std::time::Instant;

use super::Lease;
use crate::policy::fleet::replica::Outage;
use crate::policy::fleet::report::{News, Page, Post, Report};
use crate::policy::fleet::roster::ramp_turn;
use crate::policy::fleet::share::Share;
use crate::policy::fleet::span;
use crate::policy::limiter::{Cost, Limits, Lot, Reason, Seconds};

/// No time can be foreseen for a free slot. The first in line asks this often, the second half as often, and so on.
const SLOT_GAP: Seconds = 0.01;
/// Keeps a turn that was foreseen a little early from being asked for in a loop.
const LEAST_GAP: Seconds = 0.001;
/// While the rate is being found, a turn that is further off than this often comes early. A permit that lay uncollected
/// would leave together with later ones, so the process looks again after this share of the wait.
const SURE_FOR: Seconds = 0.02;
const UNSURE_SHARE: f64 = 0.6;
const MOST_TURNS_SKIPPED: usize = 4;

impl Lease {
    /// When to `post` next. None while the lane is idle or cut off.
    pub fn due(&self) -> Option<Instant> {
        self.agenda.due().filter(|_| !self.is_cut_off())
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
            self.agenda.used_at = now;
        } else {
            self.attempts.shrink_to_fit();
        }
        self.stock.age(self.agenda.since_post(now));
        self.agenda.post(now);
        self.stock.expire(self.replica.time(now), &mut self.news.corrections);
        let keeps_spares = self.keeps_spares() && self.news.refused.is_empty();
        if self.stock.counts_slots && !keeps_spares && waiting.peek().is_none() {
            self.stock.give_back(&mut self.news.corrections, |_| true);
        }
        let mut want = self.stock.want(waiting, in_flight, keeps_spares);
        // A permit for a waiting call brings a slot of its own.
        let (slots, spare_slots) = self.stock.trim_slots(in_flight, keeps_spares && want.need.count == 0);
        self.asked = (want.need.count > 0).then_some(want.priority);
        want.need.count += self.borrowed;
        if self.stock.count() > 0 || want.need.count > 0 || want.spare.count > 0 || slots > in_flight {
            self.agenda.within_heartbeat();
        }
        let news = std::mem::take(&mut self.news);
        let report = Report { member: self.id, ceilings, slots, spare_slots, want, news };
        self.replica.post(now, &report, self.paused_until(now).map(|end| end - now))
    }

    /// Another process's post `alerts`. Without permits in hand, the next call would ask first in any case.
    pub fn alert(&mut self, now: Instant) {
        if self.stock.has_spares() {
            self.stock.give_back(&mut self.news.corrections, Lot::is_spare);
            self.agenda.by(now);
        }
        // It may be a reset, or the end of a block.
        if self.paused_until(now).is_some() || self.replica.limits != Limits::default() || self.trial_at.is_some() {
            self.agenda.by(now);
        }
    }

    /// For a log that has been lost.
    pub fn snapshot(&self) -> Vec<u8> {
        self.replica.snapshot()
    }

    /// Takes in the log's answer to `post`.
    pub fn hear(&mut self, now: Instant, page: &Page) -> Option<Outage> {
        let resets = self.replica.fleet.resets;
        let (lots, slots) = self.replica.replay(now, page);
        let fleet = &self.replica.fleet;
        self.is_reset |= fleet.resets != resets;
        if !self.news.reset {
            let unreported = self.paused_until.filter(|_| !self.news.refused.is_empty());
            self.paused_until = self.replica.paused_until().max(unreported);
            self.trial_at = self.replica.trial_at();
        }
        self.stock.counts_tokens = self.replica.limits.tpm.is_some();
        self.stock.counts_slots = fleet.limiter.slots().is_some();
        self.stock.add(lots, slots);
        while self.borrowed > 0 && self.stock.take_unused().is_some() {
            self.borrowed -= 1;
        }
        if !self.news.refused.is_empty() {
            self.stock.give_back(&mut self.news.corrections, |_| true);
        } else if fleet.limiter.is_paused(fleet.at) {
            let began_at = fleet.limiter.pause_began_at();
            self.stock.give_back(&mut self.news.corrections, |lot| lot.admitted_at() <= began_at);
        }
        if !fleet.has_headroom() && self.stock.has_spares() {
            self.stock.give_back(&mut self.news.corrections, Lot::is_spare);
            self.agenda.by(now);
        }
        if self.replica.is_snapshot_overdue() {
            self.agenda.by(now);
        }
        self.await_turn(now);
        self.replica.outage()
    }

    /// The log did not answer `post`. Until `rejoin`, no call waits for it again.
    pub fn lose(&mut self, now: Instant, ceilings: Limits) {
        let limits = self.replica.limits.strictest(ceilings);
        self.share = Some(Box::new(Share::new(now, limits, self.replica.fleet.roster.len())));
        self.stock.give_back(&mut self.news.corrections, |_| true);
        (self.borrowed, self.asked, self.held_by) = (0, None, Reason::Ramp);
    }

    /// Whether it should `rejoin` as soon as the log is in reach.
    pub fn is_out_of_touch(&self) -> bool {
        self.is_cut_off() || (self.replica.is_blank() && self.agenda.due().is_none())
    }

    pub fn rejoin(&mut self, now: Instant, in_flight: u32) {
        if let Some(share) = &mut self.share {
            share.wind_down(now);
            self.news = News::default();
        }
        if in_flight > 0 || self.agenda.is_in_use(now) || self.replica.is_blank() {
            self.agenda.by(now);
        }
    }

    fn await_turn(&mut self, now: Instant) {
        let fleet = &self.replica.fleet;
        let Some(ahead) = fleet.roster.ahead_of(self.id) else {
            (self.asked, self.held_by) = (None, Reason::Ramp);
            // Calls that outrun the cold ramp would come back for its permits one at a time.
            if let Some(line) = fleet.roster.line_with(self.id).filter(|_| fleet.foresee(self.id).0 == Reason::Ramp) {
                self.agenda.ask_from = now + span(ramp_turn(&fleet.limiter) * line.min(MOST_TURNS_SKIPPED) as f64);
            }
            return;
        };
        let (reason, until) = fleet.foresee(self.id);
        self.held_by = reason;
        if let Some(until) = until {
            let wait = (until - fleet.at - self.agenda.since_post(now) / 2.0).max(LEAST_GAP);
            let is_unsure = fleet.is_wary() && wait > SURE_FOR;
            self.agenda.by(now + span(if is_unsure { wait * UNSURE_SHARE } else { wait }));
        }
        if self.stock.counts_slots && reason != Reason::Pause {
            self.agenda.by(now + span(SLOT_GAP * (ahead + 1) as f64));
        }
    }
}
