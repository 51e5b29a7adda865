//! Bounds the calls that wait in a lane, whether in line, in a backoff or for a circuit.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::config::QueueBounds;
use crate::engine::waiter::{Position, Waiter, Wake};

#[derive(Clone, Copy, PartialEq)]
pub enum Occupant {
    /// Not sent yet, so a more urgent call may take its room.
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
    evictable: BTreeMap<Position, (usize, Arc<Waiter>)>,
}

impl Occupancy {
    pub fn waiting(&self) -> u32 {
        self.calls + self.batch_items
    }

    /// Evicts the least urgent calls, if that makes room for a new one. False if it would not.
    pub fn make_room(&mut self, position: Position, bytes: usize, bounds: QueueBounds) -> bool {
        let (mut calls, mut all_bytes) = (self.calls, self.bytes + bytes);
        let mut less_urgent = self.evictable.iter().rev().take_while(|(other, _)| other.priority > position.priority);
        let mut evicted = Vec::new();
        while calls >= bounds.calls || all_bytes > bounds.bytes {
            let Some((other, (freed, _))) = less_urgent.next().filter(|_| bytes <= bounds.bytes) else { return false };
            calls -= 1;
            all_bytes -= freed;
            evicted.push(*other);
        }
        for other in evicted {
            self.evictable[&other].1.wake(Wake::Evicted);
            self.leave(Occupant::Unsent, other, 0);
        }
        true
    }

    pub fn enter(&mut self, occupant: Occupant, position: Position, bytes: usize, waiter: &Arc<Waiter>) {
        if occupant == Occupant::BatchItem {
            self.batch_items += 1;
            return;
        }
        self.calls += 1;
        self.bytes += bytes;
        if occupant == Occupant::Unsent {
            self.evictable.insert(position, (bytes, waiter.clone()));
        }
    }

    pub fn leave(&mut self, occupant: Occupant, position: Position, bytes: usize) {
        let bytes = match occupant {
            Occupant::BatchItem => return self.batch_items -= 1,
            Occupant::Sent => Some(bytes),
            // One that was evicted has left already.
            Occupant::Unsent => self.evictable.remove(&position).map(|(bytes, _)| bytes),
        };
        if let Some(bytes) = bytes {
            self.calls -= 1;
            self.bytes -= bytes;
        }
    }
}
