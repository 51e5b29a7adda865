//! Whether a hidden limit counts calls or tokens. A bare 429 does not say, but a token limit runs out on a call in
//! proportion to its size, and a limit on calls on any call alike.

use serde::{Deserialize, Serialize};

/// The weight of one call in the mean size.
const MEAN_WEIGHT: f64 = 0.05;
/// Tokens are counted from these log odds until the odds are even again. They stay near, so that it can change back.
const CONVINCING: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Unit {
    mean_tokens: f64,
    odds_of_tokens: f64,
    /// While tokens are counted, how many of them weigh as one call. So a rate holds through a change of unit.
    tokens: Option<f64>,
}

impl Unit {
    pub fn tokens(&self) -> Option<f64> {
        self.tokens
    }

    pub fn weigh(&self, tokens: f64) -> f64 {
        self.tokens.map_or(1.0, |unit| tokens.max(1.0) / unit)
    }

    pub fn count_sent(&mut self, tokens: f64, sent: u64) {
        self.mean_tokens += (tokens.max(1.0) - self.mean_tokens) * MEAN_WEIGHT.max(1.0 / (sent + 1) as f64);
    }

    /// For the call on which a limit ran out.
    pub fn count_refused(&mut self, tokens: f64) {
        let evidence = (tokens.max(1.0) / self.mean_tokens.max(1.0)).ln();
        self.odds_of_tokens = (self.odds_of_tokens + evidence).clamp(-CONVINCING, 2.0 * CONVINCING);
        if self.odds_of_tokens >= CONVINCING {
            self.tokens.get_or_insert(self.mean_tokens.max(1.0));
        } else if self.odds_of_tokens <= 0.0 {
            self.tokens = None;
        }
    }
}
