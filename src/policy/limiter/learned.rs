//! What refusals have taught a lane, and how each new one is read. Taking every 429 for a limit would grind a lane
//! down; taking none for one would feed a storm.

use serde::{Deserialize, Serialize};

use super::concurrency::Concurrency;
use super::ledger::{Ledger, Ticket};
use super::pace::Pace;
use super::pause::Pause;
use super::refusals::Refusals;
use super::time::{MINUTE, Ready, Seconds};
use super::types::{Cost, Limits, Reason};

/// A refused trial waits this share of the time that the provider has been refusing; less where much is to gain.
const TRIAL_BACKOFF: (f64, f64) = (0.7, 0.4);
/// Windows are whole multiples of this long.
const WINDOW_STEP: Seconds = 10.0;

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
    pub concurrency: Concurrency,
    pace: Option<Pace>,
    refusals: Refusals,
    /// The first attempt sent after the lane last reacted. Refusals of earlier ones are old news.
    first_fresh: u64,
    /// The first attempt sent after the last cut.
    after_cut: u64,
    /// When the attempt that led to the last cut was sent.
    refused_at: Seconds,
}

impl Learned {
    pub fn limits(&self, ledger: &Ledger) -> Limits {
        let per_minute = self.pace.filter(Pace::is_measured).map(|pace| pace.rate() * MINUTE);
        let (rpm, tpm) = match ledger.unit.tokens() {
            Some(tokens) => (None, per_minute.map(|calls| calls * tokens)),
            None => (per_minute, None),
        };
        Limits { rpm, tpm, max_concurrent: self.concurrency.confirmed() }
    }

    /// `advertised_rate` is in calls a second.
    pub fn advance(&mut self, now: Seconds, ledger: &Ledger, advertised_rate: Option<f64>) {
        let slot_at = self.concurrency.ready_at(ledger.in_flight);
        let blocked_until = self.pause.until().max(self.pause.next_at()).max(slot_at);
        let was_no_cap = self.concurrency.drop_if_disproved(now);
        if let Some(pace) = &mut self.pace {
            pace.advance(now, blocked_until, advertised_rate.filter(|_| ledger.unit.tokens().is_none()));
            if was_no_cap {
                pace.stretch_guess(ledger.mark().at);
            }
        }
        self.pace.take_if(|pace| pace.is_forgotten(now));
    }

    /// When a waiting call may go, the pause itself aside.
    pub fn ask(&mut self, now: Seconds, cost: Cost, ledger: &Ledger) -> Ready {
        let slot = Ready { at: self.concurrency.ready_at(ledger.in_flight), reason: Reason::Concurrency };
        if let Some(pace) = self.pace.as_mut().filter(|_| slot.at <= now) {
            pace.feel_demand(ledger.weigh(cost));
        }
        let at = self.pause.next_at().max(self.pace.as_ref().map_or(0.0, Pace::ready_at));
        let reason = if ledger.unit.tokens().is_some() { Reason::Tokens } else { Reason::Requests };
        // A cap that is only being tried is a guess among others, and the rate is the likelier cause.
        Ready { at, reason }.later(if self.concurrency.is_likely() { slot } else { Ready { reason, ..slot } })
    }

    pub fn send(&mut self, ticket: &Ticket, round: Seconds) {
        self.pause.send(ticket.sent_at, round, self.pace.as_ref().and_then(Pace::known_rate));
        self.concurrency.send(ticket.sent_at, ticket.beside, round);
        if let Some(pace) = &mut self.pace {
            pace.send(ticket.weight, round);
        }
    }

    pub fn refuse(&mut self, now: Seconds, refusal: &Refusal, ledger: &mut Ledger) {
        let &Refusal { ticket, retry_after, .. } = refusal;
        if let Some(wait) = retry_after {
            self.pause.obey(now, wait);
        }
        let is_lone = self.refusals.count(ticket.number);
        if ticket.number < self.first_fresh {
            return self.refine_cut(ticket, ledger);
        }
        let is_noise = is_lone && self.refusals.is_noisy();
        if !is_noise && self.blame_concurrency(now, refusal, ledger) {
            return;
        }

        let mark = ledger.mark_before(ticket);
        let is_due = self.pace.is_some_and(|pace| pace.is_due(mark));
        if !is_lone && self.pace.is_some_and(|pace| pace.is_still_shut(mark)) {
            self.concurrency.drop_cap();
            self.back_off(now, refusal, ledger);
        } else if is_lone && refusal.is_explained {
            // The copy of that quota now holds calls back, and knows better than a cut how long for.
            self.first_fresh = ledger.sent;
        } else if !is_lone || retry_after.is_some() || (is_due && !is_noise) {
            self.cut(now, ticket, ledger);
            if retry_after.is_some()
                || self.pace.is_some_and(|pace| !pace.is_measured() || pace.likely_shut_until() > now)
            {
                self.back_off(now, refusal, ledger);
            }
        } else if !is_due {
            self.refusals.count_stray();
        }
    }

