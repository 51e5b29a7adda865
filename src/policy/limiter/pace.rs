//! The rate learned from refusals, for limits that no header shows or that are enforced sooner than a header says.
//!
//! The provider has nothing left at the moment of a refusal, so the calls that it takes between two refusals, over
//! the time between them, are its rate. The lane then sends ever faster than that, since limits also rise. Where the
//! limit counts tokens, a "call" here is the tokens of a usual one.

use serde::{Deserialize, Serialize};

use super::ledger::{MANY_CALLS, Mark};
use super::time::{FORGET, LATENESS, MINUTE, Seconds};

/// The first guess takes the burst that passed for this much time's worth. It is meant to be high: a second refusal
/// soon corrects that, while nothing would correct a low one. Refused trials stretch it up to the second figure.
const GUESS_SPAN: (Seconds, Seconds) = (0.1, 2.5);
/// A count between refusals is off by up to one, so a rate rests on at least this many calls.
const SAMPLE: f64 = 12.0;
/// The share of the burst that passed which may be saved up and sent together.
const DEPTH_SHARE: f64 = 0.8;
/// The share of that left with the provider after a cut, up to a second's worth, to put off the next refusal.
const SLACK_SHARE: f64 = 0.1;
/// Saved credit is spent at up to this multiple of the rate, or this share of it in a round trip. All that leaves in
/// the round trip after the provider runs out is refused.
const PEAK: (f64, f64) = (1.6, 0.06);
/// The share of an advertised rate to send at, since attempts do not arrive with quite the spacing they left with.
const UNDER_ADVERTISED: f64 = 0.995;
/// Probing doubles the rate in this time or this many calls, whichever is longer...
const EAGER: (Seconds, f64) = (1.4, 6.0);
/// ...and, as the same rate keeps being measured, in this share of the time that it has held, up to these.
const PATIENCE: f64 = 0.3;
const PATIENT: (Seconds, f64) = (60.0, 120.0);
/// A provider that was shut from the first call on has shown nothing of its rate, so that guess doubles in this time.
const GROUNDLESS: Seconds = 0.15;
/// Rates within this ratio count as the same.
const SAME_RATE: f64 = 0.85;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Estimate {
    /// Calls a second.
    rate: f64,
    /// The calls that it was measured over; 0 for a guess.
    evidence: f64,
    /// How long it has stayed about the same.
    steady_for: Seconds,
}

impl Estimate {
    fn updated(self, from: Mark, to: Mark) -> Self {
        let calls = to.taken - from.taken;
        let time = to.at - from.at;
        if calls < 0.5 || time <= 0.0 {
            return self;
        }
        let kept = self.evidence.min(SAMPLE - calls).max(0.0);
        let rate = (calls + kept) / (time + kept / self.rate);
        let agreement = likeness(rate, self.rate);
        let steady_for = ((self.steady_for + time) * agreement.powi(3)).min(PATIENT.0.max(PATIENT.1 / rate) / PATIENCE);
        Self { rate, evidence: calls + kept, steady_for }
    }
}

/// The calls that the provider took between two cuts, and how long it was then seen to take none.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Run {
    calls: f64,
    shut_for: Seconds,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pace {
    estimate: Estimate,
    /// What the last cut measured from, kept because the rest of its refusals are still to come.
    basis: Option<(Estimate, Mark)>,
    /// Attempts taken in about the second before the last cut.
    burst: f64,
    /// The time that a guess takes that burst to be worth.
    guess_span: Seconds,
    /// The advertised rate, which probing does not pass.
    most: f64,
    /// The lane sends at `rate * (1 + probe²)`.
    probe: f64,
    /// The most that the provider has been seen to take together, the last burst aside.
    earlier_depth: f64,
    credit: f64,
    /// The credit that the waiting call needs.
    need: f64,
    spaced_until: Seconds,
    at: Seconds,
    held_at: Seconds,
    is_holding: bool,
    /// The last cut, and the time since then in which no call wanted to go.
    cut: Mark,
    idle: Seconds,
    /// The run of calls that the last cut ended, and the one before.
    run: Run,
    earlier_run: Run,
}

