//! Waking a thread costs more than all the rest of a call. When answers come thousands a second, a pause too short
//! for any caller to notice lets many of them share one wake-up.

use std::time::Duration;

/// With fewer calls pending there is little to gather, and the pause would be most of their time.
const CROWD: usize = 16;
/// Grows with the crowd, so that pausing never caps the rate below what the CPU allows.
const PER_CALL: Duration = Duration::from_micros(12);
const LONGEST: Duration = Duration::from_micros(750);

/// How long to gather more answers before waking JavaScript. A stream's chunks are never held back.
pub fn pause(since_last_wake: Duration, pending_calls: usize, open_streams: usize) -> Duration {
    if pending_calls < CROWD || open_streams > 0 {
        return Duration::ZERO;
    }
    PER_CALL.saturating_mul(pending_calls as u32).min(LONGEST).saturating_sub(since_last_wake)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_crowd_of_quick_plain_answers_is_gathered_and_for_under_a_millisecond() {
        let us = Duration::from_micros;
        assert_eq!(pause(us(50), 100_000, 0), us(700));
        assert_eq!(pause(us(40), 20, 0), us(200));
        assert_eq!([pause(us(50), 15, 0), pause(us(750), 5000, 0), pause(us(50), 5000, 1)], [Duration::ZERO; 3]);
    }
}
