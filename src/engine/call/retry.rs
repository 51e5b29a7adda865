//! Spends a call's retries: where the next one goes, and when.

use std::time::{Duration, Instant};

use super::Call;
use super::flight::Sent;
use super::route::{Next, Retry};
use super::verdict::MOST_TIMEOUTS;
use crate::engine::attempt::Fault;
use crate::engine::event::Event;
use crate::engine::failure::Outcome;
use crate::engine::options::Strategy;
use crate::monitor::millis;

const LEAST_RECHECK: Duration = Duration::from_millis(10);

impl Call {
    /// The last attempt in flight has failed.
    pub(super) async fn faulted(&mut self, sent: Sent, fault: Fault) -> Outcome<()> {
        let (stop, in_batch) = (sent.stop, sent.in_batch);
        self.judge(sent, fault)?;
        if !matches!(self.stops[stop].next, Next::Failed { .. }) {
            return Ok(());
        }
        if self.batch.is_some() {
            return Box::pin(self.sit_out(in_batch)).await;
        }
        let (strategy, now) = (self.client.options.strategy, Instant::now());
        if strategy == Strategy::OnError || (self.admits(stop) && self.schedule_retry(stop, now)) {
            return Ok(());
        }
        self.count_against(stop);
        if strategy == Strategy::CircuitBreaker && self.admits(stop) {
            return Err(self.give_up(now));
        }
        Ok(())
    }

    /// Once no provider is free to try, plans a retry at the one that was tried least.
    pub(super) fn schedule_any_retry(&mut self, now: Instant) -> bool {
        let stops = || 0..self.stops.len();
        let mut planned = stops().filter(|&stop| matches!(self.stops[stop].next, Next::Ready { retry: Some(_), .. }));
        let may_await_circuit = self.waits_for_circuits() && planned.clone().next().is_none();
        if planned.any(|stop| self.admits(stop)) {
            return false;
        }
        let failed = stops().filter(|&stop| matches!(self.stops[stop].next, Next::Failed { .. }));
        let usable = failed.filter(|&stop| may_await_circuit || self.admits(stop));
        let choice = usable.min_by_key(|&stop| (!self.admits(stop), self.stops[stop].attempts));
        choice.is_some_and(|stop| self.schedule_retry(stop, now))
    }

    /// False if the retries have run out.
    fn schedule_retry(&mut self, stop: usize, now: Instant) -> bool {
        let Next::Failed { at, retry } = self.stops[stop].next else { return false };
        if self.retries >= self.client.options.max_retries {
            return false;
        }
        let delay = match (retry, at) {
            (Retry::AfterRateLimit, Some(at)) => at - now,
            _ => self.backoff(self.retries).max(at.unwrap_or(now) - now),
        };
        self.retries += 1;
        self.stops[stop].next = Next::Ready { at: Some(now + delay), retry: Some(retry) };
        self.announce_retry(stop, delay);
        true
    }

    /// A batch item's fault uses up a retry only if it was no outage, which shows once the attempts around it have ended.
    async fn sit_out(&mut self, attempt: u64) -> Outcome<()> {
        let (Some(batch), Next::Failed { at, retry }) = (self.batch.clone(), self.stops[0].next) else { return Ok(()) };
        let (client, now) = (self.client.clone(), Instant::now());
        batch.outage.lock().failed(attempt, self.place.arrival, self.is_suspect);
        let delay = self.backoff(self.attempts - 1).max(at.unwrap_or(now) - now);
        let recheck = delay.min(client.options.backoff.base).max(LEAST_RECHECK);
        let (earliest, latest) = (self.deadline.min(now + recheck), self.deadline.min(now + self.timeout(0)));
        // Failures return sooner than answers, so attempts still in flight may yet show that the provider is up.
        let is_open_question =
            || self.upstream(0).state.lock().in_flight > 0 && !batch.outage.lock().succeeded_after(attempt);
        while Instant::now() < earliest || (Instant::now() < latest && is_open_question()) {
            let changed = client.changed.notified();
            batch.check()?;
            tokio::select! {
                () = changed => {}
                () = tokio::time::sleep(recheck.min(self.deadline - Instant::now())) => {}
            }
        }
        self.is_suspect |= batch.outage.lock().succeeded_after(attempt);
        if batch.outage.lock().excuses(attempt) {
            self.stops[0].timeouts = 0;
        } else if self.retries >= client.options.max_retries || self.stops[0].timeouts >= MOST_TIMEOUTS {
            self.stops[0].is_exhausted = true;
            return Err(self.give_up(now));
        } else {
            self.retries += 1;
        }
        self.stops[0].next = Next::Ready { at: Some(now + delay), retry: Some(retry) };
        self.announce_retry(0, delay);
        Ok(())
    }

    fn backoff(&self, retry: u32) -> Duration {
        self.client.options.backoff.delay(retry, &mut *self.client.rng.lock())
    }

    pub(super) fn announce_retry(&self, stop: usize, delay: Duration) {
        if let Some(error) = self.stops[stop].failure.as_deref() {
            let provider = &self.upstream(stop).name;
            self.client.emit(self.id, Event::Retry { provider, attempt: self.attempts, delay: millis(delay), error });
        }
    }
}
