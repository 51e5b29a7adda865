//! The calls in line, in order, and how fast they leave.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::admission::AdmissionRequest;
use crate::engine::waiter::{Position, Waiter};
use crate::policy::limiter::Backlog;
use crate::policy::shedding::DrainRate;

/// Callers may give any number of priorities. Past this many, those ahead of a call are undercounted.
const MOST_SUMMED: usize = 64;

pub struct Entry {
    pub request: AdmissionRequest,
    pub candidate: usize,
    pub waiter: Arc<Waiter>,
}

pub struct Queue {
    /// Boxed, as a tree that is filled in order stays half empty.
    entries: BTreeMap<Position, Box<Entry>>,
    by_priority: BTreeMap<u32, Backlog>,
    tokens: u64,
    pub drain: DrainRate,
}

impl Queue {
    pub fn new(now: Instant) -> Self {
        Self { entries: BTreeMap::new(), by_priority: BTreeMap::new(), tokens: 0, drain: DrainRate::new(now) }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(Box::as_ref)
    }

    /// A call that comes back to its old position is taken to be first among its priority.
    pub fn ahead_of(&self, position: Position) -> Backlog {
        if self.entries.last_key_value().is_none_or(|(last, _)| *last < position) {
            return Backlog { calls: self.len(), tokens: self.tokens };
        }
        let next = self.entries.range(position..).next();
        let has_peers_behind = next.is_some_and(|(next, _)| next.priority == position.priority);
        let classes = self.by_priority.range(..=position.priority).take(MOST_SUMMED);
        let ahead = classes.filter(|(priority, _)| **priority < position.priority || !has_peers_behind);
        ahead.fold(Backlog::default(), |sum, (_, class)| Backlog {
            calls: sum.calls + class.calls,
            tokens: sum.tokens + class.tokens,
        })
    }

    pub fn insert(&mut self, now: Instant, entry: Box<Entry>) {
        let AdmissionRequest { position, cost, .. } = entry.request;
        let class = self.by_priority.entry(position.priority).or_default();
        class.calls += 1;
        class.tokens += u64::from(cost.prompt);
        self.tokens += u64::from(cost.prompt);
        self.entries.insert(position, entry);
        self.drain.update(now, true);
    }

    pub fn remove(&mut self, now: Instant, position: Position) -> Option<Box<Entry>> {
        let entry = self.entries.remove(&position)?;
        let prompt = entry.request.cost.prompt;
        self.tokens -= u64::from(prompt);
        if let Some(class) = self.by_priority.get_mut(&position.priority).filter(|class| class.calls > 1) {
            class.calls -= 1;
            class.tokens -= u64::from(prompt);
        } else {
            self.by_priority.remove(&position.priority);
        }
        // Another lane has sent it, which moves this line just the same.
        if entry.waiter.was_granted() {
            self.drain.departed(now, prompt);
        }
        self.drain.update(now, !self.entries.is_empty());
        Some(entry)
    }
}
