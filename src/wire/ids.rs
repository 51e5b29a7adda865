//! Ids and times for the answers that are written here.

use std::hash::{BuildHasher, RandomState};
use std::time::{SystemTime, UNIX_EPOCH};

/// Each `RandomState` has keys of its own, from a random start.
pub fn random_id(prefix: &str) -> String {
    let random = RandomState::new();
    format!("{prefix}{:016x}{:016x}", random.hash_one(0), random.hash_one(1))
}

pub fn unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}
