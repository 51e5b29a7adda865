//! A call enters the counts once, however it ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Call;
use crate::engine::attempt_record::{AttemptRecord, Departure, Purpose};
use crate::engine::client::Client;
use crate::engine::event::Source;
use crate::engine::failure::{Code, Failure};
use crate::monitor::tally::CallOutcome;

impl Call {
    /// Before the attempt is added to the call's own counts.
    pub(super) fn record_attempt(&self, stop: usize, is_hedge: bool, now: Instant) -> AttemptRecord {
        let purpose = match self.stops[stop].attempts {
            _ if is_hedge => Purpose::Hedge,
            1.. => Purpose::Retry,
            0 if stop == self.preferred => Purpose::First,
            0 => Purpose::Failover,
        };
        let (provider, model, number) = (self.stops[stop].provider, self.model(stop), self.attempts + 1);
        let departure = Departure { call: self.id, call_started: self.started, provider, model, number, purpose };
        AttemptRecord::begin(&self.client, now, departure)
    }

    pub(super) fn count_first_chunk(&self, stop: usize, now: Instant) {
        self.client.monitor.lock().tallies.of(Some(self.stops[stop].provider)).first_chunk.record(now - self.started);
    }

    pub(super) fn count_success(&self, stop: usize) {
        let (now, provider) = (Instant::now(), Some(self.stops[stop].provider));
        self.client.stats.lock().successes += 1;
        self.client.monitor.lock().record_call(now, provider, CallOutcome::Success, now - self.started, self.queued);
    }

    pub(super) fn count_failure(&self, failure: &Failure, stand_in: Source) {
        count_failure(&self.client, self.id, self.started, self.queued, failure, stand_in);
    }
}

/// An abort drops the call wherever it waits. That is no failure, so only the metrics hear of it.
impl Drop for Call {
    fn drop(&mut self) {
        if self.is_running {
            let provider = self.stops.get(self.current).map(|stop| stop.provider);
            self.client.monitor.lock().tallies.of(provider).calls[CallOutcome::Aborted as usize] += 1;
        }
    }
}

pub fn count_failure(
    client: &Arc<Client>,
    id: u32,
    started: Instant,
    queued: Duration,
    failure: &Failure,
    stand_in: Source,
) {
    let (now, code) = (Instant::now(), failure.code);
    let provider = failure.provider.as_deref().and_then(|name| client.index_of(name).ok());
    let outcome = match stand_in {
        Source::Cache => CallOutcome::Cache,
        Source::Fallback => CallOutcome::Fallback,
        Source::Provider if code.is_rejection() => CallOutcome::Rejected,
        Source::Provider => CallOutcome::Failure,
    };
    {
        let stats = &mut *client.stats.lock();
        stats.rejects += u64::from(code.is_rejection());
        stats.failures += u64::from(!code.is_rejection());
        stats.timeouts += u64::from(code == Code::TimedOut);
        stats.cache_hits += u64::from(outcome == CallOutcome::Cache);
        stats.fallbacks += u64::from(outcome == CallOutcome::Fallback);
    }
    client.note_failure(provider, outcome, failure);
    client.record_trouble(id, now, |monitor| monitor.record_call(now, provider, outcome, now - started, queued));
}
