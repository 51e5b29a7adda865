//! One call's claims, and its following of others'.

use std::sync::Arc;
use std::time::Instant;

use super::claim::{Claim, Leader};
use crate::engine::waiter::Position;
use crate::policy::prompt_cache::{LaneId, Prefix};

/// Each leader that fails, or is not cached after all, wakes all its followers. After so many they go without one.
const MOST_LEADERS: u8 = 4;

pub struct Claims {
    position: Position,
    /// By candidate.
    held: Box<[Held]>,
    /// The arrival of the latest leader that it has followed, and how many there were.
    followed: (u64, u8),
}

#[derive(Default)]
struct Held {
    prefixes: Option<Claim>,
    /// On the lane's one trial of a discount.
    trial: Option<Claim>,
}

impl Claims {
    pub fn new(position: Position, candidates: usize) -> Self {
        Self { position, held: (0..candidates).map(|_| Held::default()).collect(), followed: (0, 0) }
    }

    /// The call as its followers at this candidate see it.
    pub fn as_leader(&self, candidate: usize) -> Option<&Leader> {
        self.held[candidate].prefixes.as_ref().map(|claim| &*claim.leader)
    }

    /// Claims each prefix, from the longest down, until it meets one that another call has. Gives that one.
    pub fn claim_prefixes(
        &mut self,
        candidate: usize,
        lane: LaneId,
        longest_first: impl Iterator<Item = Prefix>,
    ) -> Option<(Arc<Leader>, Prefix)> {
        for prefix in longest_first {
            if let Some(leader) = claim(&mut self.held[candidate].prefixes, prefix.key_in(lane), self.position) {
                return Some((leader, prefix));
            }
        }
        None
    }

    /// Gives the other call that has it, if there is one.
    pub fn claim_trial(&mut self, candidate: usize, lane: LaneId) -> Option<Arc<Leader>> {
        claim(&mut self.held[candidate].trial, lane.0, self.position)
    }

    /// None if the call has followed too many.
    pub fn follow(&mut self, leader: Arc<Leader>) -> Option<Arc<Leader>> {
        let (latest, count) = self.followed;
        self.followed = (leader.position.arrival, count.saturating_add(u8::from(latest != leader.position.arrival)));
        (self.followed.1 <= MOST_LEADERS).then_some(leader)
    }

    pub fn sent(&self, candidate: usize, now: Instant) {
        let Held { prefixes, trial } = &self.held[candidate];
        for claim in prefixes.iter().chain(trial) {
            claim.leader.sent_at.get_or_init(|| now);
        }
    }

    /// A trial goes on until the answer's usage is known.
    pub fn release_prefixes(&mut self, candidate: usize) {
        self.held[candidate].prefixes = None;
    }

    /// A claim lasts only while the call is in that candidate's line, or in flight there.
    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        for candidate in (0..self.held.len()).filter(|&candidate| !is_kept(candidate)) {
            self.held[candidate] = Held::default();
        }
    }
}

fn claim(own: &mut Option<Claim>, key: u64, position: Position) -> Option<Arc<Leader>> {
    let other = Leader::of(key, position);
    if other.is_none() {
        own.get_or_insert_with(|| Claim::new(position)).add(key);
    }
    other
}
