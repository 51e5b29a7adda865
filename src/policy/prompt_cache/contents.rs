//! What each lane's cache is thought to hold.

use std::time::Instant;

use super::prefix::{LEAST_TOKENS, LaneId, Prefix};
use super::recent::Recent;

/// For each prefix, how many of its tokens are cached. A prompt's prefixes are given from the shortest to the whole.
#[derive(Default)]
pub struct Contents(Recent<u32>);

impl Contents {
    /// The tokens of this prompt that the lane would read from its cache.
    pub fn held(&self, now: Instant, lane: LaneId, prompt: &[Prefix]) -> u32 {
        let longest = prompt.iter().rev().find_map(|prefix| self.0.get(now, prefix.key_in(lane)));
        longest.unwrap_or(0)
    }

    /// The first `tokens` of this prompt are cached. Only its new prefixes are written, so a turn costs two or three
    /// entries however long its conversation is.
    pub fn note(&mut self, now: Instant, lane: LaneId, prompt: &[Prefix], tokens: u32, expires: Instant) {
        if tokens < LEAST_TOKENS {
            return;
        }
        for prefix in prompt.iter().rev() {
            let (key, held) = (prefix.key_in(lane), prefix.tokens.min(tokens));
            let before = self.0.get(now, key).unwrap_or(0);
            self.0.put(now, key, held.max(before), expires);
            if before >= held {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::prefix::LIFETIME;
    use super::super::prefix::samples::{LANE, prompt};
    use super::*;

    #[test]
    fn a_lane_holds_the_longest_shared_prefix_until_it_expires() {
        let (now, mut contents) = (Instant::now(), Contents::default());
        contents.note(now, LANE, &prompt(&[1, 2, 3]), 6000, now + LIFETIME);
        let held = |hashes: &[u64]| contents.held(now, LANE, &prompt(hashes));
        assert_eq!([held(&[1, 2, 3, 4]), held(&[1, 2, 9]), held(&[1]), held(&[7, 8])], [6000, 4000, 2000, 0]);
        assert_eq!(contents.held(now, LaneId(2 << 40), &prompt(&[1, 2, 3])), 0);
        assert_eq!(contents.held(now + LIFETIME, LANE, &prompt(&[1, 2, 3])), 0);
    }

    #[test]
    fn a_read_renews_the_shared_prefix() {
        let (now, mut contents) = (Instant::now(), Contents::default());
        contents.note(now, LANE, &prompt(&[1, 2]), 4000, now + LIFETIME);
        contents.note(now + LIFETIME / 2, LANE, &prompt(&[1, 3]), 4000, now + LIFETIME * 2);
        assert_eq!(contents.held(now + LIFETIME, LANE, &prompt(&[1, 2])), 2000);
    }

    #[test]
    fn what_lies_past_a_mark_is_not_held() {
        let (now, mut contents) = (Instant::now(), Contents::default());
        contents.note(now, LANE, &prompt(&[1, 2]), 0, now + LIFETIME);
        assert_eq!(contents.held(now, LANE, &prompt(&[1, 2])), 0);
        contents.note(now, LANE, &prompt(&[1, 2]), 2000, now + LIFETIME);
        assert_eq!(contents.held(now, LANE, &prompt(&[1, 2, 3])), 2000);
    }
}
