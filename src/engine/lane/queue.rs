//! The calls in line, in order, and how fast they leave.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::admission::AdmissionRequest;
use crate::engine::waiter::{Grant, Position, Waiter};
use crate::policy::fairness::{NO_TENANT, TenantKey, Turns, Unit};
use crate::policy::limiter::{Backlog, Cost, Counts, Reason, Signals};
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
    by_priority: BTreeMap<u32, Class>,
    tokens: u64,
    unit: Unit,
    /// The provider counts the cap on an answer, used or not.
    reserves_tokens: bool,
    pub drain: DrainRate,
}

/// The calls of one priority.
#[derive(Default)]
struct Class {
    backlog: Backlog,
    /// None until one of them has a tenant.
    turns: Option<Box<Turns>>,
}

impl Class {
    /// Those of a class in which no call has had a tenant so far.
    fn first_turns(backlog: Backlog, unit: Unit) -> Box<Turns> {
        let mut turns = Box::<Turns>::default();
        if backlog.calls > 0 {
            turns.join(unit, NO_TENANT, 1.0, backlog);
        }
        turns
    }
}

impl Queue {
    pub fn new(now: Instant) -> Self {
        Self {
            entries: BTreeMap::new(),
            by_priority: BTreeMap::new(),
            tokens: 0,
            unit: Unit::default(),
            reserves_tokens: false,
            drain: DrainRate::new(now),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// At the most urgent priority.
    pub fn has_tenants(&self) -> bool {
        self.by_priority.values().next().is_some_and(|class| class.turns.is_some())
    }

    pub fn head(&self) -> Option<&Entry> {
        let (&priority, class) = self.by_priority.first_key_value()?;
        match &class.turns {
            Some(turns) => self.calls_of(priority, turns.first()?).next(),
            None => self.entries.values().next().map(Box::as_ref),
        }
    }

    /// Within a priority, a call passes only later ones of its own tenant.
    pub fn would_be_head(&self, position: Position) -> bool {
        self.head()
            .map(|head| head.request.position)
            .is_none_or(|head| position.priority < head.priority || (position.tenant == head.tenant && position < head))
    }

    /// In the order in which they would go.
    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.by_priority.iter().flat_map(move |(&priority, class)| -> Box<dyn Iterator<Item = &Entry>> {
            let Some(turns) = &class.turns else { return Box::new(self.calls_of(priority, NO_TENANT)) };
            let mut calls = FxHashMap::default();
            Box::new(turns.iter(self.unit).filter_map(move |tenant| {
                calls.entry(tenant).or_insert_with(|| self.calls_of(priority, tenant)).next()
            }))
        })
    }

    /// A call that comes back to its old position is taken to be its tenant's first.
    pub fn ahead_of(&self, position: Position, weight: f32, cost: Cost) -> Backlog {
        let Position { priority, tenant, .. } = position;
        let class = self.by_priority.get(&priority);
        let mut ahead = Backlog::default();
        if self.by_priority.last_key_value().is_none_or(|(&last, _)| last <= priority) {
            ahead = Backlog { calls: self.len(), tokens: self.tokens };
            ahead -= class.map(|class| class.backlog).unwrap_or_default();
        } else {
            for (_, more_urgent) in self.by_priority.range(..priority).take(MOST_SUMMED) {
                ahead += more_urgent.backlog;
            }
        }
        let Some(class) = class else { return ahead };
        let is_first = self.entries.range(position..=*Position::all_of(priority, tenant).end()).next().is_some();
        let by_turns = |turns: &Turns| turns.ahead_of(self.unit, tenant, weight.into(), one_call(cost), is_first);
        ahead += match &class.turns {
            Some(turns) => by_turns(turns),
            None if tenant != NO_TENANT => by_turns(&Class::first_turns(class.backlog, self.unit)),
            None if is_first => Backlog::default(),
            None => class.backlog,
        };
        ahead
    }

    pub fn insert(&mut self, now: Instant, entry: Box<Entry>) {
        let (AdmissionRequest { position, weight, cost, .. }, unit) = (entry.request, self.unit);
        let Class { backlog, turns } = self.by_priority.entry(position.priority).or_default();
        if turns.is_some() || position.tenant != NO_TENANT {
            let turns = turns.get_or_insert_with(|| Class::first_turns(*backlog, unit));
            turns.join(unit, position.tenant, weight.into(), one_call(cost));
        }
        *backlog += one_call(cost);
        self.tokens += u64::from(cost.prompt);
        self.entries.insert(position, entry);
        self.drain.update(now, true);
    }

    pub fn remove(&mut self, now: Instant, position: Position) -> Option<Box<Entry>> {
        let entry = self.entries.remove(&position)?;
        let cost = entry.request.cost;
        self.tokens -= u64::from(cost.prompt);
        if let Some(class) = self.by_priority.get_mut(&position.priority).filter(|class| class.backlog.calls > 1) {
            class.backlog -= one_call(cost);
            if let Some(turns) = &mut class.turns {
                turns.leave(self.unit, position.tenant, one_call(cost));
            }
        } else {
            self.by_priority.remove(&position.priority);
        }
        // Another lane has sent it, which moves this line just the same.
        if entry.waiter.was_granted() {
            self.drain.departed(now, cost.prompt);
        }
        self.drain.update(now, !self.entries.is_empty());
        Some(entry)
    }

    /// Tenants share what the line is short of.
    pub fn held_by(&mut self, reason: Reason) {
        self.unit = Unit::short_for(reason, self.reserves_tokens).unwrap_or(self.unit);
    }

    pub fn accepted(&mut self, signals: &Signals) {
        if let Some(tokens) = signals.tokens {
            self.reserves_tokens = tokens.counts == Counts::ReservedTokens;
        }
    }

    /// If the call stands in line, it has yet to be removed.
    pub fn sent(&mut self, now: Instant, request: &AdmissionRequest) {
        self.drain.departed(now, request.cost.prompt);
        let unit = self.unit;
        if let Some(turns) = self.turns(request.position.priority) {
            turns.serve(unit, request.position.tenant, unit.at_start(request.cost));
        }
    }

    pub fn ended(&mut self, now: Instant, grant: &Grant, output_tokens: u64) {
        let unit = self.unit;
        if let Some(turns) = self.turns(grant.position.priority) {
            turns.charge(unit, grant.position.tenant, unit.at_end(now - grant.departure.at, output_tokens));
        }
    }

    fn turns(&mut self, priority: u32) -> Option<&mut Turns> {
        self.by_priority.get_mut(&priority)?.turns.as_deref_mut()
    }

    fn calls_of(&self, priority: u32, tenant: TenantKey) -> impl Iterator<Item = &Entry> {
        self.entries.range(Position::all_of(priority, tenant)).map(|(_, entry)| entry.as_ref())
    }
}

fn one_call(cost: Cost) -> Backlog {
    Backlog { calls: 1, tokens: cost.prompt.into() }
}
