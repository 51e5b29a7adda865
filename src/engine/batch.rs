//! What the calls of one batch share: their rules, whether the provider is down, and whether to give up.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::config::{BatchConfig, CallOptions, FOREVER};
use super::failure::{Code, Failure, Outcome};
use super::probe::{Finding, Probe, Urgency};
use super::provider::{Provider, Route};
use super::runtime::{self, now};
use super::services::Services;
use crate::policy::failover::{Check, Rules};

pub struct Batch {
    pub options: Arc<CallOptions>,
    pub(super) rules: Rules,
    services: Arc<Services>,
    max_outage: Duration,
    trouble: Mutex<Trouble>,
    stopped: Notify,
    /// One for each of the client's providers, so that a hung member of a pool holds up no check of another.
    providers: Box<[ProviderRecord]>,
}

#[derive(Default)]
struct ProviderRecord {
    /// Locked while a probe is out, so that the items which fail meanwhile share the next.
    last_check: tokio::sync::Mutex<Option<LastCheck>>,
    first_answered: OnceLock<Weak<Route>>,
}

#[derive(Default)]
struct Trouble {
    /// The first setback after the last answer, and the code of the latest.
    since: Option<(Instant, Code)>,
    is_watched: bool,
    stopped_by: Option<Box<Failure>>,
}

struct LastCheck {
    route: Weak<Route>,
    /// It holds for the faults before this.
    covers: Instant,
    check: Check,
}

impl Batch {
    pub(super) fn new(services: Arc<Services>, config: BatchConfig, providers: usize) -> Arc<Self> {
        Arc::new(Self {
            options: Arc::new(config.call),
            rules: services.config.rules.for_batch(),
            services,
            max_outage: config.max_outage,
            trouble: Mutex::default(),
            stopped: Notify::new(),
            providers: (0..providers).map(|_| ProviderRecord::default()).collect(),
        })
    }

    /// Attempts in flight go on; every other item fails.
    pub fn halt(&self) {
        self.stop(&mut Failure::new(Code::Shutdown, "the batch was stopped"));
    }

    pub(super) fn stop(&self, failure: &mut Failure) {
        failure.stops_batch = true;
        self.trouble.lock().stopped_by.get_or_insert_with(|| Box::new(failure.clone()));
        self.services.waiting.wake_all();
        self.stopped.notify_waiters();
    }

    pub(super) fn ensure_running(&self) -> Outcome<()> {
        self.trouble.lock().stopped_by.clone().map_or(Ok(()), Err)
    }

    pub(super) fn answered(&self, provider: &Provider, route: &Arc<Route>) {
        self.trouble.lock().since = None;
        self.providers[provider.index].first_answered.get_or_init(|| Arc::downgrade(route));
    }

    /// Whether its items name several models, so that an unknown one is no reason to stop.
    pub(super) fn has_answers_beside(&self, provider: &Provider, route: &Arc<Route>) -> bool {
        self.providers[provider.index]
            .first_answered
            .get()
            .is_some_and(|answered| answered.as_ptr() != Arc::as_ptr(route))
    }

    /// Whether the model answers others, given that an attempt sent at `sent_at` has just failed. None if the batch
    /// stops first.
    pub(super) async fn check(&self, probe: Probe, sent_at: Instant) -> Option<Check> {
        let (stopped, failed_at) = (self.stopped.notified(), now());
        self.ensure_running().ok()?;
        let checked = async {
            let mut last = self.providers[probe.provider.index].last_check.lock().await;
            let route = Arc::downgrade(&probe.route);
            if probe.route.state.lock().answered_from > Some(sent_at) {
                return Check::Answered;
            }
            if let Some(last) = last.as_ref().filter(|last| last.route.ptr_eq(&route) && last.covers >= failed_at) {
                return last.check;
            }
            let began = now();
            let check = match probe.run(Urgency::First(FOREVER), &self.services.reporter.observer).await {
                Finding::Checked(check) => check,
                Finding::RateLimited | Finding::Nothing => Check::Down,
            };
            // An outage is not asked about again at once: no item is lost by taking it to go on.
            let covers = if check == Check::Down { now() + self.rules.backoff.base } else { began };
            last.insert(LastCheck { route, covers, check }).check
        };
        tokio::select! {
            biased;
            () = stopped => None,
            check = checked => Some(check),
        }
    }

    pub(super) fn set_back(self: &Arc<Self>, now: Instant, code: Code) {
        let mut trouble = self.trouble.lock();
        trouble.since = Some((trouble.since.map_or(now, |(since, _)| since), code));
        if !std::mem::replace(&mut trouble.is_watched, true) {
            let batch = Arc::downgrade(self);
            runtime::spawn(async move {
                while let Some(wait) = batch.upgrade().and_then(|batch| batch.patience_left()) {
                    tokio::time::sleep(wait.min(Duration::from_secs(60))).await;
                }
            });
        }
    }

    /// None ends the watch: answers are back, or the batch has given up.
    fn patience_left(&self) -> Option<Duration> {
        let mut trouble = self.trouble.lock();
        trouble.is_watched = trouble.since.is_some();
        let (since, code) = trouble.since?;
        drop(trouble);
        let left = Some(self.max_outage.saturating_sub(now() - since)).filter(|left| !left.is_zero());
        if left.is_none() {
            let message = format!("the batch had no answer for {} ms (maxOutage)", self.max_outage.as_millis());
            self.stop(&mut Failure::new(code, message));
        }
        left
    }
}
