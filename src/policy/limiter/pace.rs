//! The call rate learned from refusals, for limits that no header shows or that are enforced sooner than a header says.
//!
//! The provider has nothing left at the moment of a refusal, so the calls that it takes between two refusals, over
//! the time between them, are its rate. The lane then sends ever faster than that, since limits also rise.

use serde::{Deserialize, Serialize};

use super::{FORGET, Seconds};

/// The first guess takes the burst that passed for this much time's worth. It is meant to be high: a second refusal
/// soon corrects that, while nothing would correct a low one. Refused trials stretch it up to the second figure.
const GUESS_SPAN: (Seconds, Seconds) = (0.1, 2.5);
/// Where refusals are slow, a high guess costs more, so its span is at least this many round trips.
const GUESS_ROUNDS: f64 = 3.0;
/// A count between refusals is off by up to one, so a rate rests on at least this many calls.
const SAMPLE: f64 = 12.0;
/// The share of the burst that passed which may be saved up and sent together.
const DEPTH_SHARE: f64 = 0.8;
/// The share of that left with the provider after a cut, up to a second's worth, to put off the next refusal.
const SLACK_SHARE: f64 = 0.1;
/// Saved credit is spent at up to this multiple of the rate, or this share of it in a round trip. All that leaves in
/// the round trip after the provider runs out is refused.
const PEAK: (f64, f64) = (1.6, 0.06);
/// How much lateness of a timer the next calls may make up.
const LATENESS: Seconds = 0.01;
/// The share of an advertised rate to send at, since attempts do not arrive with quite the spacing they left with.
const UNDER_ADVERTISED: f64 = 0.995;
/// Probing doubles the rate in this time or this many calls, whichever is longer...
const EAGER: (Seconds, f64) = (1.4, 6.0);
/// ...and, as the same rate keeps being measured, in this share of the time that it has held, up to these.
const PATIENCE: f64 = 0.3;
const PATIENT: (Seconds, f64) = (40.0, 120.0);
/// A provider that was shut from the first call on has shown nothing of its rate, so that guess doubles in this time.
const GROUNDLESS: Seconds = 0.15;
/// Rates within this ratio count as the same.
const SAME_RATE: f64 = 0.85;
/// Keeps the arithmetic finite; a millionfold rate holds nothing back.
const MOST_PROBE: f64 = 1000.0;
/// No window is longer: a provider that stays shut beyond this is having an outage, which says nothing of its rate.
const LONGEST_WINDOW: Seconds = 60.0;

/// A moment at which the provider had nothing left, and the attempts that it had taken by then.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub at: Seconds,
    pub taken: f64,
}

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
        let (calls, time) = (to.taken - from.taken, to.at - from.at);
        if calls < 1.0 || time <= 0.0 {
            return self;
        }
        let kept = self.evidence.min(SAMPLE - calls).max(0.0);
        let rate = ((calls + kept) / (time + kept / self.rate)).min((calls + 1.5) / time);
        let agreement = ((rate / self.rate).min(self.rate / rate) / SAME_RATE).min(1.0);
        Self { rate, evidence: calls + kept, steady_for: (self.steady_for + time) * agreement.powi(3) }
    }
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
    /// The burst that the provider took before earlier cuts.
    earlier_depth: f64,
    credit: f64,
    spaced_until: Seconds,
    at: Seconds,
    held_at: Seconds,
    is_holding: bool,
    /// The last cut, and the time since then in which no call wanted to go.
    cut: Mark,
    idle: Seconds,
    had_outage: bool,
}

impl Pace {
    /// The first cut. `refused` marks the refusal itself, `burst` the attempts just before it, and `mark` the present.
    pub fn new(now: Seconds, refused: Mark, burst: f64, mark: Mark, round: Seconds) -> Self {
        let guess_span = (round * GUESS_ROUNDS).clamp(GUESS_SPAN.0, GUESS_SPAN.1);
        let burst = burst + mark.taken - refused.taken;
        Self {
            estimate: Estimate { rate: burst.max(1.0) / guess_span, evidence: 0.0, steady_for: 0.0 },
            basis: None,
            burst,
            guess_span,
            most: f64::INFINITY,
            probe: 0.0,
            earlier_depth: 0.0,
            credit: -burst * DEPTH_SHARE * SLACK_SHARE,
            spaced_until: now,
            at: now,
            held_at: now,
            is_holding: false,
            cut: mark,
            idle: 0.0,
            had_outage: false,
        }
    }

    pub fn is_measured(&self) -> bool {
        self.estimate.evidence > 0.0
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
        let (rate, depth) =
            (self.sending_rate(), (self.depth().floor() - 1.0) * self.boost() + 1.0 + self.sending_rate() * LATENESS);
        let full_at = self.at + (depth - self.credit).max(0.0) / rate;
        self.idle += (now - full_at.max(blocked_until)).max(0.0);
        if self.is_holding {
            // Only a rate that holds calls back is put to the test.
            let held = (now - self.at.max(blocked_until)).clamp(0.0, (2.0 - self.credit).max(0.0) / rate);
            self.probe += held / self.doubling_time() * self.probe.max(1.0);
            self.probe = self.probe.min(MOST_PROBE).min((self.most / self.estimate.rate).sqrt().max(1.0));
            self.held_at = now;
        }
        self.credit = (self.credit + (now - self.at) * rate).min(depth);
        self.at = now;
        self.is_holding &= self.credit < 1.0;
    }

