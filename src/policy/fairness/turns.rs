//! Self-clocked fair queueing among the tenants that wait at one priority.
//!
//! Each has a counter of what it has been served, divided by its weight. The one whose next call would leave the lowest
//! counter goes first, so a small call need not wait for another tenant's large one. A tenant that starts to wait
//! starts at the counter of the last call sent: idleness saves up nothing, and nothing is kept of an idle tenant.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;

use super::key::TenantKey;
use super::unit::Unit;
use crate::policy::limiter::Backlog;

/// Of a call. With it, a tenant that starts to wait goes before one that has just been served.
const HEAD_START: f64 = 0.001;

#[derive(Default)]
pub struct Turns {
    tenants: FxHashMap<TenantKey, Tenant>,
    order: BTreeSet<Turn>,
    /// Tenants with about as many rounds to go are summed, so that a forecast need not visit each.
    by_depth: BTreeMap<i32, Group>,
    clock: f64,
    last_number: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    /// The bits of a counter, which sort as the number does.
    ends_at: u64,
    /// Equals go in the order in which they came or were last served.
    number: u64,
    tenant: TenantKey,
}

#[derive(Clone, Copy, Default)]
struct Tenant {
    counter: f64,
    weight: f64,
    backlog: Backlog,
    /// Where it is filed in `order` and in `by_depth`.
    turn: Turn,
    depth: i32,
}

#[derive(Clone, Copy, Default)]
struct Group {
    weight: f64,
    backlog: Backlog,
}

impl Tenant {
    /// How far one of its calls moves its counter, on average.
    fn step(&self, unit: Unit) -> f64 {
        unit.of(self.backlog) / self.backlog.calls as f64 / self.weight
    }
}

impl Turns {
    /// Whose call goes next.
    pub fn first(&self) -> Option<TenantKey> {
        self.order.first().map(|turn| turn.tenant)
    }

    /// The latest weight holds for all of the tenant's calls.
    pub fn join(&mut self, unit: Unit, key: TenantKey, weight: f64, calls: Backlog) {
        let mut tenant = self.take(key).unwrap_or_else(|| {
            let turn = Turn { ends_at: 0, number: self.next_number(), tenant: key };
            let step = Tenant { weight, backlog: calls, ..Tenant::default() }.step(unit);
            Tenant { counter: self.clock - HEAD_START * step, turn, ..Tenant::default() }
        });
        tenant.weight = weight;
        tenant.backlog += calls;
        self.file(unit, tenant);
    }

    /// Calls that leave unsent cost their tenant nothing.
    pub fn leave(&mut self, unit: Unit, key: TenantKey, calls: Backlog) {
        let Some(mut tenant) = self.take(key) else { return };
        tenant.backlog -= calls;
        if tenant.backlog.calls > 0 {
            self.file(unit, tenant);
        }
    }

    /// One of its calls is sent, and has yet to `leave`.
    pub fn serve(&mut self, unit: Unit, key: TenantKey, amount: f64) {
        let Some(mut tenant) = self.take(key) else { return };
        tenant.counter += amount / tenant.weight;
        self.clock = self.clock.max(tenant.counter.min(f64::from_bits(tenant.turn.ends_at)));
        tenant.turn.number = self.next_number();
        self.file(unit, tenant);
    }

    /// For what was not known when a call was sent. A tenant with no call waiting is within its share, and is let off.
    pub fn charge(&mut self, unit: Unit, key: TenantKey, amount: f64) {
        let Some(mut tenant) = self.take(key) else { return };
        tenant.counter += amount / tenant.weight;
        self.file(unit, tenant);
    }

    /// About what would go before one more `call` of this tenant: its last, or with `is_first` its first.
    pub fn ahead_of(&self, unit: Unit, key: TenantKey, weight: f64, call: Backlog, is_first: bool) -> Backlog {
        let own = self.tenants.get(&key);
        let mut ahead = own.filter(|_| !is_first).map(|own| own.backlog).unwrap_or_default();
        let rounds = (unit.of(ahead) + unit.of(call)) / weight;
        for (&depth, &(mut group)) in &self.by_depth {
            if let Some(own) = own.filter(|own| own.depth == depth) {
                group.weight -= own.weight;
                group.backlog -= own.backlog;
            }
            if group.backlog.calls > 0 {
                let part = (rounds * group.weight / unit.of(group.backlog)).min(1.0);
                ahead.calls += (part * group.backlog.calls as f64).round() as usize;
                ahead.tokens += (part * group.backlog.tokens as f64).round() as u64;
            }
        }
        ahead
    }

    /// The tenant of each waiting call, in the order in which they would go if no other came.
    pub fn iter(&self, unit: Unit) -> impl Iterator<Item = TenantKey> {
        let mut unserved = self.order.iter().map(|&turn| Reverse((turn, self.tenants[&turn.tenant].backlog.calls)));
        let mut next: BinaryHeap<_> = unserved.next().into_iter().collect();
        let mut number = self.last_number;
        std::iter::from_fn(move || {
            let Reverse((turn, left)) = next.pop()?;
            if turn.number <= self.last_number {
                next.extend(unserved.next());
            }
            if left > 1 {
                number += 1;
                let ends_at = f64::from_bits(turn.ends_at) + self.tenants[&turn.tenant].step(unit);
                next.push(Reverse((Turn { ends_at: ends_at.to_bits(), number, ..turn }, left - 1)));
            }
            Some(turn.tenant)
        })
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn take(&mut self, key: TenantKey) -> Option<Tenant> {
        let tenant = self.tenants.remove(&key)?;
        self.order.remove(&tenant.turn);
        let group = self.by_depth.entry(tenant.depth).or_default();
        group.weight -= tenant.weight;
        group.backlog -= tenant.backlog;
        if group.backlog.calls == 0 {
            self.by_depth.remove(&tenant.depth);
        }
        Some(tenant)
    }

    fn file(&mut self, unit: Unit, mut tenant: Tenant) {
        tenant.turn.ends_at = (tenant.counter + tenant.step(unit)).to_bits();
        tenant.depth = (unit.of(tenant.backlog) / tenant.weight).log2().floor() as i32;
        let group = self.by_depth.entry(tenant.depth).or_default();
        group.weight += tenant.weight;
        group.backlog += tenant.backlog;
        self.order.insert(tenant.turn);
        self.tenants.insert(tenant.turn.tenant, tenant);
    }
}
