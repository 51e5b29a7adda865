//! How long a call can afford to wait.

use std::time::{Duration, Instant};

use crate::policy::latency::Latency;

/// A call is not sent with less time than this many times the 95th percentile of an answer.
const SEND_MARGIN: f64 = 1.05;
/// Nor is it let into a long line with less than this, so that few have to be turned away after they have waited.
const JOIN_MARGIN: f64 = 1.3;
/// However slow the answers, this share of a deadline may be spent waiting. That keeps a limit in full use.
const LEAST_SHARE: f64 = 0.1;
/// A call that has its place is turned away by a measurement only if that is this much past its time.
const BENEFIT_OF_DOUBT: f64 = 1.25;
/// Nobody notices a wait of the first length, and nobody should sit through more than the second to save money.
const SPILL_WAIT: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));

/// How long a call would wait in a line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forecast {
    /// At least, on the provider's word or by a given ceiling.
    pub certain: Duration,
    /// For the head of the line to go, and then for those ahead, at the line's recent rate.
    pub next_turn: Option<Duration>,
    pub measured: Option<Duration>,
    /// The measurement is good enough to turn a call away.
    pub is_settled: bool,
}

impl Forecast {
    pub fn expected(&self) -> Option<Duration> {
        let guess = self.next_turn.zip(self.measured).map(|(next_turn, measured)| next_turn.max(measured));
        guess.max(Some(self.certain).filter(|certain| !certain.is_zero()))
    }

    fn settled(&self) -> Duration {
        self.measured.filter(|_| self.is_settled).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub started: Instant,
    pub deadline: Instant,
    /// When its `maxWait` runs out.
    pub waits_until: Instant,
}

impl Patience {
    /// The last moment at which the call is still sent out of a line.
    pub fn latest_send(&self, latency: Option<Latency>) -> Instant {
        self.latest(latency, SEND_MARGIN)
    }

    /// A new call joins a line only if it is expected to be sent by then.
    pub fn latest_expected(&self, latency: Option<Latency>) -> Instant {
        self.latest(latency, JOIN_MARGIN)
    }

    /// A wait of the call's own choosing ends by then, which leaves as long again for any other way.
    pub fn halfway(&self, latency: Option<Latency>) -> Instant {
        self.started + (self.latest_send(latency) - self.started) / 2
    }

    pub fn may_join(&self, now: Instant, latency: Option<Latency>, forecast: &Forecast) -> bool {
        now + forecast.certain < self.latest_send(latency) && forecast.settled() <= self.latest_expected(latency) - now
    }

    pub fn may_stay(&self, now: Instant, latency: Option<Latency>, forecast: &Forecast) -> bool {
        forecast.certain.max(forecast.settled().div_f64(BENEFIT_OF_DOUBT)) <= self.latest_send(latency) - now
    }

    /// Whether a call at the head of a line should make way for one with more time left.
    pub fn leaves_too_little(&self, now: Instant, latency: Option<Latency>) -> bool {
        now > self.leaving(latency.map(|latency| latency.p95.mul_f64(SEND_MARGIN)))
    }

    /// Whether it would more likely be cut than answered, so that it is not sent even where there is room.
    pub fn is_hopeless(&self, now: Instant, latency: Option<Latency>) -> bool {
        now > self.leaving(latency.map(|latency| latency.median)).max(self.started + (self.deadline - self.started) / 2)
    }

    fn latest(&self, latency: Option<Latency>, margin: f64) -> Instant {
        self.waits_until.min(self.leaving(latency.map(|latency| latency.p95.mul_f64(margin))))
    }

    /// The last moment that leaves so long for the answer.
    fn leaving(&self, needed: Option<Duration>) -> Instant {
        self.deadline - needed.unwrap_or_default().min((self.deadline - self.started).mul_f64(1.0 - LEAST_SHARE))
    }
}

/// The longest that a call waits for its provider while another has room: a quarter of a usual answer, or up to half
/// of a quick one.
pub fn worth_waiting(latency: Option<Latency>) -> Duration {
    let Some(Latency { median, .. }) = latency else { return SPILL_WAIT.0 };
    (median / 4).clamp((median / 2).min(SPILL_WAIT.0), SPILL_WAIT.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answers_of(seconds: u64) -> Option<Latency> {
        Some(Latency { median: Duration::from_secs(seconds), p95: Duration::from_secs(seconds), is_settled: true })
    }

    #[test]
    fn a_call_leaves_time_for_its_answer_but_may_always_wait_a_little() {
        let (started, secs) = (Instant::now(), Duration::from_secs_f64);
        let patience = Patience { started, deadline: started + secs(100.0), waits_until: started + secs(90.0) };
        let waits = [None, answers_of(20), answers_of(500)].map(|latency| patience.latest_send(latency) - started);
        assert_eq!(waits, [secs(90.0), secs(79.0), secs(10.0)]);
        assert_eq!(patience.latest_expected(answers_of(20)) - started, secs(74.0));
    }

    #[test]
    fn a_measurement_turns_a_call_away_only_once_it_is_settled_and_one_in_line_only_by_a_margin() {
        let (now, secs) = (Instant::now(), Duration::from_secs);
        let patience = Patience { started: now, deadline: now + secs(120), waits_until: now + secs(10) };
        for (certain, measured, is_settled, joins, stays) in [
            (9, 9, true, true, true),
            (11, 0, false, false, false),
            (0, 99, false, true, true),
            (0, 12, true, false, true),
            (0, 13, true, false, false),
        ] {
            let forecast =
                Forecast { certain: secs(certain), measured: Some(secs(measured)), is_settled, next_turn: None };
            assert_eq!(patience.may_join(now, answers_of(5), &forecast), joins, "{forecast:?}");
            assert_eq!(patience.may_stay(now, answers_of(5), &forecast), stays, "{forecast:?}");
        }
    }

    #[test]
    fn a_wait_is_judged_beside_the_time_of_an_answer() {
        let waits = [None, answers_of(4), answers_of(60)].map(|latency| worth_waiting(latency).as_millis());
        assert_eq!(waits, [100, 1000, 2000]);
    }
}
