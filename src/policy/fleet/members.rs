//! The fleet's line of processes. A busy one would starve a quiet one if permits went to whoever asked most, so they
//! go by priority and then in turns. A turn is a length of time, so a fleet of any size collects few grants a second.

use std::collections::{BTreeMap, VecDeque};

use rand::Rng;
use serde::{Deserialize, Serialize};

use super::report::{Report, Want};
use super::timing::{MEMBER_LAPSES, PERMIT_LIFE};
use crate::policy::limiter::{Corrections, Grant, Hold, Limiter, Reason, Seconds};

pub const TURN: Seconds = 0.03;
/// A grant is sent at once, and so refused at once. Soon after a refusal, that matters more than the round trips.
const WARY_TURN: Seconds = 0.005;
/// A light tenant behind a flood in every process waits for a whole round of turns, so these are shorter.
const TENANT_TURN: Seconds = 0.015;
/// On the cold ramp a turn lasts this long for each recent call, which keeps a grant small beside a limit not yet met.
const RAMP_TURN: Seconds = 1e-4;
/// After every priority.
const SPARE_RANK: u64 = 1 << 32;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Members {
    by_id: BTreeMap<u32, Member>,
    /// The rank and the id of each member that wants a permit.
    line: VecDeque<(u64, u32)>,
    pub wary_until: Seconds,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Member {
    /// To the second, since a snapshot holds one for each process.
    seen_by: u32,
    /// Those that come with its `grants` included.
    slots: u32,
    want: Option<Want>,
    /// Granted since its last report.
    grants: Vec<Grant>,
    turn_began_at: Option<Seconds>,
}

/// Why the line stands, and until when. None: until a slot is free.
pub type Stall = (Reason, Option<Seconds>);

impl Members {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    /// Those that all members hold.
    pub fn slots(&self) -> u32 {
        self.by_id.values().map(|member| member.slots).fold(0, u32::saturating_add)
    }

    /// Members whose calls are waiting.
    pub fn waiting(&self) -> usize {
        self.line.partition_point(|&(rank, _)| rank < SPARE_RANK)
    }

    /// How many members go before this one, if its calls are waiting.
    pub fn ahead_of(&self, id: u32) -> Option<usize> {
        self.by_id.get(&id)?.want.filter(|want| want.need.count > 0)?;
        self.line.iter().position(|&(_, other)| other == id)
    }

    /// Enters what a member now holds and wants. It keeps its place unless its rank has changed.
    pub fn renew(&mut self, now: Seconds, report: &Report, limiter: &mut Limiter) {
        let member = self.by_id.entry(report.member).or_default();
        let slots = report.slots.saturating_add(member.grants.iter().map(Grant::slots).sum());
        limiter.recount_slots(std::mem::replace(&mut member.slots, slots), slots);
        member.seen_by = now.ceil() as u32;
        let want = report.want.less(member.grants.iter().map(Grant::count).sum());
        self.set_want(report.member, want);
    }

    /// Hands a member what it was granted, and so many slots more. Returns the grants, and all the slots that are new.
    pub fn collect(&mut self, id: u32, spare_slots: u32, limiter: &mut Limiter) -> (Vec<Grant>, u32) {
        let member = self.by_id.entry(id).or_default();
        member.slots = member.slots.saturating_add(spare_slots);
        limiter.recount_slots(0, spare_slots);
        let slots = member.grants.iter().map(Grant::slots).sum::<u32>() + spare_slots;
        (std::mem::take(&mut member.grants), slots)
    }

    /// A silent member first loses its place and the permits that it never came for, and later its slots.
    pub fn drop_silent(&mut self, now: Seconds, limiter: &mut Limiter) {
        self.by_id.retain(|_, member| {
            let silence = now - f64::from(member.seen_by);
            if silence >= PERMIT_LIFE {
                member.revoke(limiter);
                member.want = None;
            }
            if silence >= MEMBER_LAPSES {
                limiter.recount_slots(member.slots, 0);
            }
            silence < MEMBER_LAPSES
        });
        self.line.retain(|(_, id)| self.by_id.get(id).is_some_and(|member| member.want.is_some()));
    }

    /// Takes back every permit that has not been collected.
    pub fn revoke(&mut self, limiter: &mut Limiter) {
        self.by_id.values_mut().for_each(|member| member.revoke(limiter));
    }

    /// Grants permits while moving the time `at` on towards `end`, or until the member `last` has had a turn.
    pub fn serve(
        &mut self,
        at: &mut Seconds,
        end: Seconds,
        last: Option<u32>,
        limiter: &mut Limiter,
        rng: &mut impl Rng,
    ) -> Option<Stall> {
        loop {
            let &(rank, id) = self.line.front()?;
            let member = self.by_id.get_mut(&id)?;
            let stall = loop {
                match member.grant(*at, limiter, rng) {
                    Ok(()) if member.want.is_none() => break None,
                    Ok(()) => member.turn_began_at.get_or_insert(*at),
                    Err(hold) => break Some((hold.reason, hold.until.map(|until| limiter.seconds_at(until)))),
                };
            };
            if let Some((reason, until)) = stall {
                // The rest of a turn may go on spare permits only where that keeps nobody from a scarce one.
                let is_served = reason != Reason::Ramp && member.want.is_some_and(|want| want.rank() != rank);
                let turn = match reason {
                    _ if *at < self.wary_until => WARY_TURN,
                    Reason::Ramp => (limiter.recent_attempts() * RAMP_TURN).min(TURN),
                    _ if member.want.is_some_and(|want| want.has_tenants) => TENANT_TURN,
                    _ => TURN,
                };
                let is_over = member.turn_began_at.is_some_and(|began| until.is_none_or(|until| until > began + turn));
                if !is_served && !is_over {
                    match until {
                        Some(until) if until <= end && until > *at => *at = until,
                        _ => return stall,
                    }
                    continue;
                }
            }
            member.turn_began_at = None;
            self.line.pop_front();
            if let Some(want) = member.want {
                self.join(want.rank(), id);
            }
            if last == Some(id) {
                return None;
            }
        }
    }

    fn set_want(&mut self, id: u32, want: Option<Want>) {
        let Some(member) = self.by_id.get_mut(&id) else { return };
        let rank = want.map(|want| want.rank());
        if std::mem::replace(&mut member.want, want).map(|want| want.rank()) != rank {
            member.turn_began_at = None;
            self.line.retain(|&(_, other)| other != id);
            if let Some(rank) = rank {
                self.join(rank, id);
            }
        }
    }

    fn join(&mut self, rank: u64, id: u32) {
        self.line.insert(self.line.partition_point(|&(other, _)| other <= rank), (rank, id));
    }
}

impl Member {
    /// Grants one permit, or ends a wish for spare ones that the limiter cannot afford.
    fn grant(&mut self, at: Seconds, limiter: &mut Limiter, rng: &mut impl Rng) -> Result<(), Hold> {
        let Some(want) = self.want else { return Ok(()) };
        let is_spare = want.need.count == 0;
        if is_spare && !limiter.can_spare(at) {
            self.want = None;
            return Ok(());
        }
        limiter.admit_to(
            &mut self.grants,
            at,
            if is_spare { want.spare.cost } else { want.need.cost },
            is_spare,
            rng,
        )?;
        self.slots = self.slots.saturating_add(u32::from(!is_spare));
        self.want = want.less(1);
        Ok(())
    }

    fn revoke(&mut self, limiter: &mut Limiter) {
        for grant in self.grants.drain(..) {
            let mut corrections = Corrections::default();
            corrections.give_back(&grant);
            limiter.correct(&corrections);
            limiter.recount_slots(grant.slots(), 0);
            self.slots = self.slots.saturating_sub(grant.slots());
        }
    }
}

impl Want {
    fn rank(&self) -> u64 {
        if self.need.count > 0 { self.priority.into() } else { SPARE_RANK }
    }

    /// None once nothing is left.
    fn less(mut self, granted: u32) -> Option<Self> {
        self.spare.count = self.spare.count.saturating_sub(granted.saturating_sub(self.need.count));
        self.need.count = self.need.count.saturating_sub(granted);
        (self.need.count > 0 || self.spare.count > 0).then_some(self)
    }
}
