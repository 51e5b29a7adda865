//! Some requests draw a 429 whatever the limit. At the head of the line, one would be every trial and keep its lane
//! paused for all. This tells such a request from one that is merely unlucky.

use std::time::{Duration, Instant};

/// A prompt of this many tokens may be refused by a token limit that lets smaller ones through.
const LARGE_PROMPT: u32 = 1000;
/// A limit by the minute has room for any call after this long.
const LIMIT_CLEARS: Duration = Duration::from_secs(65);
/// Chance alone seldom refuses one call this often in a row while others pass.
pub const UNLUCKY: u8 = 3;

/// A lane's replies so far. Attempts are numbered in the order of sending.
#[derive(Clone, Copy, Debug, Default)]
pub struct Replies {
    pub refusals: u64,
    pub newest_accepted: u64,
}

/// A 429, and how things stood in its lane.
pub struct Refusal {
    pub attempt: u64,
    pub prompt_tokens: u32,
    /// With this one.
    pub replies: Replies,
    /// Calls with no long streak of their own.
    pub others_wait: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Suspicion {
    None,
    /// It keeps being refused, and no other call shows whether that is a limit.
    Alone,
    /// Others pass, and it alone does not.
    Proven,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Refused {
    /// The 429 tells the lane something about its limit.
    pub teaches: bool,
    pub suspicion: Suspicion,
}

/// One call's 429s in one lane.
#[derive(Clone, Copy, Debug)]
pub struct Streak {
    since: Instant,
    first_attempt: u64,
    length: u8,
    /// As they stood at its latest.
    replies: Replies,
}

impl Streak {
    pub fn length(&self) -> u8 {
        self.length
    }

    pub fn extend(streak: &mut Option<Self>, now: Instant, refusal: &Refusal) -> Refused {
        let replies = refusal.replies;
        let Some(streak) = streak else {
            *streak = Some(Self { since: now, first_attempt: refusal.attempt, length: 1, replies });
            return Refused { teaches: true, suspicion: Suspicion::None };
        };
        let is_only_one = replies.refusals == streak.replies.refusals + 1;
        // Answers take seconds, so those that arrive now may have been sent before the limit was reached.
        let is_overtaken = replies.newest_accepted > streak.first_attempt;
        let others_pass = is_overtaken && replies.newest_accepted > streak.replies.newest_accepted;
        let is_long = streak.length >= UNLUCKY;
        let has_outlasted_limits = now >= streak.since + LIMIT_CLEARS;
        let may_be_too_large = refusal.prompt_tokens >= LARGE_PROMPT && !has_outlasted_limits;
        let is_left_behind = is_overtaken && !may_be_too_large && streak.length >= UNLUCKY - 1;
        streak.length = streak.length.saturating_add(1);
        streak.replies = replies;

        let teaches = !(is_only_one || is_left_behind || (is_long && (is_overtaken || !refusal.others_wait)));
        let suspicion = match () {
            () if !is_long || may_be_too_large => Suspicion::None,
            () if !others_pass => Suspicion::Alone,
            () if refusal.others_wait => Suspicion::None,
            () => Suspicion::Proven,
        };
        Refused { teaches, suspicion }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `x` is a 429 for the call, `o` one for another, `+` another's answer and `.` one that was sent long before,
    /// each ten seconds after the last. Gives a letter for each `x`: no suspicion, alone or proven, in upper case if
    /// it teaches the lane.
    fn judged(story: &str, others_wait: bool, prompt_tokens: u32) -> String {
        let (start, mut replies, mut streak) = (Instant::now(), Replies::default(), None);
        let mut letters = String::new();
        for (reply, step) in story.chars().zip(0..) {
            let attempt = 100 + u64::from(step);
            match reply {
                '+' => replies.newest_accepted = attempt,
                '.' => replies.newest_accepted += 1,
                _ => replies.refusals += 1,
            }
            if reply == 'x' {
                let refusal = Refusal { attempt, prompt_tokens, replies, others_wait };
                let refused = Streak::extend(&mut streak, start + Duration::from_secs(10) * step, &refusal);
                let letter = ['n', 'a', 'p'][refused.suspicion as usize];
                letters.push(if refused.teaches { letter.to_ascii_uppercase() } else { letter });
            }
        }
        letters
    }

    #[test]
    fn a_call_is_proven_only_by_later_calls_that_pass() {
        assert_eq!(judged("x+x+x+x+x", false, 20), "Nnnpp");
        assert_eq!(judged("x.x.x.x.x", false, 20), "Nnnaa");
        assert_eq!(judged("x+xxxx", false, 20), "Nnnaa");
    }

    #[test]
    fn two_such_calls_do_not_vouch_for_each_other_for_long() {
        assert_eq!(judged("xo+xo+xo+xo+x", false, 20), "NNnpp");
        assert_eq!(judged("xoxoxoxo+xox", false, 20), "NNNapa");
        assert_eq!(judged("xoxoxoxox", true, 20), "NNNAA");
    }

    #[test]
    fn a_call_that_a_limit_may_explain_is_not_suspected() {
        assert_eq!(judged("x+x+x+x+x+x", true, 20), "Nnnnnn");
        assert_eq!(judged("x+x+x+x+x", false, 50_000), "Nnnnp");
    }
}
