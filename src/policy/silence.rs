//! A provider that takes calls and answers none looks just like one that is writing long answers. One tiny question
//! tells which, and this decides when to ask it.

use std::time::{Duration, Instant};

use super::latency::Latency;
use super::timeout::overdue_after;

/// A call must itself have waited this long, since the one that began the quiet may have been aborted long ago.
const OWN_WAIT: Duration = Duration::from_secs(1);
/// The least and the most time from one question to the next. It doubles in between.
const REST: (Duration, Duration) = (Duration::from_secs(4), Duration::from_secs(30));
/// After this long without a question, the rests start short again.
const FORGET: Duration = Duration::from_secs(300);

/// How long a client puts up with quiet at most: before it asks, and again for the answer.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance(Duration);

impl Tolerance {
    /// Both together last about as long as its calls may wait, and from 10 to 30 s.
    pub fn of(max_wait: Duration) -> Self {
        Self((max_wait / 2).clamp(Duration::from_secs(5), Duration::from_secs(15)))
    }

    pub fn given(self, latency: Option<Latency>) -> Duration {
        overdue_after(latency).min(self.0)
    }
}

#[derive(Debug, Default)]
pub struct Silence {
    /// Since when attempts have been out with nothing heard.
    quiet_since: Option<Instant>,
    heard_at: Option<Instant>,
    /// Set while a question is out.
    asked_at: Option<Instant>,
    next_question: Option<Instant>,
    rest: Duration,
    /// When a question last went unanswered, unless something was heard since.
    found_at: Option<Instant>,
}

impl Silence {
    pub fn is_silent(&self) -> bool {
        self.found_at.is_some()
    }

    pub fn found_at(&self) -> Option<Instant> {
        self.found_at
    }

    pub fn sent(&mut self, now: Instant) {
        self.quiet_since.get_or_insert(now);
    }

    /// An answer, a stream's first content or a refusal.
    pub fn heard(&mut self, now: Instant) {
        self.quiet_since = None;
        self.heard_at = Some(now);
        self.found_at = None;
    }

    /// When a call that was sent at `sent_at` and is still waiting has reason to `ask`.
    pub fn question_at(&self, sent_at: Instant, tolerance: Duration) -> Instant {
        let since = self.heard_at.max(Some(self.quiet_since.map_or(sent_at, |since| since.min(sent_at))));
        let overdue = (since.unwrap_or(sent_at) + tolerance).max(sent_at + OWN_WAIT);
        let free = self.asked_at.map(|at| at + tolerance).max(self.next_question);
        free.map_or(overdue, |free| overdue.max(free))
    }

    pub fn may_ask(&self, now: Instant) -> bool {
        self.asked_at.is_none() && self.next_question.is_none_or(|at| now >= at)
    }

    /// True if the question is to be sent now. `answered` must follow.
    pub fn ask(&mut self, now: Instant) -> bool {
        if !self.may_ask(now) {
            return false;
        }
        if self.next_question.is_some_and(|at| now > at + FORGET) {
            self.rest = Duration::ZERO;
        }
        self.asked_at = Some(now);
        true
    }

    /// `None` if the question could not be sent.
    pub fn answered(&mut self, now: Instant, is_alive: Option<bool>) {
        let asked_at = self.asked_at.take();
        match is_alive {
            Some(true) => self.heard(now),
            Some(false) if self.heard_at < asked_at => {
                if !self.is_silent() {
                    self.rest = Duration::ZERO;
                }
                self.found_at = Some(now);
            }
            _ => {}
        }
        self.rest = (self.rest * 2).clamp(REST.0, REST.1);
        self.next_question = Some(now + self.rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_lone_realtime_call_finds_silence_in_ten_seconds_and_any_reply_ends_it() {
        let (start, mut silence) = (Instant::now(), Silence::default());
        let tolerance = Tolerance::of(SECOND * 10).given(None);
        silence.sent(start);
        let asked = silence.question_at(start, tolerance);
        assert!(silence.ask(asked) && !silence.ask(asked));
        silence.answered(asked + tolerance, Some(false));
        assert_eq!((silence.is_silent(), asked + tolerance - start), (true, SECOND * 10));
        silence.heard(start + SECOND * 11);
        assert!(!silence.is_silent());
    }

    #[test]
    fn a_provider_that_answers_others_meanwhile_is_not_asked_or_not_judged() {
        let (start, mut silence) = (Instant::now(), Silence::default());
        silence.sent(start);
        silence.heard(start + SECOND * 4);
        assert_eq!(silence.question_at(start, SECOND * 5) - start, SECOND * 9);
        assert!(silence.ask(start + SECOND * 9));
        silence.heard(start + SECOND * 10);
        silence.answered(start + SECOND * 14, Some(false));
        assert!(!silence.is_silent());
    }

    #[test]
    fn a_long_answer_draws_ever_rarer_questions() {
        let (start, mut silence) = (Instant::now(), Silence::default());
        silence.sent(start);
        let asked = [(); 6].map(|()| {
            let now = silence.question_at(start, SECOND * 5);
            assert!(silence.ask(now));
            silence.answered(now, Some(true));
            (now - start).as_secs()
        });
        assert_eq!(asked, [5, 10, 18, 34, 64, 94]);
    }
}
