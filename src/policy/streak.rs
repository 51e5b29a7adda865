//! Some requests draw a 429 whatever the limit. At the head of the line, one would be every trial and keep its lane
//! paused for all. This tells such a request from one that is merely unlucky.

use std::time::{Duration, Instant};

/// A prompt of this many tokens may be refused by a token limit that lets smaller ones through.
const LARGE_PROMPT: u32 = 1000;
/// A limit by the minute has room for any call after this long.
const LIMIT_CLEARS: Duration = Duration::from_secs(65);
/// Chance alone seldom refuses one call this often in a row while others pass.
const UNLUCKY: u8 = 3;

/// A lane's replies so far. The counts wrap.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReplyCounts {
    pub refused: u32,
    pub accepted: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Suspicion {
    None,
    /// No limit is in sight, as nobody else is refused or waiting. But nobody else has been answered either.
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
    length: u8,
    /// As they stood after its latest.
    counts: ReplyCounts,
    /// Others have passed, and nobody else has been refused since.
    is_overtaken: bool,
}

impl Streak {
    /// `counts` include this refusal.
    pub fn extend(
        streak: &mut Option<Self>,
        now: Instant,
        counts: ReplyCounts,
        others_wait: bool,
        prompt_tokens: u32,
    ) -> Refused {
        let Some(streak) = streak else {
            *streak = Some(Self { since: now, length: 1, counts, is_overtaken: false });
            return Refused { teaches: true, suspicion: Suspicion::None };
        };
        let is_only_one = counts.refused == streak.counts.refused.wrapping_add(1);
        let others_passed = counts.accepted != streak.counts.accepted;
        let teaches = !(is_only_one || (others_passed && streak.length >= UNLUCKY));
        streak.is_overtaken = !teaches && (others_passed || streak.is_overtaken);
        streak.length = streak.length.saturating_add(1);
        streak.counts = counts;

        let may_be_a_limit = others_wait || (prompt_tokens >= LARGE_PROMPT && now < streak.since + LIMIT_CLEARS);
        let suspicion = match streak.is_overtaken {
            _ if teaches || may_be_a_limit => Suspicion::None,
            true => Suspicion::Proven,
            false => Suspicion::Alone,
        };
        Refused { teaches, suspicion }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `x` is a 429 for the call, `o` one for another and `+` another's answer, each ten seconds after the last.
    /// Gives a letter for each `x`: it teaches, or is the call's own with no suspicion, alone or proven.
    fn judged(replies: &str, others_wait: bool, prompt_tokens: u32) -> String {
        let (start, mut counts, mut streak) = (Instant::now(), ReplyCounts::default(), None);
        let mut letters = String::new();
        for (reply, step) in replies.chars().zip(0..) {
            counts.accepted += u32::from(reply == '+');
            counts.refused += u32::from(reply != '+');
            if reply == 'x' {
                let now = start + Duration::from_secs(10) * step;
                letters.push(match Streak::extend(&mut streak, now, counts, others_wait, prompt_tokens) {
                    Refused { teaches: true, .. } => 't',
                    Refused { suspicion: Suspicion::None, .. } => 'n',
                    Refused { suspicion: Suspicion::Alone, .. } => 'a',
                    Refused { suspicion: Suspicion::Proven, .. } => 'p',
                });
            }
        }
        letters
    }

    #[test]
    fn a_call_is_suspected_only_while_others_are_not_refused_too() {
        assert_eq!(judged("xoxoxox", false, 20), "tttt");
        assert_eq!(judged("xxx+xx", false, 20), "taapp");
        assert_eq!(judged("x+xox", false, 20), "tpt");
    }

    #[test]
    fn two_such_calls_do_not_vouch_for_each_other_for_long() {
        assert_eq!(judged("xo+xo+xo+xo+x", false, 20), "tttpp");
    }

    #[test]
    fn a_call_that_a_limit_may_explain_is_never_proven() {
        assert_eq!(judged("x+x+x+x", true, 20), "tnnn");
        assert_eq!(judged("x+x+x+x+x", false, 50_000), "tnnnp");
    }
}
