//! One process's side of a shared lane: when to report, and what it may send meanwhile. It never waits for the log
//! twice: once that has failed, calls go on a share of the last known limit until it answers again.

use std::time::{Duration, Instant};

use super::HEARTBEAT;
use super::report::{CircuitNews, News, Page, Post, Report};
use super::state::Fleet;
use super::stock::{Leased, Stock};
use crate::policy::limiter::{Cost, Hold, LONGEST_WAIT, Limits, Reason, Seconds, Signals, Usage};

/// Between the reports of a process that waits its turn: this much for each that waits, within these bounds.
const GAP_EACH: Seconds = 0.002;
const GAP: (Seconds, Seconds) = (0.005, 0.25);
/// No time can be foreseen for a free slot, so it is asked for this often.
const SLOT_GAP: Seconds = 0.02;
const RESTOCK_GAP: Seconds = 0.05;
const REJOIN_GAP: Seconds = 0.25;
/// A rate is measured by when permits are granted, so none are kept spare this soon after a refusal.
const WARY_FOR: Seconds = 3.0;
/// The process that opened a circuit tries the provider this much before the others, which a failure then spares.
const FIRST_TRIAL: Seconds = 0.25;
/// Whoever makes the log a multiple of this long replaces it with a snapshot.
const SNAPSHOT_EVERY: usize = 16;
const KEEP_FOR: Duration = Duration::from_secs(600);

/// A circuit that is open somewhere in the fleet.
#[derive(Clone, Copy)]
pub struct Outage {
    pub id: u64,
    pub until: Instant,
    pub failed_trials: u32,
}

pub struct Lease {
    id: u32,
    /// As of the entry stamped `since`, which was read at `heard_at`.
    fleet: Fleet,
    since: u64,
    heard_at: Instant,
    limits: Limits,
    owes_snapshot: bool,
    stock: Stock,
    /// Of the spare permits, at the last report.
    target: u32,
    /// Attempts that went without a permit, to be paid for.
    borrowed: u32,
    news: News,
    posted_at: Instant,
    due: Option<Instant>,
    /// The priority of the calls that the fleet knows to be waiting here.
    asked: Option<u32>,
    held_by: Reason,
    paused_until: Option<Instant>,
    share: Option<Share>,
}

/// This process's part of the limits, for as long as it cannot know what the others do.
struct Share {
    limits: Limits,
    members: u32,
    next_at: Instant,
    /// Set once the log is back. The others need a moment to say what they have in flight.
    ends_at: Option<Instant>,
}

impl Lease {
    pub fn new(now: Instant, id: u32) -> Self {
        Self {
            id,
            fleet: Fleet::new(now),
            since: 0,
            heard_at: now,
            limits: Limits::default(),
            owes_snapshot: false,
            stock: Stock::default(),
            target: 0,
            borrowed: 0,
            news: News::default(),
            posted_at: now,
            due: None,
            asked: None,
            held_by: Reason::Ramp,
            paused_until: None,
            share: None,
        }
    }

    /// Whether the call at the head of the line may go. A hold with no time lasts until `hear` or `lose`.
    pub fn check(&mut self, now: Instant, priority: u32, cost: Cost, in_flight: u32) -> Result<(), Hold> {
        self.share.take_if(|share| share.ends_at.is_some_and(|end| now >= end));
        if let Some(share) = &self.share {
            if share.limits.max_concurrent.is_some_and(|most| in_flight >= (most / share.members).max(1)) {
                return Err(Hold { until: share.ends_at, reason: Reason::Limit });
            }
            if self.is_alone() {
                let holds = [(self.paused_until, Reason::Pause), (Some(share.next_at), Reason::Limit)];
                let hold = holds.into_iter().find(|&(until, _)| until > Some(now));
                return hold.map_or(Ok(()), |(until, reason)| Err(Hold { until, reason }));
            }
        }
        self.stock.expire(self.fleet_time(now), &mut self.news.corrections);
        if self.stock.find(cost).is_some() {
            return Ok(());
        }
        if self.asked.is_none_or(|asked| priority < asked) {
            self.hurry(now);
        }
        Err(Hold { until: None, reason: if self.paused_until(now).is_some() { Reason::Pause } else { self.held_by } })
    }