impl Pace {
    /// The first cut, at `mark`, after the provider took a `burst` of calls.
    pub fn new(now: Seconds, burst: f64, mark: Mark) -> Self {
        Self {
            estimate: Estimate { rate: burst.max(1.0) / GUESS_SPAN.0, evidence: 0.0, steady_for: 0.0 },
            basis: None,
            burst,
            guess_span: GUESS_SPAN.0,
            most: f64::INFINITY,
            probe: 0.0,
            earlier_depth: 0.0,
            credit: 0.0,
            need: 1.0,
            spaced_until: now,
            at: now,
            held_at: now,
            is_holding: false,
            cut: mark,
            idle: 0.0,
            run: Run { calls: burst, shut_for: 0.0 },
            earlier_run: Run::default(),
        }
    }

    pub fn is_measured(&self) -> bool {
        self.estimate.evidence > 0.0
    }

    /// Whether a few refused trials are little beside what the provider takes between two refusals.
    pub fn is_large(&self) -> bool {
        self.estimate.evidence.max(self.burst) > MANY_CALLS as f64
    }

    /// The rate, unless it is only a guess.
    pub fn known_rate(&self) -> Option<f64> {
        (self.is_measured() || self.most.is_finite()).then(|| self.rate())
    }

    pub fn is_forgotten(&self, now: Seconds) -> bool {
        now - self.held_at > FORGET || self.idle > FORGET
    }

    /// Calls a second, without probing.
    pub fn rate(&self) -> f64 {
        self.estimate.rate.min(self.most)
    }

    /// Up to `blocked_until`, something else held calls back.
    pub fn advance(&mut self, now: Seconds, blocked_until: Seconds, advertised: Option<f64>) {
        self.most = advertised.map_or(f64::INFINITY, |rate| rate * UNDER_ADVERTISED);
        let rate = self.sending_rate();
        let depth = self.depth().floor().max(self.need) + rate * LATENESS;
        let full_at = self.at + (depth - self.credit).max(0.0) / rate;
        self.idle += (now - full_at.max(blocked_until)).max(0.0);
        if self.is_holding {
            // Only a rate that holds calls back is put to the test.
            let held = (now - self.at.max(blocked_until)).clamp(0.0, (self.need + 1.0 - self.credit).max(0.0) / rate);
            // A millionfold rate holds nothing back, and keeps the arithmetic finite.
            self.probe = (self.probe + held / self.doubling_time() * self.probe.max(1.0)).min(1e3);
            self.held_at = now;
        }
        self.credit = (self.credit + (now - self.at) * rate).min(depth);
        self.at = now;
        self.is_holding &= self.credit < self.need;
    }

    pub fn ready_at(&self) -> Seconds {
        (self.at + (self.need - self.credit) / self.sending_rate()).max(self.spaced_until - LATENESS)
    }

    /// A call of this weight is waiting, and not for a slot. One that outweighs any burst so far goes partly on credit.
    pub fn feel_demand(&mut self, weight: f64) {
        self.need = weight.min(self.depth());
        self.is_holding = self.credit < self.need;
    }

    pub fn has_held_since(&self, at: Seconds) -> bool {
        self.held_at >= at
    }

    pub fn send(&mut self, weight: f64, round: Seconds) {
        let peak = (self.sending_rate() * PEAK.0).max(self.depth() * PEAK.1 / round);
        self.spaced_until = self.spaced_until.max(self.at) + self.need / peak;
        // A call that seems larger than the whole limit was not counted as we think, or was refused.
        self.credit -= if weight < self.rate() * MINUTE { weight } else { self.need };
    }

    /// Whether the lane has outrun the learned rate, so that a refusal is no surprise.
    pub fn is_due(&self, refused: Mark) -> bool {
        let has_outrun = refused.taken - self.cut.taken + 2.0 >= (refused.at - self.cut.at) * self.rate() * 0.98;
        self.is_measured() && self.has_held_since(refused.at) && has_outrun
    }

