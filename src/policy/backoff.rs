//! Callers that fail together and wait the same time fail together again, so every wait grows and is jittered.

use std::time::Duration;

use rand::{Rng, RngExt};

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub base: Duration,
    pub max: Duration,
    pub jitter_factor: f64,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { base: Duration::from_secs(1), max: Duration::from_secs(32), jitter_factor: 0.3 }
    }
}

impl Backoff {
    /// The wait before retry number `retry`, counted from 0.
    pub fn delay(&self, retry: u32, rng: &mut impl Rng) -> Duration {
        let plain = self.base.saturating_mul(2u32.saturating_pow(retry)).min(self.max);
        plain.mul_f64(1.0 + self.jitter_factor * rng.random::<f64>())
    }
}

/// A fixed gap between two starts, plus jitter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spacing {
    pub interval: Duration,
    pub jitter: (Duration, Duration),
}

impl Spacing {
    pub fn gap(&self, rng: &mut impl Rng) -> Duration {
        let (least, most) = self.jitter;
        let spread = if most > least { (most - least).mul_f64(rng.random()) } else { Duration::ZERO };
        self.interval + least + spread
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    #[test]
    fn delays_double_up_to_the_cap_and_stay_within_their_jitter() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        for (retry, plain) in [(0, 1.0), (1, 2.0), (4, 16.0), (5, 32.0), (6, 32.0), (u32::MAX, 32.0)] {
            let delays: Vec<f64> = (0..200).map(|_| Backoff::default().delay(retry, rng).as_secs_f64()).collect();
            assert!(delays.iter().all(|delay| (plain..=plain * 1.3).contains(delay)));
            assert!(delays.iter().any(|&delay| delay < plain * 1.05));
            assert!(delays.iter().any(|&delay| delay > plain * 1.25));
        }
    }

    #[test]
    fn a_gap_is_the_interval_plus_jitter() {
        let ms = Duration::from_millis;
        let rng = &mut ChaCha8Rng::seed_from_u64(2);
        let spacing = Spacing { interval: ms(100), jitter: (ms(50), ms(150)) };
        assert!((0..200).all(|_| (ms(150)..=ms(250)).contains(&spacing.gap(rng))));
        assert_eq!(Spacing::default().gap(rng), Duration::ZERO);
    }
}
