use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::lines::{self, Entry};
use super::logger::Logger;
use super::timeline;
use super::timing::CallTiming;
use crate::engine::config::Tenant;
use crate::engine::event::{Event, Observer};
use crate::engine::failure::{Code, Failure};
use crate::engine::runtime::{self, now};
use crate::monitor::history::History;
use crate::monitor::tally::{CallOutcome, Tally};
use crate::monitor::tenants::{HeavyTenants, TenantUse};
use crate::monitor::{Monitor, epoch_millis};

const ALERT_RECHECK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub fires: u64,
    pub successes: u64,
    pub failures: u64,
    pub rejects: u64,
    pub timeouts: u64,
    pub fallbacks: u64,
    pub cache_hits: u64,
    pub failovers: u64,
}

/// Its locks are taken last: nothing else is locked while one of them is held.
pub struct Reporter {
    /// For the events that no call caused.
    pub observer: Arc<dyn Observer>,
    pub monitor: Mutex<Monitor>,
    pub stats: Mutex<Stats>,
    /// Only once the client has a dashboard.
    pub history: OnceLock<Box<Mutex<History<Code>>>>,
    /// Likewise.
    pub tenants: Mutex<Option<Box<HeavyTenants>>>,
    /// Only if the user gave a logger.
    pub logger: Option<Arc<Logger>>,
    provider_names: Vec<Arc<str>>,
}

impl Reporter {
    pub fn new(observer: Arc<dyn Observer>, provider_names: Vec<Arc<str>>, has_logger: bool) -> Self {
        Self {
            logger: has_logger.then(|| Logger::new(observer.clone())),
            observer,
            monitor: Mutex::default(),
            stats: Mutex::default(),
            history: OnceLock::new(),
            tenants: Mutex::default(),
            provider_names,
        }
    }

    pub fn index_of(&self, provider: &str) -> Option<usize> {
        self.provider_names.iter().position(|name| **name == *provider)
    }

    pub fn emit(&self, observer: &dyn Observer, event: Event) {
        match event {
            Event::Open { provider, .. } => self.monitor.lock().record_circuit_open(self.index_of(provider)),
            Event::Failover { from, .. } => {
                self.stats.lock().failovers += 1;
                self.tally(self.index_of(from), |tally| tally.failovers += 1);
            }
            Event::RateLimit { provider, .. } => self.monitor.lock().record_rate_limit(now(), self.index_of(provider)),
            _ => {}
        }
        if let Some(history) = self.history.get() {
            timeline::add_event(&mut history.lock(), epoch_millis(now()), &event, |name| self.index_of(name));
        }
        self.log(observer, || lines::of_event(&event));
        observer.notify(event);
    }

    fn log(&self, observer: &dyn Observer, entry: impl FnOnce() -> Option<Entry>) {
        if let Some(logger) = &self.logger
            && let Some(entry) = entry()
        {
            let provider = entry.line.fields.provider.as_deref().and_then(|name| self.index_of(name));
            logger.write(observer, provider, entry);
        }
    }

    pub fn tally(&self, provider: Option<usize>, count: impl FnOnce(&mut Tally)) {
        count(self.monitor.lock().tallies.of(provider));
    }

    pub fn tenant_used(&self, now: Instant, tenant: &Tenant, tokens: u64, cost: Option<f64>) {
        if self.history.get().is_some() {
            let used = TenantUse { attempts: 1, tokens, cost, budget: tenant.budget.as_deref().copied() };
            self.tenants.lock().get_or_insert_default().record(now, &tenant.id, used);
        }
    }

    pub fn call_succeeded(&self, observer: &dyn Observer, now: Instant, provider: usize, timing: &CallTiming) {
        self.stats.lock().successes += 1;
        record_call(&mut self.monitor.lock(), now, Some(provider), CallOutcome::Success, timing);
        self.log(observer, || lines::of_answer(&self.provider_names[provider], timing));
    }

    /// `stand_in` is the cache or the fallback, if one of them answers.
    pub fn call_failed(
        self: &Arc<Self>,
        observer: &dyn Observer,
        failure: &Failure,
        stand_in: Option<CallOutcome>,
        timing: &CallTiming,
    ) {
        let (now, is_rejection) = (now(), failure.code.is_rejection());
        let provider = failure.provider.as_deref().and_then(|name| self.index_of(name));
        let outcome = stand_in.unwrap_or(if is_rejection { CallOutcome::Rejected } else { CallOutcome::Failure });
        {
            let stats = &mut *self.stats.lock();
            stats.rejects += u64::from(is_rejection);
            stats.failures += u64::from(!is_rejection);
            stats.timeouts += u64::from(failure.code == Code::TimedOut);
            stats.cache_hits += u64::from(outcome == CallOutcome::Cache);
            stats.fallbacks += u64::from(outcome == CallOutcome::Fallback);
        }
        self.note_failure(outcome, provider, failure);
        self.log(observer, || Some(lines::of_failure(failure, timing)));
        self.alerting(observer, || {
            let monitor = &mut *self.monitor.lock();
            record_call(monitor, now, provider, outcome, timing);
            if failure.code == Code::RateLimit {
                monitor.record_rate_limited_call(now);
            }
        });
    }

    /// A call that came after the shutdown. That is no trouble with a provider, so it raises no alert.
    pub fn call_came_late(&self) {
        {
            let stats = &mut *self.stats.lock();
            stats.fires += 1;
            stats.rejects += 1;
        }
        self.tally(None, |tally| tally.calls[CallOutcome::Rejected as usize] += 1);
        self.note_failure(CallOutcome::Rejected, None, &Failure::new(Code::Shutdown, ""));
    }

    fn note_failure(&self, outcome: CallOutcome, provider: Option<usize>, failure: &Failure) {
        if let Some(history) = self.history.get() {
            timeline::add_failure(&mut history.lock(), epoch_millis(now()), outcome, provider, failure);
        }
    }

    /// Around the recording of a failure, which may raise the alert. A success never looks at it.
    pub fn alerting(self: &Arc<Self>, observer: &dyn Observer, record: impl FnOnce()) {
        // Successes may have cleared it since.
        let earlier = self.monitor.lock().raises_alert(now());
        record();
        let mut monitor = self.monitor.lock();
        let raised = monitor.raises_alert(now()).or(earlier);
        let is_watched = std::mem::replace(&mut monitor.is_watched, true);
        drop(monitor);
        if !is_watched {
            self.watch_alert();
        }
        if let Some(rule) = raised {
            self.emit(observer, Event::Alert { rule });
        }
    }

    /// The share of failures also rises with no call at all, as successes grow old.
    fn watch_alert(self: &Arc<Self>) {
        let reporter = Arc::downgrade(self);
        runtime::spawn(async move {
            let mut goes_on = true;
            while goes_on {
                tokio::time::sleep(ALERT_RECHECK).await;
                let Some(reporter) = reporter.upgrade() else { return };
                let mut monitor = reporter.monitor.lock();
                let raised = monitor.raises_alert(now());
                goes_on = monitor.has_recent_trouble(now());
                monitor.is_watched = goes_on;
                drop(monitor);
                if let Some(rule) = raised {
                    reporter.emit(&*reporter.observer, Event::Alert { rule });
                }
            }
        });
    }
}

fn record_call(
    monitor: &mut Monitor,
    now: Instant,
    provider: Option<usize>,
    outcome: CallOutcome,
    timing: &CallTiming,
) {
    monitor.record_call(now, provider, outcome, timing.latency, timing.queued);
    if let Some(reason) = timing.waited_for {
        monitor.tallies.of(provider).record_wait(reason, timing.waited);
    }
}
