//! How fast a line moves, whatever holds it: a rate, tokens, concurrency or a fleet's turns.
//!
//! Time counts only while calls wait, and every call that leaves counts. So the rate errs high, and a rush that would
//! fit its deadline is not turned away.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::policy::limiter::Backlog;

const SLICE: Duration = Duration::from_millis(500);
/// The rate is taken over twice the wait that it is to foresee, within these bounds. Two minutes even out any window.
const SPAN: (Duration, Duration) = (Duration::from_secs(4), Duration::from_secs(130));
/// A line that has moved in this many slices may be judged after this share of the wait, or once a minute has passed.
const MOVING_SLICES: u32 = 3;
const SETTLING_SHARE: f64 = 1.0 / 3.0;
const OVER_A_MINUTE: Duration = Duration::from_secs(70);
/// What a line did before it stood empty for this long says nothing of the next rush.
const FORGET: Duration = Duration::from_secs(5);
/// The first calls of a rush are sent before any has to wait. Those of about this long before count with it.
const PRELUDE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    /// The time during which calls waited.
    busy: Duration,
    calls: i64,
    tokens: i64,
}

#[derive(Debug)]
pub struct DrainRate {
    totals: Totals,
    /// The totals at the start of each slice, the oldest first.
    history: VecDeque<Totals>,
    moving_slices: u32,
    is_busy: bool,
    began_at: Instant,
    updated_at: Instant,
}

impl DrainRate {
    pub fn new(now: Instant) -> Self {
        Self {
            totals: Totals::default(),
            history: VecDeque::new(),
            moving_slices: 0,
            is_busy: false,
            began_at: now,
            updated_at: now,
        }
    }

    /// Call it whenever the line changes.
    pub fn update(&mut self, now: Instant, is_busy: bool) {
        if self.is_busy {
            self.totals.busy += now - self.updated_at;
        } else if !is_busy {
            return;
        } else {
            self.forget_if_stale(now);
        }
        if self.history.is_empty() {
            self.history.push_back(Totals::default());
        }
        self.is_busy = is_busy;
        self.updated_at = self.updated_at.max(now);

        let latest = self.history.back().copied().unwrap_or_default();
        if self.totals.busy >= latest.busy + SLICE {
            self.moving_slices += u32::from(self.totals.calls > latest.calls);
            self.history.push_back(self.totals);
            while self.history.get(1).is_some_and(|second| second.busy + SPAN.1 <= self.totals.busy) {
                self.history.pop_front();
            }
        }
    }

    /// The limit has changed.
    pub fn forget(&mut self, now: Instant) {
        *self = Self::new(now);
    }

    /// A call was sent, from this line or by another provider's.
    pub fn departed(&mut self, now: Instant, tokens: u32) {
        self.forget_if_stale(now);
        self.totals.calls += 1;
        self.totals.tokens += i64::from(tokens);
    }

    /// One that had departed was refused, so the line had not really moved.
    pub fn returned(&mut self, departed_at: Instant, tokens: u32) {
        if departed_at >= self.began_at {
            self.totals.calls -= 1;
            self.totals.tokens -= i64::from(tokens);
        }
    }

    /// Whether the line has been watched for long enough to turn away a call that can wait for `horizon`.
    pub fn is_settled(&self, now: Instant, horizon: Duration) -> bool {
        let watched = self.busy(now);
        let is_moving = self.moving_slices >= MOVING_SLICES;
        watched >= horizon.clamp(SLICE, SPAN.1)
            || (is_moving && watched >= horizon.mul_f64(SETTLING_SHARE).min(OVER_A_MINUTE))
    }

