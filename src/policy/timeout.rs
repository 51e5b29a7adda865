//! When an attempt has waited long enough, and whose fault that is.

use std::time::Duration;

use super::latency::Latency;

const USUAL: Duration = Duration::from_secs(120);
/// With no `timeout` given: for the one repeat of a timed-out attempt, and for a model that pings while it thinks.
const PATIENT: Duration = Duration::from_secs(600);
/// An answer that takes this many times the 95th percentile is overdue, but none is within the least time.
const OVERDUE_FACTOR: u32 = 3;
const LEAST_OVERDUE: Duration = Duration::from_secs(2);
const OVERDUE_UNMEASURED: Duration = Duration::from_secs(10);
/// When a timer fires, what has arrived is still read: for as long as the timer was late, within these bounds.
const GRACE: (Duration, Duration) = (Duration::from_millis(2), Duration::from_secs(1));
/// A timer that is this late shows that the process was not running.
const FROZEN: Duration = Duration::from_millis(500);

/// The longest that an attempt may go without any bytes, and without content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timeouts {
    pub silent: Duration,
    pub thinking: Duration,
}

impl Timeouts {
    pub fn new(given: Option<Duration>, has_timed_out: bool) -> Self {
        let usual = if has_timed_out { PATIENT } else { USUAL };
        Self { silent: given.unwrap_or(usual), thinking: given.unwrap_or(PATIENT) }
    }
}

/// After how long anyone would say that the provider is not answering.
pub fn overdue_after(latency: Option<Latency>) -> Duration {
    latency.map_or(OVERDUE_UNMEASURED, |latency| (latency.p95 * OVERDUE_FACTOR).max(LEAST_OVERDUE))
}

pub fn grace(late: Duration) -> Duration {
    late.clamp(GRACE.0, GRACE.1)
}

pub fn was_frozen(late: Duration) -> bool {
    late >= FROZEN
}

/// An attempt that timed out.
#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    pub waited: Duration,
    /// The client's own `timeout` or `deadline`, whichever is less.
    pub clients_limit: Duration,
    pub was_frozen: bool,
}

impl Expiry {
    /// A caller with a short limit of its own, or one that spent most of its time in line, gave no fair chance.
    pub fn is_providers_fault(&self, latency: Option<Latency>) -> bool {
        !self.was_frozen && (self.waited >= self.clients_limit / 2 || self.waited >= overdue_after(latency))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_the_providers_fault_only_after_a_fair_wait() {
        let ms = Duration::from_millis;
        let quick = Some(Latency { median: ms(500), p95: ms(1000), is_settled: true });
        for (waited, clients_limit, latency, was_frozen, expected) in [
            (20, 120_000, None, false, false),
            (20, 120_000, quick, false, false),
            (20, 20, None, false, true),
            (2900, 120_000, quick, false, false),
            (3000, 120_000, quick, false, true),
            (10_000, 120_000, None, false, true),
            (120_000, 120_000, quick, true, false),
        ] {
            let expiry = Expiry { waited: ms(waited), clients_limit: ms(clients_limit), was_frozen };
            assert_eq!(expiry.is_providers_fault(latency), expected, "{expiry:?}");
        }
    }
}
