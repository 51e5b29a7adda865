//! How much of a queue's room each tenant holds at each priority, for its weight.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::key::TenantKey;

/// What the queue has run out of.
#[derive(Clone, Copy)]
pub enum Scarce {
    Calls,
    Bytes,
}

#[derive(Default)]
pub struct Holdings {
    held: FxHashMap<(u32, TenantKey), Held>,
    /// For each `Scarce`, by priority and then by the bits of a load, which sort as the number does.
    ranked: [BTreeSet<(u32, u64, TenantKey)>; 2],
}

#[derive(Clone, Copy, Default)]
struct Held {
    calls: usize,
    bytes: usize,
    weight: f64,
}

impl Held {
    fn load(self, scarce: Scarce) -> u64 {
        let amount = match scarce {
            Scarce::Calls => self.calls,
            Scarce::Bytes => self.bytes,
        };
        (amount as f64 / self.weight).to_bits()
    }

    fn with_call(self, bytes: usize, weight: f64) -> Self {
        Self { calls: self.calls + 1, bytes: self.bytes + bytes, weight }
    }
}

impl Holdings {
    pub fn add(&mut self, priority: u32, tenant: TenantKey, weight: f64, bytes: usize) {
        let held = self.take(priority, tenant).unwrap_or_default();
        self.file(priority, tenant, held.with_call(bytes, weight));
    }

    pub fn remove(&mut self, priority: u32, tenant: TenantKey, bytes: usize) {
        if let Some(held) = self.take(priority, tenant).filter(|held| held.calls > 1) {
            self.file(priority, tenant, Held { calls: held.calls - 1, bytes: held.bytes - bytes, ..held });
        }
    }

    /// Who should give up a call for this new one: the heaviest of the least urgent. Within the call's own priority,
    /// only one that holds more than the call's tenant then would.
    pub fn yields_to(
        &self,
        scarce: Scarce,
        (priority, tenant): (u32, TenantKey),
        weight: f64,
        bytes: usize,
    ) -> Option<(u32, TenantKey)> {
        let &(least_urgent, load, heaviest) = self.ranked[scarce as usize].last()?;
        let own = self.held.get(&(priority, tenant)).copied().unwrap_or_default().with_call(bytes, weight);
        let is_other = (least_urgent, heaviest) != (priority, tenant);
        (is_other && (least_urgent, load) > (priority, own.load(scarce))).then_some((least_urgent, heaviest))
    }

    fn take(&mut self, priority: u32, tenant: TenantKey) -> Option<Held> {
        let held = self.held.remove(&(priority, tenant))?;
        for scarce in [Scarce::Calls, Scarce::Bytes] {
            self.ranked[scarce as usize].remove(&(priority, held.load(scarce), tenant));
        }
        Some(held)
    }

    fn file(&mut self, priority: u32, tenant: TenantKey, held: Held) {
        for scarce in [Scarce::Calls, Scarce::Bytes] {
            self.ranked[scarce as usize].insert((priority, held.load(scarce), tenant));
        }
        self.held.insert((priority, tenant), held);
    }
}
