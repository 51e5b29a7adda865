//! An account's balance and its line of claims. In a fleet, a claim is granted only out of what Redis has set aside.

use std::time::Duration;

use tokio::sync::oneshot;

use crate::engine::fleet::Wanted;
use crate::policy::budget::{Balance, Claim, ClaimKey, Claims, Denial};

/// No news comes when another process frees a reservation.
const ASK_AGAIN: Duration = Duration::from_millis(100);
/// For spend that no budget here depends on, and after a failure.
const REPORT_WITHIN: Duration = Duration::from_secs(1);
/// Redis lets a reservation lapse after 15 s.
const RENEW_EVERY: Duration = Duration::from_secs(4);

pub type Verdict = Result<(), Denial>;

#[derive(Default)]
pub struct State {
    pub balance: Balance,
    claims: Claims<oneshot::Sender<Verdict>>,
    /// The claims that do not wait for reservations to end.
    impatient: Vec<ClaimKey>,
    /// Only reservations hold the first claim back.
    is_short: bool,
    /// The fleet should hear of a change at once.
    pub is_urgent: bool,
    /// Dropped when the next exchange with Redis has ended.
    pub listeners: Vec<oneshot::Sender<()>>,
    pub is_reporting: bool,
    pub asked_at: u64,
    pub used_at: u64,
    /// The end of the longest period that has a budget.
    pub needed_until: u64,
}

impl State {
    pub fn claim(&mut self, claim: Claim, may_wait: bool) -> (ClaimKey, oneshot::Receiver<Verdict>) {
        let (reply, verdict) = oneshot::channel();
        let key = self.claims.add(claim, reply);
        self.impatient.extend((!may_wait).then_some(key));
        self.is_urgent |= !may_wait || self.claims.first().is_some_and(|(first, _)| first == key);
        (key, verdict)
    }

    pub fn withdraw(&mut self, key: ClaimKey) {
        self.claims.remove(key);
    }

    /// Grants claims in their order, up to `allowance`. Returns what is left of that.
    pub fn serve(&mut self, now: u64, mut allowance: f64) -> f64 {
        self.is_short = false;
        while let Some((key, claim)) = self.claims.first() {
            let verdict = self.balance.check(now, &claim.budget, claim.amount);
            self.is_short = verdict == Err(Denial::Reserved);
            // A sum of amounts is rounded.
            if self.is_short || (verdict.is_ok() && claim.amount > allowance * (1.0 + 1e-9)) {
                break;
            }
            if self.answer(key, verdict) && verdict.is_ok() {
                self.balance.reserve(claim.amount);
                allowance = (allowance - claim.amount).max(0.0);
            }
        }
        if self.is_short || self.claims.first().is_none() {
            for key in std::mem::take(&mut self.impatient) {
                self.answer(key, Err(Denial::Reserved));
            }
        }
        allowance
    }

    pub fn wanted(&self) -> Wanted {
        let Some((_, first)) = self.claims.first() else { return Wanted::default() };
        Wanted { least: first.amount, total: self.claims.total().max(first.amount), budget: first.budget }
    }

    /// How soon to talk to Redis again. None: no need.
    pub fn next_exchange(&self) -> Option<Duration> {
        match self.claims.first() {
            _ if self.is_urgent || !self.listeners.is_empty() => Some(Duration::ZERO),
            Some(_) if self.is_short => Some(ASK_AGAIN),
            Some(_) => Some(Duration::ZERO),
            None if self.balance.has_news() => Some(REPORT_WITHIN),
            None => self.balance.has_reservations().then_some(RENEW_EVERY),
        }
    }

    fn answer(&mut self, key: ClaimKey, verdict: Verdict) -> bool {
        self.claims.remove(key).is_some_and(|(_, reply)| reply.send(verdict).is_ok())
    }
}
