//! The call rate learned from refusals, for limits that no header shows or that are enforced sooner than a header says.
//!
//! The provider has nothing left at the moment of a refusal, so the calls that it takes between two refusals, over
//! the time between them, are its rate. The lane then sends ever faster than that, since limits also rise.

use super::{FORGET, Seconds};

/// The first guess takes the burst that passed for this much time's worth. It is meant to be high: a second refusal
/// soon corrects that, while nothing would correct a low one. Refused trials stretch it up to the second figure.
const GUESS_SPAN: (Seconds, Seconds) = (0.1, 2.5);
/// A count between refusals is off by up to one, so a rate rests on at least this many calls.
const SAMPLE: f64 = 12.0;
/// The share of the burst that passed which may be saved up and sent together.
const DEPTH_SHARE: f64 = 0.8;
/// The share of that left with the provider after a cut, up to a second's worth, to put off the next refusal.
const SLACK_SHARE: f64 = 0.1;
/// Probing doubles the rate in this time or this many calls, whichever is longer...
const EAGER: (Seconds, f64) = (1.4, 6.0);
/// ...and, as the same rate keeps being measured, in this share of the time that it has held, up to these.
const PATIENCE: f64 = 0.3;
const PATIENT: (Seconds, f64) = (30.0, 60.0);
/// No window is longer: a provider that stays shut beyond this is having an outage, which says nothing of its rate.
const LONGEST_WINDOW: Seconds = 60.0;

/// A refusal: when its attempt was sent, and how many the provider had taken by then.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub at: Seconds,
    pub taken: f64,
    /// Attempts sent in about the second before it.
    pub burst: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Calls a second.
    rate: f64,
    /// The calls that `rate` was measured over; 0 while it is a guess.
    evidence: f64,
    /// How long `rate` has stayed about the same.
    steady_for: Seconds,
    /// The advertised rate, which probing does not pass.
    most: f64,
    /// The lane sends at `rate * (1 + probe²)`.
    probe: f64,
    depth: f64,
    credit: f64,
    at: Seconds,
    held_at: Seconds,
    is_holding: bool,
    /// The last cut, and the time since then that tells nothing: without demand, or deep in an outage.
    cut: Mark,
    idle: Seconds,
}

impl Pace {
    pub fn new(now: Seconds, mark: Mark) -> Self {
        let depth = (mark.burst * DEPTH_SHARE).max(1.0);
        Self {
            rate: mark.burst.max(1.0) / GUESS_SPAN.0,
            evidence: 0.0,
            steady_for: 0.0,
            most: f64::INFINITY,
            probe: 0.0,
            depth,
            credit: -depth * SLACK_SHARE,
            at: now,
            held_at: now,
            is_holding: false,
            cut: mark,
            idle: 0.0,
        }
    }

    pub fn is_measured(&self) -> bool {
        self.evidence > 0.0
    }

    pub fn is_forgotten(&self, now: Seconds) -> bool {
        now - self.held_at > FORGET
    }

    /// Calls a second, without probing.
    pub fn rate(&self) -> f64 {
        self.rate.min(self.most)
    }

    pub fn advance(&mut self, now: Seconds, paused_until: Seconds, advertised: Option<f64>) {
        self.most = advertised.unwrap_or(f64::INFINITY);
        let (rate, depth) = (self.sending_rate(), self.depth * self.boost() + 1.0);
        let full_at = self.at + (depth - self.credit).max(0.0) / rate;
        self.idle += (now - full_at.max(paused_until)).max(0.0);
        if self.is_holding {
            // Only a rate that holds calls back is put to the test.
            let held = (now - self.at.max(paused_until)).clamp(0.0, (2.0 - self.credit).max(0.0) / rate);
            self.probe += held / self.doubling_time();
            self.held_at = now;
        }
        self.credit = (self.credit + (now - self.at) * rate).min(depth);
        self.at = now;
        self.is_holding &= self.credit < 1.0;
    }

    /// When the next call may go. Asking shows that one is waiting.
    pub fn ask(&mut self) -> Seconds {
        self.is_holding = self.credit < 1.0;
        self.at + (1.0 - self.credit) / self.sending_rate()
    }

    pub fn send(&mut self) {
        self.credit -= 1.0;
    }

    /// Whether the lane has outrun the learned rate, so that a refusal is no surprise.
    pub fn is_due(&self, mark: Mark) -> bool {
        self.is_measured() && mark.taken - self.cut.taken >= (mark.at - self.cut.at) * self.rate()
    }

    /// The first refusal of a new burst of them.
    pub fn cut(&mut self, mark: Mark) {
        let (calls, time) = (mark.taken - self.cut.taken, mark.at - self.cut.at);
        let unspent = if self.is_measured() { self.credit.max(0.0) } else { 0.0 };
        self.depth = (self.depth - unspent).max(mark.burst * DEPTH_SHARE).max(1.0);
        let was_busy = self.idle < (time / 5.0).max(1.0);
        if was_busy && calls >= 1.0 && time > 0.0 {
            let kept = self.evidence.min(SAMPLE - calls).max(0.0);
            let rate = (calls + kept) / (time + kept / self.rate);
            let agreement = (rate / self.rate).min(self.rate / rate);
            self.steady_for = (self.steady_for + time) * agreement.powi(2);
            (self.rate, self.evidence) = (rate, calls + kept);
        }
        self.credit = -(self.depth * SLACK_SHARE).min(self.rate());
        (self.cut, self.idle, self.probe, self.held_at) = (mark, 0.0, 0.0, self.at);
    }

    /// A later refusal of the same burst. Where they are slow to return, enough calls pass among them to show the rate.
    pub fn refine(&mut self, mark: Mark) {
        let (calls, time) = (mark.taken - self.cut.taken, mark.at - self.cut.at);
        if self.evidence < calls && calls >= SAMPLE / 2.0 && time > GUESS_SPAN.0 {
            (self.rate, self.evidence) = (calls / time, calls);
        }
    }

    /// The provider takes nothing before `until`. Credit builds meanwhile, for a window that opens all at once.
    pub fn shut_until(&mut self, until: Seconds) {
        let shut_for = until - self.cut.at;
        if !self.is_measured() {
            self.rate = self.rate.min(self.cut.burst.max(GUESS_SPAN.1) / shut_for.clamp(GUESS_SPAN.0, GUESS_SPAN.1));
        }
        if shut_for > 2.0 * LONGEST_WINDOW {
            self.idle = shut_for;
        }
        // The pause alone times the next trial.
        self.credit = self.credit.max(1.0 - (until - self.at) * self.sending_rate());
        self.held_at = self.at;
    }

    fn boost(&self) -> f64 {
        1.0 + self.probe * self.probe
    }

    fn sending_rate(&self) -> f64 {
        (self.rate * self.boost()).min(self.most)
    }

    fn doubling_time(&self) -> Seconds {
        if !self.is_measured() {
            return EAGER.0;
        }
        let longer = |(time, calls): (Seconds, f64)| time.max(calls / self.sending_rate());
        (self.steady_for * PATIENCE / self.boost()).min(longer(PATIENT)).max(longer(EAGER))
    }
}
