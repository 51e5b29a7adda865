//! Bounds the calls that wait in a lane, whether in line, in a backoff or for a circuit.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::config::QueueBounds;
use crate::engine::waiter::{Position, Waiter, Wake};
use crate::policy::fairness::{Holdings, NO_TENANT, Scarce};

#[derive(Clone, Copy, PartialEq)]
pub enum Occupant {
    /// Not sent yet, so a more urgent call, or a lighter tenant's, may take its room.
    Unsent,
    /// Sent before: it is never dropped for want of room.
    Sent,
    /// Its batch's window bounds it, so it neither needs room nor takes any.
    BatchItem,
}

#[derive(Default)]
pub struct Occupancy {
    calls: u32,
    bytes: usize,
    batch_items: u32,
    evictable: BTreeMap<Position, Unsent>,
    /// Of the evictable. None until a call has a tenant.
    holdings: Option<Box<Holdings>>,
}

struct Unsent {
    /// No body comes near 4 GiB.
    bytes: u32,
    weight: f32,
    waiter: Arc<Waiter>,
}

impl Occupancy {
    pub fn waiting(&self) -> u32 {
        self.calls + self.batch_items
    }

    /// Evicts less urgent calls, or those of tenants over their share, if that makes room for a new one. False if it
    /// would not.
    pub fn make_room(&mut self, position: Position, bytes: usize, weight: f32, bounds: QueueBounds) -> bool {
        let mut evicted = Vec::new();
        while self.calls >= bounds.calls || self.bytes + bytes > bounds.bytes {
            let scarce = if self.calls >= bounds.calls { Scarce::Calls } else { Scarce::Bytes };
            let other = self.yields_to(scarce, position, bytes, weight).filter(|_| bytes <= bounds.bytes);
            let Some(other) = other.and_then(|other| Some((other, self.remove(other)?))) else {
                for (other, unsent) in evicted {
                    self.insert(other, unsent);
                }
                return false;
            };
            evicted.push(other);
        }
        for (_, unsent) in evicted {
            unsent.waiter.wake(Wake::Evicted);
        }
        true
    }

    pub fn enter(&mut self, occupant: Occupant, position: Position, bytes: usize, weight: f32, waiter: &Arc<Waiter>) {
        match occupant {
            Occupant::BatchItem => self.batch_items += 1,
            Occupant::Sent => {
                self.calls += 1;
                self.bytes += bytes;
            }
            Occupant::Unsent => self.insert(position, Unsent { bytes: bytes as u32, weight, waiter: waiter.clone() }),
        }
    }

    pub fn leave(&mut self, occupant: Occupant, position: Position, bytes: usize) {
        match occupant {
            Occupant::BatchItem => self.batch_items -= 1,
            Occupant::Sent => {
                self.calls -= 1;
                self.bytes -= bytes;
            }
            // One that was evicted has left already.
            Occupant::Unsent => drop(self.remove(position)),
        }
    }

    /// The last to come of the least urgent calls, or of the heaviest tenant's among them.
    fn yields_to(&mut self, scarce: Scarce, position: Position, bytes: usize, weight: f32) -> Option<Position> {
        let Some(holdings) = self.holdings_for(position) else {
            return self.evictable.keys().next_back().copied().filter(|last| last.priority > position.priority);
        };
        let (priority, tenant) =
            holdings.yields_to(scarce, (position.priority, position.tenant), weight.into(), bytes)?;
        self.evictable.range(Position::all_of(priority, tenant)).next_back().map(|(&last, _)| last)
    }

    fn holdings_for(&mut self, position: Position) -> Option<&mut Holdings> {
        if self.holdings.is_none() && position.tenant != NO_TENANT {
            let holdings = self.holdings.insert(Box::default());
            for (other, unsent) in &self.evictable {
                holdings.add(other.priority, other.tenant, unsent.weight.into(), unsent.bytes as usize);
            }
        }
        self.holdings.as_deref_mut()
    }

    fn insert(&mut self, position: Position, unsent: Unsent) {
        if let Some(holdings) = self.holdings_for(position) {
            holdings.add(position.priority, position.tenant, unsent.weight.into(), unsent.bytes as usize);
        }
        self.calls += 1;
        self.bytes += unsent.bytes as usize;
        self.evictable.insert(position, unsent);
    }

    fn remove(&mut self, position: Position) -> Option<Unsent> {
        let unsent = self.evictable.remove(&position)?;
        self.calls -= 1;
        self.bytes -= unsent.bytes as usize;
        if self.evictable.is_empty() {
            self.holdings = None;
        } else if let Some(holdings) = &mut self.holdings {
            holdings.remove(position.priority, position.tenant, unsent.bytes as usize);
        }
        Some(unsent)
    }
}
