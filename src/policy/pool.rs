//! Spreads calls over the members of a pool in proportion to their limits, so that a small one is not always full
//! while a large one idles. This only orders them: a member that is full or down is passed over all the same.

use std::time::Duration;

use super::limiter::Limits;

/// A member whose limit has not shown yet is taken to have this many times the room of the largest known.
const UNKNOWN_ROOM: f64 = 2.0;

/// How many calls of so many tokens a member takes in a minute, if any of its limits is known.
pub fn capacity(limits: Limits, tokens: u32, latency: Option<Duration>) -> Option<f64> {
    let by_tokens = limits.tpm.map(|tpm| tpm / f64::from(tokens.max(1)));
    let by_slots = limits.max_concurrent.zip(latency).map(|(slots, time)| f64::from(slots) * 60.0 / time.as_secs_f64());
    [limits.rpm, by_tokens, by_slots].into_iter().flatten().filter(|calls| calls.is_normal()).reduce(f64::min)
}

/// Smooth weighted round robin: each call credits every member with its share, and costs the one that leads.
#[derive(Debug, Default)]
pub struct Rotation {
    /// By the member's place among the client's providers.
    credits: Vec<f64>,
}

impl Rotation {
    /// Takes each member's place and capacity, and returns the index in `members` of the one whose turn it is.
    pub fn next(&mut self, members: &[(usize, Option<f64>)]) -> usize {
        let largest = members.iter().filter_map(|&(_, capacity)| capacity).reduce(f64::max).unwrap_or(1.0);
        let weight = |capacity: Option<f64>| capacity.map_or(UNKNOWN_ROOM, |capacity| capacity / largest);
        let total: f64 = members.iter().map(|&(_, capacity)| weight(capacity)).sum();
        let mut leader = 0;
        for (index, &(place, capacity)) in members.iter().enumerate() {
            self.credits.resize(self.credits.len().max(place + 1), 0.0);
            self.credits[place] += weight(capacity) / total;
            if self.credits[place] > self.credits[members[leader].0] {
                leader = index;
            }
        }
        self.credits[members[leader].0] -= 1.0;
        leader
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns(capacities: [Option<f64>; 3], calls: usize) -> [usize; 3] {
        let members: Vec<_> = capacities.into_iter().enumerate().collect();
        let (mut rotation, mut turns) = (Rotation::default(), [0; 3]);
        for _ in 0..calls {
            turns[rotation.next(&members)] += 1;
        }
        turns
    }

    #[test]
    fn turns_follow_the_limits_from_the_first_calls_on() {
        assert_eq!(turns([None; 3], 3), [1, 1, 1]);
        assert_eq!(turns([Some(100.0), Some(300.0), Some(600.0)], 10), [1, 3, 6]);
        assert_eq!(turns([Some(100.0), Some(300.0), None], 1000), [100, 300, 600]);
    }

    #[test]
    fn the_tightest_limit_is_the_capacity() {
        let limits = Limits { rpm: Some(600.0), tpm: Some(100_000.0), max_concurrent: Some(10) };
        assert_eq!(capacity(limits, 10, None), Some(600.0));
        assert_eq!(capacity(limits, 1000, None), Some(100.0));
        assert_eq!(capacity(limits, 10, Some(Duration::from_secs(30))), Some(20.0));
        assert_eq!(capacity(Limits::default(), 10, Some(Duration::ZERO)), None);
    }
}
