//! A call and each of its attempts enter the counts once, however they end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bill::Paid;
use super::context::Context;
use super::reply::{Meta, Source};
use crate::engine::event::{AttemptEnd, AttemptStart, Event, Observer, Purpose};
use crate::engine::failure::{Code, Failure};
use crate::engine::provider::Provider;
use crate::engine::report::{CallTiming, Reporter};
use crate::engine::runtime::now;
use crate::monitor::millis;
use crate::monitor::tally::{AttemptResult, CallOutcome};
use crate::policy::shedding::WaitReason;
use crate::wire::{Outline, TokenUsage};

pub struct CallRecord {
    /// None once the call has been counted.
    reporter: Option<Arc<Reporter>>,
    /// Whom an abort is counted with.
    pub provider: usize,
    /// In a line.
    queued: Duration,
    waits: Vec<(WaitReason, Duration)>,
    /// Boxed, as most calls that wait have paid nothing.
    paid: Option<Box<Paid>>,
}

impl CallRecord {
    pub fn new(reporter: Arc<Reporter>, provider: usize) -> Self {
        Self { reporter: Some(reporter), provider, queued: Duration::ZERO, waits: Vec::new(), paid: None }
    }

    pub fn add_wait(&mut self, reason: WaitReason, time: Duration, was_in_line: bool) {
        if was_in_line {
            self.queued += time;
        }
        match self.waits.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, total)) => *total += time,
            None => self.waits.push((reason, time)),
        }
    }

    /// For any reason.
    pub fn waited(&self) -> Duration {
        self.waits.iter().map(|&(_, time)| time).sum()
    }

    /// What has held the call longest.
    pub fn waited_for(&self) -> Option<WaitReason> {
        self.waits.iter().max_by_key(|(_, time)| *time).map(|&(reason, _)| reason)
    }

    pub fn pay(&mut self, attempt: Option<Paid>) {
        self.paid = self.paid_with(attempt).map(Box::new);
    }

    /// All that the call has cost, with one more attempt.
    pub fn paid_with(&self, attempt: Option<Paid>) -> Option<Paid> {
        self.paid.as_deref().copied().into_iter().chain(attempt).reduce(Paid::plus)
    }

    pub fn meta(&self, context: &Context, attempts: u32) -> Meta {
        let (latency, waited_for) = (now() - context.given.started, self.waited_for());
        let (cost, usage) = self.paid.as_ref().map_or((None, None), |paid| (paid.cost, Some(paid.usage)));
        Meta { attempts, latency, queued: self.queued, waited_for, cost, usage, ..Meta::default() }
    }

    pub fn succeeded(&mut self, context: &Context, provider: usize, meta: &Meta) {
        if let Some(reporter) = self.reporter.take() {
            let now = context.given.started + meta.latency;
            reporter.call_succeeded(&*context.given.observer, now, provider, &self.timing(meta));
        }
    }

    pub fn failed(&mut self, context: &Context, failure: &Failure, meta: &Meta) {
        let stand_in = match meta.source {
            Source::Provider => None,
            Source::Cache => Some(CallOutcome::Cache),
            Source::Fallback => Some(CallOutcome::Fallback),
        };
        if let Some(reporter) = self.reporter.take() {
            let timing = CallTiming { waited_for: failure.waited_for, ..self.timing(meta) };
            reporter.call_failed(&*context.given.observer, failure, stand_in, &timing);
        }
    }

    fn timing(&self, meta: &Meta) -> CallTiming {
        let &Meta { latency, queued, waited_for, attempts, .. } = meta;
        CallTiming { latency, queued, waited: self.waited(), waited_for, attempts }
    }
}

/// An abort drops the call wherever it waits. That is no failure, so only the metrics hear of it.
impl Drop for CallRecord {
    fn drop(&mut self) {
        if let Some(reporter) = &self.reporter {
            reporter.tally(Some(self.provider), |tally| tally.calls[CallOutcome::Aborted as usize] += 1);
        }
    }
}

