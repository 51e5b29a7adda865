//! What a failed attempt means: try again, go elsewhere or give up, and whether the circuit hears of it.

use std::time::{Duration, Instant};

use super::Call;
use super::flight::Sent;
use super::route::{Blame, Next, Retry};
use crate::engine::attempt::Fault;
use crate::engine::circuit::blame;
use crate::engine::event::Event;
use crate::engine::failure::{Code, Failure, Outcome};
use crate::monitor::millis;
use crate::net::NetError;
use crate::wire::classify::Class;

const WAIT_FOR_SOCKET: Duration = Duration::from_millis(100);
/// A timed-out attempt may have been billed.
pub const MOST_TIMEOUTS: u8 = 2;

impl Call {
    /// Records the fault in its stop. An error ends the call at once.
    pub(super) fn judge(&mut self, Sent { stop, gate, record, at: sent_at, .. }: Sent, fault: Fault) -> Outcome<()> {
        let now = Instant::now();
        let (class, size, retry_after) = match &fault {
            Fault::Refused { refusal, retry_after, .. } => (refusal.class, refusal.context, *retry_after),
            Fault::Wire(NetError::NoSocket) => {
                record.never_sent();
                self.attempts -= 1;
                self.stops[stop].attempts -= 1;
                self.stops[stop].next = Next::Ready { at: Some(now + WAIT_FOR_SOCKET), retry: None };
                return Ok(());
            }
            _ => (Class::Overloaded, None, None),
        };
        let is_oversized = matches!(fault, Fault::Wire(NetError::TooLarge));
        let mut failure = fault.describe(self.upstream(stop), &self.options, self.request.json());
        failure.attempts = self.attempts;
        record.failed(&failure);
        let (code, at) = (failure.code, retry_after.map(|wait| now + wait));
        let is_retried = self.is_retried(class, failure.status) && !is_oversized;
        let may_repeat = is_retried && at.is_none_or(|at| at < self.deadline);
        // A call that spent most of its time in line has not given the provider a fair chance.
        let was_cut_short = now >= self.deadline && now - sent_at < sent_at - self.started;
        let is_out_of_retries = self.retries >= self.client.options.max_retries;

        let blame = match class {
            // One tenant's spent key says nothing of the provider, and must not shut out the other tenants.
            Class::Quota | Class::RateLimit if self.has_own_credential() => Blame::None,
            Class::Overloaded | Class::Quota if !was_cut_short => Blame::Pending(gate.faulted(now, &failure)),
            Class::RateLimit if may_repeat && is_out_of_retries && !self.waits_out_limits(stop, now) => {
                Blame::Pending(gate.refused())
            }
            Class::Auth | Class::UnknownModel => Blame::IfAnsweredElsewhere(gate.refused()),
            _ => Blame::None,
        };
        self.hold_against(stop, blame);
        let it = &mut self.stops[stop];
        it.timeouts = it.timeouts.saturating_add(u8::from(code == Code::TimedOut));
        it.is_exhausted = it.timeouts >= MOST_TIMEOUTS && self.batch.is_none();
        it.failure = Some(failure);
        it.next = match class {
            _ if !may_repeat || it.is_exhausted => Next::Never,
            Class::RateLimit => Next::Failed { at, retry: Retry::AfterRateLimit },
            _ => Next::Failed { at, retry: Retry::AfterFault },
        };

        match class {
            Class::RateLimit => self.rate_limited(stop, retry_after, now),
            Class::Overloaded => self.lane(stop).faulted(),
            Class::ContextTooLong => self.overflowed(stop, size),
            // From a backup, a 400 may be its own quirk, and must not hide the outage that led there.
            Class::BadRequest | Class::Filtered if !may_repeat && stop == self.preferred => {
                return Err(self.give_up(now));
            }
            _ => {}
        }
        if now >= self.deadline && code == Code::TimedOut {
            let all = self.give_up(now);
            let mut failure = self.stops[stop].failure.clone().unwrap_or_else(|| all.clone());
            failure.message += &format!(", when the deadline of {} ms passed", self.deadline_millis());
            failure.errors = all.errors;
            return Err(failure);
        }
        if let Some(batch) = self.batch.as_ref().filter(|_| matches!(class, Class::RateLimit | Class::Overloaded)) {
            batch.set_back(now, code);
        }
        Ok(())
    }

