//! All that a fleet knows of one lane: its one limiter, its members and its circuit. Only a report changes it.

use std::time::Instant;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::members::{Members, Stall, TURN};
use super::report::{CircuitNews, News, Report};
use super::timing::{HEARTBEAT, MEMBER_LAPSES, PERMIT_LIFE};
use crate::policy::limiter::{Grant, Limiter, Limits, Reason, Seconds};

/// The calls of one minute may have been admitted over a minute and a permit's life.
const CEILING_SHARE: f64 = 60.0 / (60.0 + PERMIT_LIFE);
/// The limiter learns from the order and the times of its grants, so none are kept spare this soon after a refusal.
const WARY_FOR: Seconds = 3.0;
/// Slots for calls to come are handed out up to the first share of the cap, and called back beyond the second.
const SPARE_SLOTS: (f64, f64) = (0.6, 0.85);

#[derive(Clone, Serialize, Deserialize)]
pub struct Fleet {
    /// The stamp that times count from.
    origin: Option<f64>,
    pub at: Seconds,
    pub limiter: Limiter,
    pub members: Members,
    /// Each distinct set that was given, and when it last was.
    ceilings: Vec<(Limits, Seconds)>,
    pub open_circuit: Option<OpenCircuit>,
    pub resets: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OpenCircuit {
    /// The stamp of the report that opened it.
    pub id: u64,
    pub until: Seconds,
    pub failed_trials: u32,
}

impl Fleet {
    pub fn new(now: Instant) -> Self {
        Self {
            origin: None,
            at: 0.0,
            limiter: Limiter::new(now).with_lag(TURN),
            members: Members::default(),
            ceilings: Vec::new(),
            open_circuit: None,
            resets: 0,
        }
    }

    pub fn is_sane(&self) -> bool {
        let is_time = |seconds: f64| (0.0..1e10).contains(&seconds);
        is_time(self.at) && self.origin.is_none_or(f64::is_finite) && self.limiter.in_flight() == self.members.slots()
    }

    /// Returns the permits and the slots that the report's author takes away.
    pub fn apply(&mut self, stamp: u64, report: &Report) -> (Vec<Grant>, u32) {
        let (now, rng) = (self.time_of(stamp), &mut ChaCha8Rng::seed_from_u64(stamp));
        if now.floor() > self.at.floor() {
            self.members.drop_silent(now, &mut self.limiter);
        }
        self.members.serve(&mut self.at, now, None, &mut self.limiter, rng);
        self.at = now;
        self.hear(stamp, &report.news);
        self.renew_ceilings(report.ceilings);
        self.members.renew(now, report, &mut self.limiter);
        self.members.serve(&mut self.at, now, None, &mut self.limiter, rng);
        let spare_slots = report.spare_slots.min(self.slots_under(SPARE_SLOTS.0).unwrap_or(0) / 2);
        self.members.collect(report.member, spare_slots, &mut self.limiter)
    }

    /// When a waiting member's next turn will be over, if no report comes first and that is within a heartbeat.
    pub fn foresee(&self, id: u32) -> Stall {
        let Self { mut at, mut limiter, mut members, .. } = self.clone();
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let reason =
            members.serve(&mut at, self.at, None, &mut limiter, rng).map_or(Reason::Ramp, |(reason, _)| reason);
        let stall = members.serve(&mut at, self.at + HEARTBEAT, Some(id), &mut limiter, rng);
        let (later, until) = stall.unwrap_or((reason, Some(at)));
        (if reason == Reason::Ramp { later } else { reason }, until)
    }

    /// Whether members may keep permits and slots for calls to come.
    pub fn has_headroom(&self) -> bool {
        let has_slots = self.limiter.slots().is_none() || self.slots_under(SPARE_SLOTS.1).is_some();
        has_slots && !self.is_wary() && self.open_circuit.is_none()
    }

    fn is_wary(&self) -> bool {
        self.at < self.members.wary_until
    }

    pub fn limits(&self) -> Limits {
        let mut limiter = self.limiter.clone();
        limiter.set_ceilings(limiter.instant(self.at), self.given());
        limiter.limits()
    }

    /// Those that are free within this share of the cap. None if more are held, or there is no cap.
    fn slots_under(&self, share: f64) -> Option<u32> {
        ((f64::from(self.limiter.slots()?) * share) as u32).checked_sub(self.limiter.in_flight())
    }

    fn given(&self) -> Limits {
        self.ceilings.iter().map(|&(limits, _)| limits).fold(Limits::default(), Limits::strictest)
    }

    fn time_of(&mut self, stamp: u64) -> Seconds {
        let stamp = stamp as f64 / 1e6;
        // A clock that was set back would stall everything until it had caught up.
        let origin = self.origin.filter(|origin| stamp - origin > self.at - HEARTBEAT).unwrap_or(stamp - self.at);
        self.origin = Some(origin);
        (stamp - origin).max(self.at)
    }

    fn hear(&mut self, stamp: u64, news: &News) {
        let now = self.limiter.instant(self.at);
        if news.resets_limits() {
            self.limiter.reset(now);
            self.resets = self.resets.wrapping_add(1);
        }
        if let Some((ticket, signals)) = &news.accepted {
            self.limiter.accepted(now, ticket, signals);
        }
        let held = self.limiter.in_flight();
        for (ticket, signals, max_delay) in &news.refused {
            self.limiter.refused(now, *ticket, signals, *max_delay);
            self.members.wary_until = self.at + WARY_FOR;
        }
        // Their slots are freed with the rest of the report's.
        self.limiter.recount_slots(self.limiter.in_flight(), held);
        self.limiter.correct(&news.corrections);
        if !news.refused.is_empty() && self.limiter.is_paused(self.at) {
            self.members.revoke(&mut self.limiter);
        }
        self.open_circuit.take_if(|open| open.until <= self.at || matches!(news.circuit, Some(CircuitNews::Closed)));
        if let Some(CircuitNews::Opened { lasts, failed_trials }) = news.circuit {
            let until = self.at + lasts.as_secs_f64();
            self.open_circuit.get_or_insert(OpenCircuit { id: stamp, until, failed_trials });
        }
    }

    fn renew_ceilings(&mut self, reported: Limits) {
        self.ceilings.retain(|&(limits, seen_at)| limits != reported && self.at - seen_at < MEMBER_LAPSES);
        self.ceilings.push((reported, self.at));
        let (given, share) = (self.given(), |limit: f64| limit * CEILING_SHARE);
        let ceilings = Limits { rpm: given.rpm.map(share), tpm: given.tpm.map(share), ..given };
        self.limiter.set_ceilings(self.limiter.instant(self.at), ceilings);
    }
}