pub struct AttemptRecord {
    /// None once the attempt has been counted.
    reporter: Option<Arc<Reporter>>,
    provider: usize,
    number: u32,
    /// The call's observer and its start, if that traces attempts.
    tracer: Option<(Arc<dyn Observer>, Instant)>,
}

impl AttemptRecord {
    pub fn begin(context: &Context, provider: &Provider, model: Option<&str>, number: u32, purpose: Purpose) -> Self {
        let (reporter, observer) = (context.reporter().clone(), &context.given.observer);
        match purpose {
            Purpose::Retry => reporter.tally(Some(provider.index), |tally| tally.retries += 1),
            Purpose::Hedge => reporter.tally(Some(provider.index), |tally| tally.hedges += 1),
            Purpose::First | Purpose::Failover => {}
        }
        let tracer = observer.traces_attempts().then(|| (observer.clone(), context.given.started));
        if tracer.is_some() {
            let config = provider.config();
            observer.notify(Event::AttemptStart(AttemptStart {
                number,
                purpose,
                provider: &config.name,
                vendor: config.dialect.vendor(),
                host: config.base_url.host_str().unwrap_or_default(),
                port: config.base_url.port_or_known_default(),
                model,
                started: millis(now() - context.given.started),
            }));
        }
        Self { reporter: Some(reporter), provider: provider.index, number, tracer }
    }

    /// `latency` ends at the answer, or at a stream's first content.
    pub fn succeeded<'a>(
        mut self,
        latency: Duration,
        usage: Option<&TokenUsage>,
        outline: impl FnOnce() -> Option<Outline<'a>>,
    ) {
        if let Some(reporter) = self.reporter.take() {
            reporter.tally(Some(self.provider), |tally| {
                tally.attempts[AttemptResult::Success as usize] += 1;
                tally.attempt_duration.record(latency);
            });
        }
        self.trace(AttemptResult::Success, || AttemptEnd {
            response: outline().map(Into::into),
            input_tokens: usage.map(|usage| usage.input),
            cached_input_tokens: usage.map(|usage| usage.cached_input).filter(|&tokens| tokens > 0),
            cache_write_tokens: usage.map(|usage| usage.cache_write).filter(|&tokens| tokens > 0),
            output_tokens: usage.map(|usage| usage.output),
            ..AttemptEnd::default()
        });
    }

    pub fn failed(mut self, failure: &Failure) {
        let result = match failure.code {
            Code::RateLimit => AttemptResult::RateLimited,
            Code::Network => AttemptResult::NetworkError,
            Code::TimedOut => AttemptResult::Timeout,
            Code::Auth | Code::Quota => AttemptResult::Denied,
            code if code.is_callers() => AttemptResult::BadRequest,
            _ => AttemptResult::ServerError,
        };
        self.end(result, Some(failure));
    }

    /// No request left the process, so there is nothing to count.
    pub fn never_sent(mut self) {
        self.reporter = None;
        self.trace(AttemptResult::Cancelled, AttemptEnd::default);
    }

    fn end(&mut self, result: AttemptResult, error: Option<&Failure>) {
        if let Some(reporter) = self.reporter.take() {
            reporter.tally(Some(self.provider), |tally| tally.attempts[result as usize] += 1);
            self.trace(result, || AttemptEnd { error, ..AttemptEnd::default() });
        }
    }

    fn trace<'a>(&self, result: AttemptResult, details: impl FnOnce() -> AttemptEnd<'a>) {
        if let Some((observer, started)) = &self.tracer {
            let (result, ended) = (AttemptResult::NAMES[result as usize], millis(now() - *started));
            observer.notify(Event::AttemptEnd(AttemptEnd { number: self.number, result, ended, ..details() }));
        }
    }
}

impl Drop for AttemptRecord {
    fn drop(&mut self) {
        self.end(AttemptResult::Cancelled, None);
    }
}
