use std::time::Duration;

/// Providers cache nothing shorter, or too little to matter.
pub const LEAST_TOKENS: u32 = 1024;
/// From the start of the latest request that used an entry, unless that asked for more.
pub const LIFETIME: Duration = Duration::from_secs(300);
/// A provider begins to answer within this time, and a second more for so many tokens.
const LONGEST_PREFILL: (Duration, f64) = (Duration::from_secs(10), 10_000.0);

/// Names one cache: an account's, for one model. The same in every process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LaneId(pub u64);

/// A prompt from its start to the end of some block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prefix {
    pub hash: u64,
    /// An estimate.
    pub tokens: u32,
}

impl Prefix {
    pub fn key_in(self, lane: LaneId) -> u64 {
        self.hash ^ lane.0
    }

    /// Whether its being cached would make a difference, where `held` tokens of it are already. Those come from
    /// estimates, so a small share may be no more than their error.
    pub fn adds_much_to(self, held: u32) -> bool {
        self.tokens.saturating_sub(held) >= LEAST_TOKENS.max(self.tokens / 4)
    }

    /// It is cached this long after it was sent, though an answer that is not streamed may show that much later.
    pub fn longest_prefill(self) -> Duration {
        LONGEST_PREFILL.0 + Duration::from_secs_f64(f64::from(self.tokens) / LONGEST_PREFILL.1)
    }
}

#[cfg(test)]
pub mod samples {
    use super::{LaneId, Prefix};

    pub const LANE: LaneId = LaneId(1 << 40);

    /// Blocks of 2,000 tokens.
    pub fn prompt(hashes: &[u64]) -> Vec<Prefix> {
        hashes.iter().zip(1..).map(|(&hash, blocks)| Prefix { hash, tokens: blocks * 2000 }).collect()
    }
}
