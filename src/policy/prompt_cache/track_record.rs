//! What one lane has shown of its cache: whether it has one, how often that hits, and whether reads are free of the
//! token limit. No host says so in advance.

use std::time::{Duration, Instant};

use crate::policy::limiter::{Cost, Signals};

/// The hit rate is the mean of about this many calls.
const SAMPLES: u8 = 10;
/// A read this close to what was expected is whole. The rest is the error of an estimate.
const WHOLE_HIT: f64 = 0.9;
/// Below this, a hit saves less than waiting for it costs.
const USEFUL_HIT_RATE: f64 = 0.25;
/// So many refusals that only counted reads explain, each within a minute of the last, are believed for ten minutes.
const REFUSALS_TO_BELIEVE: u8 = 3;
const REFUSALS_WITHIN: Duration = Duration::from_secs(60);
const BELIEVED_FOR: Duration = Duration::from_secs(600);

/// What an answer's usage says, in shares of its prompt.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// None if nothing was thought to be cached.
    pub expected: Option<f64>,
    pub read: f64,
    pub written: f64,
    /// It has a count of cached tokens, if only 0.
    pub mentions_cache: bool,
}

/// Whether the tokens that are thought to be cached are left out of a call's charge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Discount {
    No,
    /// The lane's first answer will tell more.
    NotYet,
    /// For one call, whose answer decides. More at once could pass a given limit many times over.
    Trial,
    Yes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum Evidence {
    #[default]
    NoAnswer,
    NoMention,
    Mentioned,
    Used,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TrackRecord {
    evidence: Evidence,
    samples: u8,
    miss_rate: f64,
    /// The latest of the refusals that point to counted reads, and their number.
    refusals: Option<(Instant, u8)>,
}

impl TrackRecord {
    /// Of the tokens that are thought to be cached, the share that is read.
    pub fn hit_rate(&self) -> f64 {
        1.0 - self.miss_rate
    }

    pub fn is_useful(&self) -> bool {
        self.hit_rate() > USEFUL_HIT_RATE
    }

    pub fn counts_reads(&self, now: Instant) -> bool {
        self.refusals.is_some_and(|(at, count)| count >= REFUSALS_TO_BELIEVE && now < at + BELIEVED_FOR)
    }

    pub fn discount(&self, now: Instant) -> Discount {
        match self.evidence {
            _ if self.counts_reads(now) => Discount::No,
            Evidence::NoAnswer => Discount::NotYet,
            Evidence::Mentioned if self.samples == 0 => Discount::Trial,
            Evidence::NoMention | Evidence::Mentioned => Discount::No,
            Evidence::Used => Discount::Yes,
        }
    }

    pub fn answered(&mut self, outcome: Outcome) {
        let evidence = match outcome.mentions_cache {
            _ if outcome.read + outcome.written > 0.0 => Evidence::Used,
            true => Evidence::Mentioned,
            false => Evidence::NoMention,
        };
        if evidence > self.evidence {
            self.evidence = evidence;
        }
        if let Some(expected) = outcome.expected {
            let hit = outcome.read / expected;
            let miss = if hit < WHOLE_HIT { 1.0 - hit } else { 0.0 };
            // One hit is taken on trust, so that a first miss does not write the cache off.
            self.samples = (self.samples + 1).min(SAMPLES - 1);
            self.miss_rate += (miss - self.miss_rate) / f64::from(self.samples + 1);
        }
    }

    /// A 429 for a call that was charged `cost`, which leaves out `uncounted` tokens.
    pub fn refused(&mut self, now: Instant, cost: Cost, uncounted: u32, signals: &Signals, has_given_tpm: bool) {
        let (charged, whole) = (cost.tokens() as f64, (cost.tokens() + u64::from(uncounted)) as f64);
        let points_to_reads = match signals.tokens {
            _ if uncounted == 0 || signals.requests.is_some_and(|quota| quota.remaining < 1.0) => false,
            Some(quota) => (2.0 * charged..whole).contains(&quota.remaining),
            // With no known limit on tokens, the limiter learns the pace whichever way the provider counts.
            None => has_given_tpm,
        };
        if points_to_reads && !self.counts_reads(now) {
            let earlier = self.refusals.filter(|&(at, _)| now < at + REFUSALS_WITHIN).map_or(0, |(_, count)| count);
            self.refusals = Some((now, earlier + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::limiter::{Counts, Quota};

    const COLD: Outcome = Outcome { expected: None, read: 0.0, written: 0.0, mentions_cache: true };
    const HIT: Outcome = Outcome { expected: Some(0.95), read: 0.93, ..COLD };
    const MISS: Outcome = Outcome { read: 0.0, ..HIT };

    fn after(outcomes: &[Outcome]) -> TrackRecord {
        let mut record = TrackRecord::default();
        outcomes.iter().for_each(|&outcome| record.answered(outcome));
        record
    }

    #[test]
    fn reads_are_discounted_only_on_evidence_of_a_cache() {
        for (outcomes, expected) in [
            (&[][..], Discount::NotYet),
            (&[Outcome::default()], Discount::No),
            (&[COLD], Discount::Trial),
            (&[COLD, MISS], Discount::No),
            (&[COLD, MISS, HIT], Discount::Yes),
            (&[Outcome { written: 0.9, ..COLD }, Outcome::default()], Discount::Yes),
        ] {
            assert_eq!(after(outcomes).discount(Instant::now()), expected, "{outcomes:?}");
        }
    }

    #[test]
    fn a_cache_that_misses_is_written_off_until_it_hits_again() {
        assert_eq!(after(&[HIT; 30]).hit_rate(), 1.0);
        assert!(after(&[MISS; 2]).is_useful());
        assert!(!after(&[MISS; 4]).is_useful());
        assert!(after(&[&[MISS; 100][..], &[HIT; 3]].concat()).is_useful());
    }

    #[test]
    fn reads_count_for_a_while_once_nothing_else_explains_three_refusals() {
        let quota =
            |counts, remaining| Some(Quota { counts, limit: 1e5, remaining, reset: None, period: Quota::MINUTE });
        let tokens = |remaining| Signals { tokens: quota(Counts::InputTokens, remaining), ..Signals::default() };
        let no_requests = Signals { requests: quota(Counts::Requests, 0.0), ..tokens(5000.0) };
        for (signals, has_given_tpm, expected) in [
            (tokens(5000.0), false, true),
            (tokens(200.0), true, false),
            (tokens(50_000.0), true, false),
            (no_requests, true, false),
            (Signals::default(), true, true),
            (Signals::default(), false, false),
        ] {
            let (now, mut record) = (Instant::now(), after(&[HIT]));
            for _ in 0..3 {
                assert_eq!(record.discount(now), Discount::Yes);
                record.refused(now, Cost { prompt: 300, max_output: 0 }, 20_000, &signals, has_given_tpm);
            }
            assert_eq!(record.discount(now) == Discount::No, expected, "{signals:?}");
            assert_eq!(record.discount(now + BELIEVED_FOR), Discount::Yes);
        }
    }
}