    fn is_retried(&self, class: Class, status: Option<u16>) -> bool {
        let is_transient = matches!(class, Class::Overloaded | Class::RateLimit);
        match (&self.client.options.retry_on, status) {
            _ if class == Class::Quota => false,
            _ if is_transient && self.batch.is_some() => true,
            (Some(listed), Some(status @ 300..)) => listed.contains(&status),
            _ => is_transient,
        }
    }

    /// While a provider takes other calls, its 429 only means "wait your turn".
    fn waits_out_limits(&mut self, stop: usize, now: Instant) -> bool {
        self.batch.is_some() || (!self.client.options.retries_are_capped && self.lane(stop).is_taking_calls(now))
    }

    fn rate_limited(&mut self, stop: usize, retry_after: Option<Duration>, now: Instant) {
        let provider = Some(self.stops[stop].provider);
        self.client.record_trouble(self.id, now, |monitor| monitor.record_rate_limit(now, provider));
        let event = Event::RateLimit { provider: &self.upstream(stop).name, retry_after: retry_after.map(millis) };
        self.client.emit(self.id, event);
        if let Next::Failed { at, .. } = self.stops[stop].next
            && self.waits_out_limits(stop, now)
        {
            self.stops[stop].next = Next::Ready { at, retry: None };
            if self.stops.len() == 1 {
                self.announce_retry(stop, retry_after.unwrap_or_default());
            }
        }
    }

    pub(super) fn hold_against(&mut self, stop: usize, blame: Blame) {
        if !matches!(self.stops[stop].blame, Blame::Counted) {
            self.stops[stop].blame = blame;
        }
    }

    /// The call leaves this provider.
    pub(super) fn count_against(&mut self, stop: usize) {
        let stop = &mut self.stops[stop];
        if let Blame::Pending(pass) = stop.blame {
            stop.blame = Blame::Counted;
            blame(&self.client, stop.provider, self.id, pass, stop.failure.as_deref());
        }
    }

    /// The error of a call that no provider is left for: the preferred provider's last. One that cannot take such a
    /// request gives way, so that another's outage is not blamed on the caller.
    pub(super) fn give_up(&self, now: Instant) -> Box<Failure> {
        let is_out_of_retries = self.retries >= self.client.options.max_retries;
        let from = |first| std::iter::once(first).chain((0..self.stops.len()).filter(move |&it| it != first));
        let can_take = |&stop: &usize| self.stops[stop].failure.as_ref().is_none_or(|it| it.code != Code::Invalid);
        let first = from(self.preferred).find(can_take).unwrap_or(self.preferred);
        let last_errors = from(first).filter_map(|stop| {
            let stop = &self.stops[stop];
            let exhausted = stop.is_exhausted || (is_out_of_retries && matches!(stop.next, Next::Failed { .. }));
            stop.failure.as_deref().map(|failure| Failure { exhausted, ..failure.clone() })
        });
        let errors: Vec<Failure> = last_errors.collect();
        let is_shut_out = self.stops[first].failure.is_none();
        let mut failure = match errors.iter().find(|error| !(is_shut_out && error.code.is_callers())) {
            Some(error) => Box::new(error.clone()),
            None => self.circuit_open(first, now),
        };
        if errors.len() > 1 || failure.code == Code::OpenBreaker {
            failure.errors = errors;
        }
        failure
    }

    fn circuit_open(&self, stop: usize, now: Instant) -> Box<Failure> {
        let mut failure = Failure::at(&self.upstream(stop).name, Code::OpenBreaker, "has an open circuit");
        let reopening = (0..self.stops.len()).filter_map(|stop| self.upstream(stop).state.lock().breaker.reopens_at());
        failure.retry_after = reopening.min().map(|at| millis(at - now));
        failure
    }
}
