//! The fleet's one limiter and its line of processes. A busy process would starve a quiet one if permits went to
//! whoever asked most, so they go by priority and then in turn, one at a time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::report::{CircuitNews, Permits, Report, Want};
use super::{HEARTBEAT, PERMIT_LIFE};
use crate::policy::limiter::{Limiter, Limits, Reason, Seconds};

/// A process that is silent for this long loses its turn, and then its slots and its ceilings.
const TURN_LAPSES: Seconds = 2.0 * HEARTBEAT;
const MEMBER_LAPSES: Seconds = 10.0 * HEARTBEAT;
/// The calls of one minute may have been admitted over a minute and a permit's life.
const CEILING_SHARE: f64 = 60.0 / (60.0 + PERMIT_LIFE);
const SPARE_PRIORITY: u64 = u64::MAX;

#[derive(Clone, Serialize, Deserialize)]
pub struct Fleet {
    /// The stamp that times count from.
    origin: u64,
    pub at: Seconds,
    pub limiter: Limiter,
    members: BTreeMap<u32, Member>,
    /// The priority and the id of each member that wants a permit.
    line: VecDeque<(u64, u32)>,
    /// Each distinct set that was given, and when it last was.
    ceilings: Vec<(Limits, Seconds)>,
    pub refused_at: Option<Seconds>,
    pub open_circuit: Option<OpenCircuit>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Member {
    seen_at: Seconds,
    holds: u32,
    want: Option<Want>,
    /// Granted since its last report.
    lots: Vec<Lot>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Lot {
    pub permits: Permits,
    /// Of the first.
    pub admitted_at: Seconds,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OpenCircuit {
    /// The stamp of the report that opened it.
    pub id: u64,
    pub until: Seconds,
    pub failed_trials: u32,
}

/// Why the line stands, and until when. None: until a slot is free.
pub type Stop = (Reason, Option<Seconds>);

impl Fleet {
    pub fn new(now: Instant) -> Self {
        Self {
            origin: 0,
            at: 0.0,
            limiter: Limiter::new(now),
            members: BTreeMap::new(),
            line: VecDeque::new(),
            ceilings: Vec::new(),
            refused_at: None,
            open_circuit: None,
        }
    }

    /// Returns the permits that the report's author takes away.
    pub fn apply(&mut self, stamp: u64, report: &Report) -> Vec<Lot> {
        let mut now = (stamp as f64 - self.origin as f64) / 1e6;
        // A clock that was set back would stop everything until it had caught up.
        if self.origin == 0 || now < self.at - HEARTBEAT {
            (*self, now) = (Self { origin: stamp, ..Self::new(self.limiter.instant(0.0)) }, 0.0);
        }
        let (now, rng) = (now.max(self.at), &mut ChaCha8Rng::seed_from_u64(stamp));
        self.run(now, rng, None);
        self.at = now;
        self.hear(stamp, report);
        self.renew(report);
        self.run(now, rng, None);

        let member = self.members.entry(report.member).or_default();
        member.holds = member.slots();
        std::mem::take(&mut member.lots)
    }

    /// When the member will have its next permit, if no report comes first and that is within a heartbeat.
    pub fn foresee(&self, id: u32) -> Option<Stop> {
        self.members.get(&id)?.want.filter(|want| want.need.count > 0)?;
        let (mut future, rng) = (self.clone(), &mut ChaCha8Rng::seed_from_u64(0));
        let (reason, _) = future.run(self.at, rng, None)?;
        let stop = future.run(self.at + HEARTBEAT, rng, Some(id));
        Some(stop.map_or((reason, Some(future.at)), |(later, until)| {
            (if reason == Reason::Ramp { later } else { reason }, until)
        }))
    }

    pub fn members(&self) -> u32 {
        self.members.len().max(1) as u32
    }

    /// Members whose calls are waiting.
    pub fn waiting(&self) -> usize {
        self.line.partition_point(|&(priority, _)| priority < SPARE_PRIORITY)
    }

    pub fn limits(&self) -> Limits {
        let mut limiter = self.limiter.clone();
        limiter.set_ceilings(limiter.instant(self.at), self.given());
        limiter.limits()
    }

    fn given(&self) -> Limits {
        self.ceilings.iter().map(|&(limits, _)| limits).fold(Limits::default(), Limits::strictest)
    }

    fn hear(&mut self, stamp: u64, Report { news, .. }: &Report) {
        let now = self.limiter.instant(self.at);
        self.limiter.correct(&news.corrections);
        if let Some((ticket, signals)) = &news.accepted {
            self.limiter.accepted(now, ticket, signals);
        }
        for (ticket, signals, max_delay) in &news.refused {
            self.limiter.refused(now, *ticket, signals, *max_delay);
            self.refused_at = Some(self.at);
        }
        self.open_circuit.take_if(|open| open.until <= self.at || matches!(news.circuit, Some(CircuitNews::Closed)));
        if let Some(CircuitNews::Opened { lasts, failed_trials }) = news.circuit {
            self.open_circuit.get_or_insert(OpenCircuit {
                id: stamp,
                until: self.at + lasts.as_secs_f64(),
                failed_trials,
            });
        }
    }

    /// Enters what the member now holds and wants, and drops what has lapsed.
    fn renew(&mut self, report: &Report) {
        let now = self.at;
        let member = self.members.entry(report.member).or_default();
        let mut want = Some(report.want);
        for lot in &member.lots {
            want = want.and_then(|want| want.less(lot.permits.count));
        }
        (member.seen_at, member.holds, member.want) = (now, report.holds, want.and_then(|want| want.less(0)));
        let place = member.want.map(|want| (want.rank(), report.member));

        self.members.retain(|_, member| {
            let silence = now - member.seen_at;
            member.want.take_if(|_| silence > TURN_LAPSES);
            silence < MEMBER_LAPSES
        });
        let rank = |id| self.members.get(&id).and_then(|member| member.want).map(|want| want.rank());
        self.line.retain(|&(priority, id)| rank(id) == Some(priority));
        if let Some(place) = place.filter(|place| !self.line.contains(place)) {
            self.join(place);
        }
        self.limiter.set_in_flight(self.members.values().map(Member::slots).fold(0, u32::saturating_add));

        self.ceilings.retain(|&(limits, seen_at)| limits != report.ceilings && now - seen_at < MEMBER_LAPSES);
        self.ceilings.push((report.ceilings, now));
        let (given, share) = (self.given(), |limit: f64| limit * CEILING_SHARE);
        let ceilings = Limits { rpm: given.rpm.map(share), tpm: given.tpm.map(share), ..given };
        self.limiter.set_ceilings(self.limiter.instant(now), ceilings);
    }

    /// Grants permits up to the time `end`, or until the member `last` has one.
    fn run(&mut self, end: Seconds, rng: &mut ChaCha8Rng, last: Option<u32>) -> Option<Stop> {
        loop {
            let &(_, id) = self.line.front()?;
            let member = self.members.get_mut(&id)?;
            let want = member.want?;
            let cost = if want.need.count > 0 { want.need.cost } else { want.spare.cost };
            if let Err(hold) = self.limiter.admit(self.limiter.instant(self.at), cost, rng) {
                match hold.until.map(|until| self.limiter.seconds_at(until)) {
                    Some(until) if until <= end && until > self.at => self.at = until,
                    until => return Some((hold.reason, until)),
                }
                continue;
            }
            match member.lots.last_mut().filter(|lot| lot.permits.cost == cost) {
                Some(lot) => lot.permits.count += 1,
                None => member.lots.push(Lot { permits: Permits { count: 1, cost }, admitted_at: self.at }),
            }
            member.want = want.less(1);
            self.line.pop_front();
            if let Some(want) = member.want {
                self.join((want.rank(), id));
            }
            if last == Some(id) {
                return None;
            }
        }
    }

    fn join(&mut self, place: (u64, u32)) {
        self.line.insert(self.line.partition_point(|&(priority, _)| priority <= place.0), place);
    }
}

impl Member {
    fn slots(&self) -> u32 {
        self.lots.iter().map(|lot| lot.permits.count).fold(self.holds, u32::saturating_add)
    }
}

impl Want {
    fn rank(&self) -> u64 {
        if self.need.count > 0 { self.priority.into() } else { SPARE_PRIORITY }
    }

    /// None once nothing is left.
    fn less(mut self, granted: u32) -> Option<Self> {
        self.spare.count = self.spare.count.saturating_sub(granted.saturating_sub(self.need.count));
        self.need.count = self.need.count.saturating_sub(granted);
        (self.need.count > 0 || self.spare.count > 0).then_some(self)
    }
}
