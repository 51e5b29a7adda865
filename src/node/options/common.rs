//! The options that a client shares with `GlobalRequestQueue` and `SafeRetryHandler`.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::fields::{Checked, Fields, duration};
use crate::policy::backoff::{Backoff, Spacing};

pub fn read_backoff(fields: &mut Fields, default: Backoff) -> Checked<Backoff> {
    Ok(Backoff {
        base: fields.delay("baseDelay")?.unwrap_or(default.base),
        max: fields.delay("maxDelay")?.unwrap_or(default.max),
        jitter_factor: fields.number("jitterFactor", 0.0, 10.0)?.unwrap_or(default.jitter_factor),
    })
}

pub fn read_spacing(fields: &mut Fields, default: Spacing) -> Checked<Spacing> {
    let jitter =
        fields.take("jitter", "[least, most] in milliseconds", |value| match value.as_array()?.as_slice() {
            [least, most] => Some((duration(least)?, duration(most)?)).filter(|(least, most)| least <= most),
            _ => None,
        })?;
    let interval = fields.delay("minRequestInterval")?.unwrap_or(default.interval);
    Ok(Spacing { interval, jitter: jitter.unwrap_or(default.jitter) })
}

/// A bigint arrives as its digits.
pub fn read_seed(fields: &mut Fields) -> Checked<u64> {
    let seed = fields.take("seed", "a whole number or a bigint", |value| {
        let digits = value.as_str().map_or_else(|| value.to_string(), String::from);
        digits.parse::<i128>().ok().map(|seed| seed as u64)
    })?;
    seed.map_or_else(getrandom::u64, Ok).map_err(|error| format!("no random seed is to be had: {error}"))
}

pub fn read_rng(fields: &mut Fields) -> Checked<ChaCha8Rng> {
    read_seed(fields).map(ChaCha8Rng::seed_from_u64)
}

/// A priority as its place in line. Fractions are allowed, so it is kept in thousandths.
pub fn rank(priority: f64) -> Checked<u32> {
    match (0.0..=1e6).contains(&priority) {
        true => Ok((priority * 1000.0) as u32),
        false => Err(format!("priority must be a number from 0 to 1000000, got {priority}")),
    }
}
