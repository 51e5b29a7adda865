//! Which 429s mean something. Several close together are a limit. A stray one is not, however many of those there are.

use serde::{Deserialize, Serialize};

/// A refusal counts towards a crowd for about this many sends, and a stray towards noise for this many.
const CROWD_SENDS: f64 = 10.0;
const NOISE_SENDS: f64 = 500.0;
/// One other refusal within ten sends makes a crowd. Among strays that is chance, and it takes two close ones.
const CROWD: f64 = 0.36;
const CROWD_IN_NOISE: f64 = 1.7;
const NOISE: f64 = 2.5;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Refusals {
    latest: u64,
    crowd: f64,
    noise: f64,
}

impl Refusals {
    /// Counts the refusal of the attempt with this number, and says whether it stands alone.
    pub fn count(&mut self, number: u64) -> bool {
        let sends = number.saturating_sub(self.latest) as f64;
        self.latest = self.latest.max(number);
        self.noise *= (-sends / NOISE_SENDS).exp();
        let others = self.crowd * (-sends / CROWD_SENDS).exp();
        self.crowd = (others + 1.0).min(CROWD_SENDS / 2.0);
        others < if self.is_noisy() { CROWD_IN_NOISE } else { CROWD }
    }

    pub fn count_stray(&mut self) {
        self.noise += 1.0;
    }

    /// Attempts that leave together arrive in any order, so the first refusals of a burst may have passed for strays.
    pub fn count_in_burst(&mut self) {
        if self.crowd > CROWD_SENDS / 2.0 - 1.0 {
            self.noise = (self.noise - 1.0).max(0.0);
        }
    }

    pub fn is_noisy(&self) -> bool {
        self.noise > NOISE
    }
}