    /// Whether a call that cannot wait may go now, and take its permit afterwards.
    pub fn may_borrow(&self, now: Instant) -> bool {
        let has_room = self.fleet.waiting() == 0 && self.fleet.limiter.slots().is_none();
        has_room && self.share.is_none() && self.paused_until(now).is_none()
    }

    /// The call goes. None if the fleet has granted it no permit.
    pub fn spend(&mut self, now: Instant, cost: Cost) -> Option<Leased> {
        if let Some(Share { limits, members, next_at, ends_at: None }) = &mut self.share {
            let minutes = |used: f64, limit: Option<f64>| limit.map_or(0.0, |limit| used / limit);
            let minutes = minutes(1.0, limits.rpm).max(minutes(cost.tokens() as f64, limits.tpm).min(1.0));
            // Counted from a little before now, which makes up for a late timer.
            let from = (*next_at).max(now.checked_sub(span(SLOT_GAP)).unwrap_or(now));
            *next_at = from + span(minutes * 60.0 * f64::from(*members));
            self.hurry(self.posted_at + span(REJOIN_GAP));
            return None;
        }
        let leased = self.stock.take(self.fleet_time(now), cost, &self.fleet.limiter, &mut self.news.corrections);
        if leased.is_none() {
            self.borrowed += 1;
            self.hurry(now);
        } else if self.stock.count() == self.target / 3 && self.target > 0 {
            self.hurry(self.posted_at + span(RESTOCK_GAP));
        }
        leased
    }

    pub fn accepted(&mut self, leased: &Leased, signals: &Signals) {
        self.news.accepted = Some((leased.ticket, *signals));
    }

    pub fn refused(&mut self, now: Instant, leased: &Leased, signals: &Signals, max_delay: Duration) {
        self.paused_until = self.paused_until.max(signals.retry_after.map(|wait| now + wait.min(LONGEST_WAIT)));
        self.news.refused.push((leased.ticket, *signals, max_delay));
        self.stock.give_back(&mut self.news.corrections);
        self.hurry(now);
    }

    pub fn finished(&mut self, now: Instant, leased: Option<&Leased>, usage: Option<Usage>) {
        if let Some((leased, usage)) = leased.zip(usage) {
            self.news.corrections.settle(leased.admitted_at, &leased.ticket, usage);
        }
        // Another process may be waiting for the slot, and this one may be about to exit.
        if self.stock.count() == 0 && self.fleet.limiter.slots().is_some() && !self.is_alone() {
            self.hurry(now);
        }
    }

    pub fn tell(&mut self, now: Instant, news: CircuitNews) {
        self.news.circuit = Some(news);
        if matches!(news, CircuitNews::Opened { .. }) {
            self.stock.give_back(&mut self.news.corrections);
        }
        self.hurry(now);
    }

    /// When to `post` next. None while the lane is idle.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// The next report, which `hear` or `lose` must follow.
    pub fn post(
        &mut self,
        now: Instant,
        waiting: impl Iterator<Item = (u32, Cost)>,
        in_flight: u32,
        ceilings: Limits,
    ) -> Post {
        let at = self.fleet_time(now);
        self.stock.expire(at, &mut self.news.corrections);
        self.stock.age((now - self.posted_at).as_secs_f64());
        let was_refused =
            !self.news.refused.is_empty() || self.fleet.refused_at.is_some_and(|then| at - then < WARY_FOR);
        let most_spare = match self.fleet.limiter.slots() {
            _ if (was_refused && self.fleet.limiter.is_paced()) || self.fleet.open_circuit.is_some() => 0,
            // Spare permits hold slots, so half of those are always left for calls.
            Some(slots) if self.fleet.waiting() == 0 => slots / 2 / self.fleet.members(),
            Some(_) => 0,
            None => u32::MAX,
        };
        if most_spare == 0 && self.target > 0 {
            self.stock.give_back(&mut self.news.corrections);
        }
        self.target = self.stock.target().min(most_spare);
        let mut want = self.stock.want(waiting, self.target);
        self.asked = (want.need.count > 0).then_some(want.priority);
        want.need.count += self.borrowed;
        let holds = in_flight + self.stock.count();
        let report = Report { member: self.id, ceilings, holds, want, news: std::mem::take(&mut self.news) };
        let is_busy = holds > 0 || want.need.count > 0 || want.spare.count > 0;
        (self.posted_at, self.due) = (now, is_busy.then(|| now + span(HEARTBEAT)));

        let snapshot = std::mem::take(&mut self.owes_snapshot).then(|| postcard::to_allocvec(&self.fleet).ok());
        Post {
            since: self.since,
            report: postcard::to_allocvec(&report).unwrap_or_default(),
            snapshot: snapshot.flatten().unwrap_or_default(),
            keep_for: KEEP_FOR + self.paused_until(now).map_or(Duration::ZERO, |end| end - now),
        }
    }

