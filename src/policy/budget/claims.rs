//! The calls that want a reservation in one account: by priority, and then tenants in turns.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::balance::Budget;
use crate::policy::fairness::TenantKey;

#[derive(Clone, Copy)]
pub struct Claim {
    pub amount: f64,
    /// Clients may hold one account to different budgets.
    pub budget: Budget,
    pub priority: u32,
    pub tenant: TenantKey,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClaimKey {
    priority: u32,
    round: u64,
    arrival: u64,
}

pub struct Claims<Reply> {
    waiting: BTreeMap<ClaimKey, (Claim, Reply)>,
    /// Of each tenant's latest claim.
    last_rounds: FxHashMap<(u32, TenantKey), u64>,
    arrivals: u64,
    total: f64,
}

impl<Reply> Default for Claims<Reply> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), last_rounds: FxHashMap::default(), arrivals: 0, total: 0.0 }
    }
}

impl<Reply> Claims<Reply> {
    pub fn first(&self) -> Option<(ClaimKey, Claim)> {
        self.waiting.first_key_value().map(|(&key, &(claim, _))| (key, claim))
    }

    /// The sum of their amounts.
    pub fn total(&self) -> f64 {
        self.total
    }

    pub fn add(&mut self, claim: Claim, reply: Reply) -> ClaimKey {
        let Claim { priority, tenant, .. } = claim;
        let first_peer = self.waiting.range(ClaimKey { priority, round: 0, arrival: 0 }..).next();
        let current = first_peer.filter(|(key, _)| key.priority == priority).map_or(0, |(key, _)| key.round);
        let round = self.last_rounds.entry((priority, tenant)).or_default();
        *round = current.max(*round) + 1;
        self.arrivals += 1;
        self.total += claim.amount;
        let key = ClaimKey { priority, round: *round, arrival: self.arrivals };
        self.waiting.insert(key, (claim, reply));
        key
    }

    pub fn remove(&mut self, key: ClaimKey) -> Option<(Claim, Reply)> {
        let (claim, reply) = self.waiting.remove(&key)?;
        self.total -= claim.amount;
        if self.waiting.is_empty() {
            *self = Self { arrivals: self.arrivals, ..Self::default() };
        } else if self.last_rounds.get(&(claim.priority, claim.tenant)) == Some(&key.round) {
            self.last_rounds.remove(&(claim.priority, claim.tenant));
        }
        Some((claim, reply))
    }
}
