//! The limiter counts time in plain seconds: it divides by it all the time, and a fleet's copy must be serialised.

use std::time::Duration;

use super::types::Reason;

/// A length of time, or a moment counted from the limiter's creation.
pub type Seconds = f64;

/// No wait is longer, whatever a provider asks for.
pub const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
/// However long the provider says to stay away, one call tries it this often: plans are raised, and headers err.
pub const TRIAL_EVERY: Duration = Duration::from_secs(60);
/// What most limits are for, and the longest window that is looked for.
pub const MINUTE: Seconds = 60.0;
/// What has neither held a call nor been heard again for this long is dropped.
pub const FORGET: Seconds = 600.0;
/// How much lateness of a timer the next calls may make up.
pub const LATENESS: Seconds = 0.01;

/// When one limit lets a call go.
#[derive(Clone, Copy, Debug)]
pub struct Ready {
    pub at: Seconds,
    pub reason: Reason,
}

impl Ready {
    pub const NOW: Self = Self { at: 0.0, reason: Reason::Ramp };

    pub fn later(self, other: Self) -> Self {
        if other.at > self.at { other } else { self }
    }

    /// A wait under a microsecond is a rounding error.
    pub fn is_after(self, now: Seconds) -> bool {
        self.at - now > 1e-6
    }
}

/// From zero to `LONGEST_WAIT`.
pub fn duration(wait: Seconds) -> Duration {
    Duration::try_from_secs_f64(wait.min(LONGEST_WAIT.as_secs_f64())).unwrap_or_default()
}
