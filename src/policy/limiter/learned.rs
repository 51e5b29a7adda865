//! What refusals have taught a lane, and how each new one is read. Taking every 429 for a limit would grind a lane
//! down; taking none for one would feed a storm.

use rand::Rng;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::pace::Pace;
use super::pause::Pause;
use super::refusals::Refusals;
use super::slots::Slots;
use super::{Reason, Seconds, Ticket, later};

/// A refused trial waits this share of the time that the provider has been refusing.
const TRIAL_BACKOFF: f64 = 0.7;

/// A 429, already entered in the ledger.
pub struct Refusal<'a> {
    pub ticket: &'a Ticket,
    pub retry_after: Option<Seconds>,
    /// Its own headers show a quota too low for the call.
    pub is_explained: bool,
    /// The longest pause of our own choosing.
    pub max_delay: Seconds,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Learned {
    pub pause: Pause,
    pub pace: Option<Pace>,
    pub slots: Slots,
    refusals: Refusals,
}

impl Learned {
    pub fn advance(&mut self, now: Seconds, ledger: &Ledger, advertised_rate: Option<f64>) {
        let blocked_until = self.pause.until().max(self.pause.next_at()).max(self.slots.ready_at(ledger.in_flight));
        let was_no_cap = self.slots.drop_if_disproved(now);
        if let Some(pace) = &mut self.pace {
            pace.advance(now, blocked_until, advertised_rate);
            if was_no_cap {
                pace.stretch_guess(ledger.mark());
            }
        }
        self.pace.take_if(|pace| pace.is_forgotten(now));
    }

    /// When a waiting call may go, the pause itself aside.
    pub fn ask(&mut self, now: Seconds, in_flight: u32) -> (Reason, Seconds) {
        let slot_at = self.slots.ready_at(in_flight);
        if let Some(pace) = self.pace.as_mut().filter(|_| slot_at <= now) {
            pace.feel_demand();
        }
        let paced_at = self.pause.next_at().max(self.pace.as_ref().map_or(0.0, Pace::ready_at));
        later((Reason::Requests, paced_at), (Reason::Concurrency, slot_at))
    }

    pub fn send(&mut self, ticket: &Ticket, round: Seconds, rng: &mut impl Rng) {
        self.pause.send(ticket.sent_at, round, self.pace.as_ref().and_then(Pace::known_rate), rng);
        self.slots.send(ticket.sent_at, ticket.beside, round);
        if let Some(pace) = &mut self.pace {
            pace.send(round);
        }
    }

    pub fn refuse(&mut self, now: Seconds, refusal: &Refusal, ledger: &Ledger) {
        let &Refusal { ticket, retry_after, .. } = refusal;
        if let Some(wait) = retry_after {
            self.pause.obey(now, wait);
        }
        let is_lone = self.refusals.count(ticket.number);
        if ticket.number < self.refusals.first_fresh {
            return self.refine_cut(ticket, ledger);
        }
        if self.blame_slots(now, refusal, ledger) {
            return;
        }

        let mark = ledger.mark_before(ticket);
        let is_due = self.pace.is_some_and(|pace| pace.is_due(mark));
        if !is_lone && self.pace.is_some_and(|pace| pace.is_still_shut(mark)) {
            self.slots.drop_cap();
            self.back_off(now, refusal, ledger);
        } else if is_lone && refusal.is_explained {
            // The copy of that quota now holds calls back, and knows better than a cut how long for.
            self.refusals.first_fresh = ledger.sent;
        } else if !is_lone || retry_after.is_some() || (is_due && !self.refusals.is_noisy()) {
            self.cut(now, ticket, ledger);
            if retry_after.is_some() || !self.pace.is_some_and(|pace| pace.is_measured()) {
                self.back_off(now, refusal, ledger);
            }
        } else if !is_due {
            self.refusals.count_stray();
        }
    }

    /// An attempt sent before the lane reacted calls for no new reaction, but it corrects the counts.
    fn refine_cut(&mut self, ticket: &Ticket, ledger: &Ledger) {
        if let Some(pace) = self.pace.as_mut().filter(|_| ticket.number < self.refusals.after_cut) {
            pace.take_back();
            self.refusals.count_in_burst();
            self.slots.correct(ledger.working_beside(ticket));
        }
    }

    /// The attempt with this number was counted as taken, but never left.
    pub fn withdraw(&mut self, number: u64) {
        if let Some(pace) = self.pace.as_mut().filter(|_| number < self.refusals.after_cut) {
            pace.take_back();
        }
    }

    /// Whether the cap on attempts in flight accounts for the refusal, which then leaves the rate alone.
    fn blame_slots(&mut self, now: Seconds, refusal: &Refusal, ledger: &Ledger) -> bool {
        let ticket = refusal.ticket;
        let was_paced = self.pace.is_some_and(|pace| pace.has_held_since(ticket.sent_at));
        let was_probe = self.slots.is_probe(ticket.beside);
        let is_blamed = (self.slots.is_likely() || !was_paced)
            && self.slots.absorbs(now, ticket, refusal.retry_after.unwrap_or(0.0));
        // A refused probe or two are expected. Anything more may be a window that has shut.
        if is_blamed && (!was_probe || self.refusals.is_dense()) {
            self.pause.start(now, ledger.round());
            self.refusals.first_fresh = ledger.sent;
        }
        is_blamed
    }

    fn cut(&mut self, now: Seconds, ticket: &Ticket, ledger: &Ledger) {
        let (refused, burst, mark) = (ledger.mark_before(ticket), ticket.burst.into(), ledger.mark());
        match &mut self.pace {
            Some(pace) => pace.cut(refused, burst, mark),
            None => self.pace = Some(Pace::new(now, refused, burst, mark, ledger.round())),
        }
        self.slots.cut(now, ledger.working_beside(ticket), ledger.round());
        self.refusals.began_at = refused.at;
        (self.refusals.first_fresh, self.refusals.after_cut) = (ledger.sent, ledger.sent);
    }

    /// Pauses before a trial: as long as the provider asks, else longer the longer it has been refusing.
    fn back_off(&mut self, now: Seconds, refusal: &Refusal, ledger: &Ledger) {
        let Some(pace) = &mut self.pace else { return };
        let own = ((now - self.refusals.began_at) * TRIAL_BACKOFF).max(1.0 / pace.rate()).max(ledger.round() / 2.0);
        let asked = refusal.retry_after.unwrap_or(0.0);
        let wait = if asked > 0.0 { asked } else { own.min(refusal.max_delay) };
        self.pause.start(now, wait);
        pace.shut(now + asked, now + wait);
        self.refusals.first_fresh = ledger.sent;
    }
}
