//! One account behind its lock, and the task that keeps it in step with Redis while there is anything to tell.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, oneshot};

use super::state::{State, Verdict};
use crate::engine::fleet::Counters;
use crate::engine::runtime::{self, now};
use crate::policy::budget::Budget;

/// Totals that are older are fetched again when they are looked at.
const FRESH_FOR_MILLIS: u64 = 1000;

/// What all accounts of a book share.
pub struct Backing {
    /// Milliseconds since 1970.
    pub clock: Box<dyn Fn() -> u64 + Send + Sync>,
    pub counters: Option<Counters>,
}

/// In the current hour, day and month.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spend {
    pub hour: f64,
    pub day: f64,
    pub month: f64,
}

pub struct Account {
    /// As in its keys.
    name: Box<str>,
    backing: Arc<Backing>,
    pub(super) state: Mutex<State>,
    changed: Arc<Notify>,
}

impl Account {
    pub(super) fn new(name: &str, backing: Arc<Backing>) -> Self {
        Self { name: name.into(), backing, state: Mutex::default(), changed: Arc::default() }
    }

    /// As last heard, with this process's own since.
    pub fn spend(self: &Arc<Self>) -> Spend {
        let [hour, day, month] = self.change(|state, now| {
            state.is_urgent |= now.abs_diff(state.asked_at) > FRESH_FOR_MILLIS;
            state.balance.spent(now)
        });
        Spend { hour, day, month }
    }

    /// Without reserving, and by what is known here. A refusal has the totals fetched again, since an operator may
    /// have lowered them.
    pub fn check(self: &Arc<Self>, budget: &Budget, amount: f64) -> Verdict {
        self.change(|state, now| {
            let verdict = state.balance.check(now, budget, amount);
            state.is_urgent |= verdict.is_err() && now.abs_diff(state.asked_at) > FRESH_FOR_MILLIS;
            verdict
        })
    }

    /// Ends when Redis has heard all that happened so far and has answered, or has failed to.
    pub async fn exchanged(self: &Arc<Self>) {
        if self.backing.counters.is_some() {
            let (listener, exchanged) = oneshot::channel();
            self.change(|state, _| state.listeners.push(listener));
            _ = exchanged.await;
        }
    }

    /// Changes the account, and lets its claims and its fleet see the change.
    pub(super) fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State, u64) -> T) -> T {
        let (now, state) = ((self.backing.clock)(), &mut *self.state.lock());
        state.used_at = now;
        let due = state.next_exchange();
        let result = change(state, now);
        if self.backing.counters.is_none() {
            state.serve(now, f64::INFINITY);
        } else if state.is_reporting && state.next_exchange() != due {
            self.changed.notify_one();
        } else if !state.is_reporting && state.next_exchange().is_some() {
            state.is_reporting = true;
            let (account, changed) = (Arc::downgrade(self), self.changed.clone());
            runtime::spawn(async move { runtime::supervise(|| keep_in_step(&account, &changed)).await });
        }
        result
    }

    /// False if Redis did not answer.
    async fn exchange(&self, counters: &Counters) -> bool {
        static REPORTS: AtomicU64 = AtomicU64::new(1);
        let (report, wanted, _listeners) = {
            let (now, state) = ((self.backing.clock)(), &mut *self.state.lock());
            (state.is_urgent, state.asked_at) = (false, now);
            let report = state.balance.report(now, REPORTS.fetch_add(1, Ordering::Relaxed));
            (report, state.wanted(), std::mem::take(&mut state.listeners))
        };
        let answer = counters.exchange(&self.name, &report, wanted).await;
        let state = &mut *self.state.lock();
        state.balance.hear(&report, answer.as_ref().map(|(statement, _)| statement));
        let granted = answer.as_ref().map_or(f64::INFINITY, |&(_, granted)| granted);
        let unused = state.serve((self.backing.clock)(), granted);
        state.is_urgent |= unused > granted * 1e-6;
        answer.is_some()
    }
}

/// It holds the account only weakly between exchanges, so that a Redis that is down does not keep every tenant in memory.
async fn keep_in_step(weak: &Weak<Account>, changed: &Notify) {
    let (mut last, mut is_in_reach) = (now(), true);
    while let Some(account) = weak.upgrade() {
        let Some(counters) = &account.backing.counters else { return };
        let link = counters.link();
        let wait = {
            let state = &mut *account.state.lock();
            // With no client left, what Redis has not heard waits for the next.
            let wait = state.next_exchange().filter(|wait| link.is_some() || *wait < Duration::from_secs(1));
            state.is_reporting = wait.is_some();
            wait
        };
        let Some(wait) = wait else { return };
        if now() >= last + wait {
            is_in_reach = account.exchange(counters).await;
            last = now();
            // Those who were answered go first, and may have more to report.
            tokio::task::yield_now().await;
            continue;
        }
        // The last spend of a client that has just gone is still reported.
        let _kept = is_in_reach.then_some((account, link));
        _ = tokio::time::timeout_at((last + wait).into(), changed.notified()).await;
    }
}