    /// Replays the log's answer to `post`.
    pub fn hear(&mut self, now: Instant, page: &Page) -> Option<Outage> {
        let Some(own) = page.entries.last() else {
            self.owes_snapshot = true;
            self.hurry(now);
            return None;
        };
        if let Some(snapshot) = &page.snapshot {
            self.fleet = postcard::from_bytes(snapshot).unwrap_or_else(|_| Fleet::new(now));
        }
        let mut lots = Vec::new();
        for entry in &page.entries {
            lots =
                postcard::from_bytes(&entry.bytes).map_or(Vec::new(), |report| self.fleet.apply(entry.stamp, &report));
        }
        (self.since, self.heard_at, self.limits) = (own.stamp, now, self.fleet.limits());
        if let Some(share) = &mut self.share {
            share.ends_at.get_or_insert(now + span(HEARTBEAT + REJOIN_GAP));
        }
        self.owes_snapshot = page.length.is_multiple_of(SNAPSHOT_EVERY);
        // With no other process writing, the snapshot can wait for the next report.
        if self.owes_snapshot && self.fleet.members() > 1 {
            self.hurry(now);
        }

        let (at, limiter) = (self.fleet.at, &self.fleet.limiter);
        let pause = limiter.paused_until(limiter.instant(at)).map(|end| now + span(limiter.seconds_at(end) - at));
        self.paused_until = pause.or(self.paused_until(now));
        self.stock.counts_tokens = self.limits.tpm.is_some();
        self.stock.add(lots, limiter);
        while self.borrowed > 0 && self.stock.take(at, Cost::default(), limiter, &mut Default::default()).is_some() {
            self.borrowed -= 1;
        }
        if limiter.is_paused(at) || self.paused_until.is_some() || !self.news.refused.is_empty() {
            self.stock.give_back(&mut self.news.corrections);
        }
        self.await_turn(now);
        let open = self.fleet.open_circuit?;
        Some(Outage {
            id: open.id,
            until: now + span(open.until - at + FIRST_TRIAL),
            failed_trials: open.failed_trials,
        })
    }

    /// The log did not answer `post`.
    pub fn lose(&mut self, now: Instant, ceilings: Limits) {
        if !self.is_alone() {
            let (limits, members) = (self.limits.strictest(ceilings), self.fleet.members());
            self.share = Some(Share { limits, members, next_at: now, ends_at: None });
        }
        self.stock.give_back(&mut self.news.corrections);
        (self.news, self.borrowed, self.asked) = (News::default(), 0, None);
        self.due = self.due.map(|_| now + span(REJOIN_GAP));
    }

    /// The end of a pause that the provider asked for.
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.paused_until.filter(|&end| end > now)
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn is_taking_calls(&self, now: Instant) -> bool {
        self.fleet.limiter.was_accepted_lately(self.fleet_time(now))
    }

    fn await_turn(&mut self, now: Instant) {
        let Some((reason, until)) = self.fleet.foresee(self.id) else {
            (self.asked, self.held_by) = (None, Reason::Ramp);
            return;
        };
        let gap = (self.fleet.waiting() as f64 * GAP_EACH).clamp(GAP.0, GAP.1);
        self.held_by = reason;
        self.hurry(now + span(until.map_or(SLOT_GAP, |until| until - self.fleet.at).max(gap)));
    }

    fn is_alone(&self) -> bool {
        self.share.as_ref().is_some_and(|share| share.ends_at.is_none())
    }

    fn hurry(&mut self, at: Instant) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }

    fn fleet_time(&self, now: Instant) -> Seconds {
        self.fleet.at + (now - self.heard_at).as_secs_f64()
    }
}

fn span(seconds: Seconds) -> Duration {
    Duration::try_from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64())).unwrap_or_default()
}
