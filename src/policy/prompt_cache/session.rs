//! Where a session was last answered, and how long its next call waits for that provider.

use std::time::Duration;

use super::prefix::{LaneId, Prefix};

/// A miss of the whole prompt costs as much as nine turns that hit. It is worth the time of this many answers.
const ANSWERS_PER_MISS: f64 = 2.0;
/// Or, where answers are quick, a second for so many tokens: about what reading them anew would take.
const PREFILL_PER_SECOND: f64 = 5000.0;
/// Well within the life of a cache entry.
const LONGEST_STAY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LastTurn {
    pub lane: LaneId,
    /// Of its whole prompt.
    pub hash: u64,
    /// The tokens of that which the lane has cached.
    pub held: u32,
}

impl LastTurn {
    /// Whether this prompt begins with all of that turn's.
    pub fn is_extended_by(&self, prompt: &[Prefix]) -> bool {
        prompt.iter().rev().skip(1).any(|prefix| prefix.hash == self.hash)
    }

    /// As it is stored in Redis.
    pub fn to_text(self) -> String {
        format!("{:016x} {:016x} {}", self.lane.0, self.hash, self.held)
    }

    pub fn from_text(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let mut hex = || u64::from_str_radix(words.next()?, 16).ok();
        Some(Self { lane: LaneId(hex()?), hash: hex()?, held: words.next()?.parse().ok()? })
    }
}

/// How long a call waits for its provider while another has room, where `lost` of its `prompt` tokens are cached
/// only here. `answer` is the usual time of one.
pub fn worth_staying(lost: u32, prompt: u32, answer: Option<Duration>) -> Duration {
    let share = f64::from(lost) / f64::from(prompt.max(lost).max(1));
    let by_price = answer.unwrap_or_default().mul_f64(ANSWERS_PER_MISS * share);
    by_price.max(Duration::from_secs_f64(f64::from(lost) / PREFILL_PER_SECOND)).min(LONGEST_STAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_waits_the_longer_the_more_it_would_lose() {
        for (lost, prompt, answer, expected) in [
            (0, 0, 10, 0),
            (20_000, 20_000, 1, 4),
            (20_000, 20_000, 10, 20),
            (2000, 20_000, 10, 2),
            (900_000, 900_000, 100, 60),
        ] {
            let stay = worth_staying(lost, prompt, Some(Duration::from_secs(answer)));
            assert_eq!(stay.as_secs_f64().round() as u64, expected, "{lost} of {prompt}");
        }
    }

    #[test]
    fn the_stored_form_is_fixed_and_anything_else_is_no_session() {
        let turn = LastTurn { lane: LaneId(0xab), hash: u64::MAX, held: 20_300 };
        assert_eq!(turn.to_text(), "00000000000000ab ffffffffffffffff 20300");
        assert_eq!(LastTurn::from_text(&turn.to_text()), Some(turn));
        for wrong in ["", "ab ff", "ab ff -1", "x y 1"] {
            assert_eq!(LastTurn::from_text(wrong), None, "{wrong}");
        }
    }
}