    pub fn ready_at(&self) -> Seconds {
        (self.at + (1.0 - self.credit) / self.sending_rate()).max(self.spaced_until - LATENESS)
    }

    /// A call is waiting, and not for a slot.
    pub fn feel_demand(&mut self) {
        self.is_holding = self.credit < 1.0;
    }

    pub fn has_held_since(&self, at: Seconds) -> bool {
        self.held_at >= at
    }

    pub fn send(&mut self, round: Seconds) {
        let peak = (self.sending_rate() * PEAK.0).max(self.depth() * PEAK.1 / round);
        self.spaced_until = self.spaced_until.max(self.at) + 1.0 / peak;
        self.credit -= 1.0;
    }

    /// Whether the lane has outrun the learned rate, so that a refusal is no surprise.
    pub fn is_due(&self, refused: Mark) -> bool {
        let has_outrun = refused.taken - self.cut.taken + 2.0 >= (refused.at - self.cut.at) * self.rate() * 0.98;
        self.is_measured() && self.has_held_since(refused.at) && has_outrun
    }

    /// Whether the provider has taken nothing since the cut, but for the few that reordering may miscount.
    pub fn is_still_shut(&self, refused: Mark) -> bool {
        refused.taken - self.cut.taken < (self.depth() * 0.02).max(1.0)
    }

    /// The first refusal of a later burst of them.
    pub fn cut(&mut self, refused: Mark, burst: f64, mark: Mark) {
        let unspent = if self.is_measured() { self.credit.max(0.0).floor() } else { 0.0 };
        self.earlier_depth = self.depth() - unspent;
        self.burst = burst + mark.taken - refused.taken;
        let was_busy = !std::mem::take(&mut self.had_outage) && self.idle < ((mark.at - self.cut.at) / 5.0).max(1.0);
        self.basis = was_busy.then_some((self.estimate, self.cut));
        (self.cut, self.idle, self.probe, self.held_at) = (mark, 0.0, 0.0, self.at);
        self.measure();
        self.spaced_until = self.at;
        // A provider that takes one call at a time saves up nothing, and the refused call came only a little early.
        self.credit = if self.depth() < 2.0 { 0.7 } else { -(self.depth() * SLACK_SHARE).min(self.rate().max(1.0)) };
    }

    /// An attempt sent before the cut, and counted as taken, was refused too.
    pub fn take_back(&mut self) {
        self.cut.taken -= 1.0;
        self.burst -= 1.0;
        self.measure();
    }

    /// The provider gave no more than this by `mark`, so a guess spreads it over the time since the cut.
    pub fn stretch_guess(&mut self, mark: Mark) {
        if !self.is_measured() {
            let time = (mark.at - self.cut.at).max(GUESS_SPAN.0);
            let guess =
                self.burst.max(GUESS_SPAN.1) / time.min(GUESS_SPAN.1) + (mark.taken - self.cut.taken).max(0.0) / time;
            self.guess_span = self.guess_span.max(self.burst.max(1.0) / guess);
            self.measure();
        }
    }

    fn measure(&mut self) {
        if let Some((earlier, from)) = self.basis {
            self.estimate = earlier.updated(from, self.cut);
        }
        if !self.is_measured() {
            self.estimate.rate = self.burst.max(1.0) / self.guess_span;
        }
    }

    fn depth(&self) -> f64 {
        (self.burst * DEPTH_SHARE).max(self.earlier_depth).max(1.0)
    }

    /// The provider has taken nothing from the cut to `known_until`, and is next tried at `until`. Credit builds
    /// meanwhile, for a window that opens all at once.
    pub fn shut(&mut self, known_until: Seconds, until: Seconds) {
        self.stretch_guess(Mark { at: until, ..self.cut });
        if self.is_measured() {
            // A window is at least as long as it stays shut.
            let most = self.estimate.evidence.max(self.burst) / (known_until - self.cut.at).min(LONGEST_WINDOW);
            self.estimate.rate = self.estimate.rate.min(most);
        }
        self.had_outage = until - self.cut.at > 2.0 * LONGEST_WINDOW;
        // The pause alone times the next trial.
        self.credit = self.credit.max(1.0 - (until - self.at) * self.sending_rate());
        self.held_at = self.at;
    }

    fn boost(&self) -> f64 {
        1.0 + self.probe * self.probe
    }

    fn sending_rate(&self) -> f64 {
        (self.estimate.rate * self.boost()).min(self.most)
    }

    fn doubling_time(&self) -> Seconds {
        if !self.is_measured() {
            return if self.cut.taken < 1.0 { GROUNDLESS } else { EAGER.0 };
        }
        let longer = |(time, calls): (Seconds, f64)| time.max(calls / self.sending_rate());
        (self.estimate.steady_for * PATIENCE / self.boost()).min(longer(PATIENT)).max(longer(EAGER))
    }
}