    /// How long it would take `ahead` to leave. None before the line has been watched at all.
    pub fn time_for(&self, now: Instant, ahead: Backlog, by_tokens: bool, horizon: Duration) -> Option<Duration> {
        let busy = self.busy(now);
        let from = busy.saturating_sub(horizon.saturating_mul(2).clamp(SPAN.0, SPAN.1));
        let start = self.history.get(self.history.partition_point(|totals| totals.busy <= from).checked_sub(1)?)?;
        let watched = Some(busy - start.busy).filter(|watched| !watched.is_zero())?;
        let calls = (self.totals.calls - start.calls).max(0) as f64;
        let tokens = (self.totals.tokens - start.tokens).max(0) as f64;
        // One more call may be just about to leave.
        let turns = match by_tokens && ahead.tokens > 0 {
            true => ahead.tokens as f64 / (tokens + ahead.tokens as f64 / ahead.calls.max(1) as f64),
            false => ahead.calls as f64 / (calls + 1.0),
        };
        Duration::try_from_secs_f64(watched.as_secs_f64() * turns).ok()
    }

    fn forget_if_stale(&mut self, now: Instant) {
        let memory = if self.history.is_empty() { PRELUDE } else { FORGET };
        if !self.is_busy && now - self.updated_at > memory {
            self.forget(now);
        }
    }

    fn busy(&self, now: Instant) -> Duration {
        match self.is_busy {
            true => self.totals.busy + (now - self.updated_at),
            false if now - self.updated_at > FORGET => Duration::ZERO,
            false => self.totals.busy,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// A line that is never empty, and lets so many calls of 100 tokens go in each second.
    fn watched(per_second: &[u32]) -> (DrainRate, Instant) {
        let mut now = Instant::now();
        let mut drain = DrainRate::new(now);
        drain.update(now, true);
        for &calls in per_second {
            (0..calls).for_each(|_| drain.departed(now, 100));
            now += SECOND;
            drain.update(now, true);
        }
        (drain, now)
    }

    fn seconds_for(drain: &DrainRate, now: Instant, calls: usize, horizon: u32) -> u64 {
        let wait = drain.time_for(now, Backlog { calls, tokens: 0 }, false, SECOND * horizon).unwrap();
        wait.as_secs_f64().round() as u64
    }

    #[test]
    fn a_short_wait_goes_by_the_latest_rate_and_a_long_one_by_whole_minutes() {
        let (drain, now) = watched(&[[100; 60], [10; 60]].concat());
        assert_eq!([seconds_for(&drain, now, 100, 5), seconds_for(&drain, now, 5500, 600)], [10, 100]);
    }

    #[test]
    fn a_token_limit_is_foreseen_in_tokens_and_refusals_are_no_progress() {
        let (mut drain, now) = watched(&[20; 10]);
        (0..100).for_each(|_| drain.returned(now, 100));
        let wait = drain.time_for(now, Backlog { calls: 100, tokens: 50_000 }, true, SECOND * 60).unwrap();
        assert_eq!(wait.as_secs(), 47);
    }

    #[test]
    fn a_line_that_has_moved_only_once_is_not_judged_before_it_has_outlasted_the_wait() {
        let (stuck, now) = watched(&[&[20][..], &[0; 49]].concat());
        assert_eq!([45, 60, 600].map(|horizon| stuck.is_settled(now, SECOND * horizon)), [true, false, false]);
        let (moving, now) = watched(&[20; 50]);
        assert_eq!([150, 600].map(|horizon| moving.is_settled(now, SECOND * horizon)), [true, false]);
    }

    #[test]
    fn the_calls_that_left_before_any_waited_count_as_their_refusals_do() {
        let now = Instant::now() + SECOND * 100;
        let mut drain = DrainRate::new(now - SECOND * 100);
        (0..32).for_each(|_| drain.departed(now, 100));
        drain.update(now, true);
        (0..23).for_each(|_| drain.returned(now, 100));
        assert_eq!(seconds_for(&drain, now + SECOND * 2, 50, 60), 10);
    }

    #[test]
    fn an_empty_line_forgets() {
        let (mut drain, now) = watched(&[1; 50]);
        drain.update(now, false);
        assert!(drain.is_settled(now + SECOND, SECOND * 10));
        assert!(!drain.is_settled(now + SECOND * 6, SECOND * 10));
        drain.update(now + SECOND * 6, true);
        assert!(!drain.is_settled(now + SECOND * 7, SECOND * 10));
    }
}