    /// A refusal that is the request's own teaches no rate.
    pub fn excuse(&mut self, now: Seconds, ticket: &Ticket) {
        self.withdraw(ticket.number, ticket.weight);
        // As a probe above the cap, it has not passed.
        if self.concurrency.is_probe(ticket.beside) {
            self.concurrency.absorbs(now, ticket, 0.0);
        }
    }

    /// The attempt with this number was counted as taken, but was not.
    pub fn withdraw(&mut self, number: u64, weight: f64) {
        if let Some(pace) = self.pace.as_mut().filter(|_| number < self.after_cut) {
            pace.take_back(weight);
        }
    }

    /// An attempt sent before the lane reacted calls for no new reaction, but it corrects the counts.
    fn refine_cut(&mut self, ticket: &Ticket, ledger: &Ledger) {
        self.withdraw(ticket.number, ticket.weight);
        if ticket.number < self.after_cut {
            self.refusals.count_in_burst();
            self.concurrency.correct(ledger.working_beside(ticket));
        }
    }

    /// Whether the cap on attempts in flight accounts for the refusal, which then leaves the rate alone.
    fn blame_concurrency(&mut self, now: Seconds, refusal: &Refusal, ledger: &Ledger) -> bool {
        let ticket = refusal.ticket;
        let was_paced = self.pace.is_some_and(|pace| pace.has_held_since(ticket.sent_at));
        let was_probe = self.concurrency.is_probe(ticket.beside);
        let is_blamed = (self.concurrency.is_likely() || !was_paced)
            && self.concurrency.absorbs(now, ticket, refusal.retry_after.unwrap_or(0.0));
        // A refused probe is expected. Anything else may be a window that has shut.
        if is_blamed && !was_probe {
            self.pause.start(now, ledger.round());
            self.first_fresh = ledger.sent;
        }
        is_blamed
    }

    fn cut(&mut self, now: Seconds, ticket: &Ticket, ledger: &mut Ledger) {
        let refused = ledger.mark_before(ticket);
        let mark = ledger.mark();
        let burst = f64::from(ticket.burst) + mark.taken - refused.taken;
        match &mut self.pace {
            Some(pace) => pace.cut(burst, mark),
            None => self.pace = Some(Pace::new(now, burst, mark)),
        }
        self.concurrency.cut(now, ledger.working_beside(ticket), ledger.round());
        self.refused_at = refused.at;
        self.first_fresh = ledger.sent;
        self.after_cut = ledger.sent;
        ledger.ran_out_on(ticket);
    }

    /// Pauses before a trial: as long as the provider asks, else longer the longer it has been refusing.
    fn back_off(&mut self, now: Seconds, refusal: &Refusal, ledger: &Ledger) {
        let Some(mut pace) = self.pace else { return };
        let own = self.time_to_trial(now, &pace, ledger);
        let asked = refusal.retry_after.unwrap_or(0.0);
        let wait = if asked > 0.0 { asked } else { own.min(refusal.max_delay) };
        self.pause.start(now, wait);
        // Retry-After is rounded up to a second.
        pace.shut(now + (asked - 1.0).max(0.0), now + wait);
        self.pace = Some(pace);
        self.first_fresh = ledger.sent;
    }

    fn time_to_trial(&self, now: Seconds, pace: &Pace, ledger: &Ledger) -> Seconds {
        let share = if pace.is_large() { TRIAL_BACKOFF.1 } else { TRIAL_BACKOFF.0 };
        let backoff = ((now - self.refused_at) * share).max(pace.likely_shut_until() - now);
        // A sliding window gives calls back one window after they went, and time lost then is lost in every window.
        let since_rush = ledger.rush_began_at.map_or(f64::INFINITY, |at| now - at - 0.5);
        let to_window_end = match since_rush {
            0.0..MINUTE => WINDOW_STEP - since_rush % WINDOW_STEP,
            // A large trial needs more than the first few calls to have come back.
            MINUTE..70.0 => (since_rush - MINUTE).max(1.0),
            _ => backoff,
        };
        backoff.min(to_window_end).max(1.0 / pace.rate())
    }
}