    /// Whether the provider has taken nothing since the cut, but for the few that reordering may miscount, or
    /// the small ones that fit into what a window of tokens has left.
    pub fn is_still_shut(&self, refused: Mark) -> bool {
        let share = if self.run.shut_for.max(self.earlier_run.shut_for) > 1.0 { 0.15 } else { 0.02 };
        refused.taken - self.cut.taken < (self.depth() * share).max(0.99)
    }

    /// A provider that has twice run out after as many calls has a window, and will stay shut about as long again.
    pub fn likely_shut_until(&self) -> Seconds {
        let is_repeat = likeness(self.run.calls, self.earlier_run.calls) >= 1.0;
        if is_repeat { self.cut.at + self.earlier_run.shut_for } else { 0.0 }
    }

    /// The first refusal of a later burst of them.
    pub fn cut(&mut self, burst: f64, mark: Mark) {
        self.earlier_depth = self.depth();
        self.burst = burst;
        let was_busy = self.idle < ((mark.at - self.cut.at) / 5.0).max(1.0);
        self.basis = was_busy.then_some((self.estimate, self.cut));
        self.earlier_run = self.run;
        self.run = Run { calls: mark.taken - self.cut.taken, shut_for: 0.0 };
        self.cut = mark;
        self.idle = 0.0;
        self.probe = 0.0;
        self.held_at = self.at;
        self.spaced_until = self.at;
        self.measure();
        // A provider that takes one call at a time saves up nothing, and the refused call came only a little early.
        self.credit = if self.depth() < 2.0 { 0.7 } else { -(self.depth() * SLACK_SHARE).min(self.rate().max(1.0)) };
    }

    /// An attempt sent before the cut, and counted as taken, was refused too.
    pub fn take_back(&mut self, weight: f64) {
        self.cut.taken -= weight;
        self.burst -= weight;
        self.run.calls -= weight;
        self.measure();
    }

    /// The provider gave little more than the burst until then, so a guess spreads it over the time since the cut.
    pub fn stretch_guess(&mut self, until: Seconds) {
        self.guess_span = self.guess_span.max(until - self.cut.at).min(GUESS_SPAN.1);
        self.measure();
    }

    /// The provider takes nothing from the cut to `known_until`, and is next tried at `until`.
    pub fn shut(&mut self, known_until: Seconds, until: Seconds) {
        self.stretch_guess(until);
        self.run.shut_for = (known_until - self.cut.at).min(MINUTE);
        // Only a window stays shut for long, and it opens with room for about all that it took last time.
        let window = (2.0 * self.rate() * (known_until - self.cut.at)).min(self.estimate.evidence * SAME_RATE);
        let window = if self.is_large() { window } else { 0.0 };
        self.earlier_depth = self.earlier_depth.max(window);
        // The pause alone times the next trial.
        self.credit = self.credit.max(window.max(self.need) - (until - self.at) * self.sending_rate());
        self.held_at = self.at;
    }

    fn measure(&mut self) {
        if let Some((earlier, from)) = self.basis {
            self.estimate = earlier.updated(from, self.cut);
        }
        if !self.is_measured() {
            self.estimate.rate = self.burst.max(GUESS_SPAN.1) / self.guess_span;
        }
    }

    fn depth(&self) -> f64 {
        (self.burst * DEPTH_SHARE).max(self.earlier_depth).max(1.0)
    }

    fn sending_rate(&self) -> f64 {
        (self.estimate.rate * (1.0 + self.probe * self.probe)).min(self.most)
    }

    fn doubling_time(&self) -> Seconds {
        if !self.is_measured() {
            return if self.cut.taken < 0.5 { GROUNDLESS } else { EAGER.0 };
        }
        (self.estimate.steady_for * PATIENCE).max(EAGER.0).max(EAGER.1 / self.sending_rate())
    }
}

/// 1 for figures that count as the same, and less the further apart they are.
fn likeness(a: f64, b: f64) -> f64 {
    (a.min(b) / a.max(b).max(f64::MIN_POSITIVE) / SAME_RATE).clamp(0.0, 1.0)
}
