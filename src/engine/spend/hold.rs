//! A call's stake in one account.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::account::Account;
use super::state::Verdict;
use crate::policy::budget::{Claim, ClaimKey, Denial};

/// Dropping it frees the reservation, so an abort cannot leak one.
pub struct Hold {
    account: Arc<Account>,
    /// None where no budget applies, and the cost is only counted.
    reserved: Option<f64>,
}

impl Hold {
    pub fn unreserved(account: Arc<Account>) -> Self {
        Self { account, reserved: None }
    }

    /// If it `may_wait`, it waits for other reservations to end.
    pub async fn reserve(account: Arc<Account>, claim: Claim, may_wait: bool) -> Result<Self, Denial> {
        let (key, verdict) = account.change(|state, now| {
            let period_end = claim.budget.limits().next().map_or(0, |(longest, _)| longest.around(now).end);
            state.needed_until = state.needed_until.max(period_end);
            state.claim(claim, may_wait)
        });
        let mut pending = Pending { account: &account, key, amount: claim.amount, verdict };
        (&mut pending.verdict).await.unwrap_or(Err(Denial::Reserved))?;
        drop(pending);
        Ok(Self { account, reserved: Some(claim.amount) })
    }

    pub fn is_in(&self, account: &Arc<Account>) -> bool {
        Arc::ptr_eq(&self.account, account)
    }

    pub fn reserved(&self) -> Option<f64> {
        self.reserved
    }

    /// Puts the cost in the reservation's place. Returns the account if a budget depends on it.
    pub fn settle(mut self, cost: f64) -> Option<Arc<Account>> {
        let had_budget = self.reserved.is_some();
        self.end(cost);
        had_budget.then(|| self.account.clone())
    }

    fn end(&mut self, cost: f64) {
        let reserved = self.reserved.take();
        self.account.change(|state, now| {
            state.balance.spend(now, cost);
            if let Some(reserved) = reserved {
                state.balance.release(reserved);
                state.is_urgent = true;
            }
        });
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.reserved.is_some() {
            self.end(0.0);
        }
    }
}

/// A claim in line. Dropping it leaves the line, and gives back a grant that came too late.
struct Pending<'a> {
    account: &'a Arc<Account>,
    key: ClaimKey,
    amount: f64,
    verdict: oneshot::Receiver<Verdict>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.account.change(|state, _| {
            state.withdraw(self.key);
            if self.verdict.try_recv() == Ok(Ok(())) {
                state.balance.release(self.amount);
                state.is_urgent = true;
            }
        });
    }
}
