//! One tiny request, which tells whether a model is there. A backup that nobody calls may be down when it is needed;
//! a silent provider may only be writing long answers; a batch's failing item may be the only one.

use std::sync::Arc;
use std::time::Duration;

use super::attempt::Attempt;
use super::config::{CallOptions, FOREVER};
use super::event::Observer;
use super::fleet::PATIENCE;
use super::lane::{AdmissionRequest, Lane, Wait};
use super::provider::{CircuitGuard, Provider, Route, RouteName};
use super::runtime::{now, supervise};
use super::waiter::Position;
use crate::policy::failover::{Check, FaultKind};
use crate::policy::limiter::Cost;
use crate::policy::shedding::Patience;
use crate::policy::timeout::Timeouts;
use crate::wire::Request;

pub struct Probe {
    pub provider: Arc<Provider>,
    pub route: Arc<Route>,
    /// The route's, unless `options` hold a credential.
    pub lane: Arc<Lane>,
    pub request: Request,
    pub options: Arc<CallOptions>,
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
pub enum Urgency {
    /// It never waits in line: the calls there will show how the provider is.
    Routine,
    /// It goes before all calls, and waits for the limits for so long.
    First(Duration),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Finding {
    Checked(Check),
    RateLimited,
    /// It was not sent, or the process was frozen.
    Nothing,
}

impl Probe {
    /// It is a half-open circuit's trial if none is out, so that no call has to be.
    pub async fn run(self, urgency: Urgency, observer: &Arc<dyn Observer>) -> Finding {
        let Self { provider, route, lane, request, options, timeout } = self;
        let Ok(prepared) = provider.config().dialect.prepare(&request, route.model.as_deref()) else {
            return Finding::Nothing;
        };
        let has_clients_key = Arc::ptr_eq(&lane, &route.membership.lane);
        let Some(permit) = Wait::for_permit(lane, urgency.admission_request()).await else { return Finding::Nothing };
        let sent_at = now();
        let is_half_open = route.state.lock().breaker.is_half_open();
        let trial = is_half_open.then(|| CircuitGuard::admit(&provider, &route, observer, sent_at, true)).flatten();
        let attempt = Attempt {
            provider: provider.clone(),
            request: request.clone(),
            prepared,
            options: options.clone(),
            receipt: permit.receipt(),
            sent_at,
            timeouts: Timeouts::new(Some(timeout), false),
            deadline: sent_at + FOREVER,
        };
        let error = attempt.run().await.err();

        let now = now();
        let check = match error.as_ref().map(|error| (error.kind(), error)) {
            None => Check::Answered,
            // Some models refuse a cap of one token, which shows that they are there.
            Some((FaultKind::BadRequest | FaultKind::Forbidden | FaultKind::FailedGeneration, _)) => Check::Answered,
            Some((FaultKind::RateLimit, error)) => {
                let signals = error.refused().map(|refused| refused.signals).unwrap_or_default();
                permit.refused(&signals, &mut None, provider.services.config.rules.backoff.max);
                return Finding::RateLimited;
            }
            Some((kind, error)) if kind == FaultKind::NoSocket || error.was_frozen() => return Finding::Nothing,
            Some((FaultKind::Auth | FaultKind::Quota | FaultKind::UnknownModel, _)) => Check::Denied,
            Some(_) => Check::Down,
        };
        if has_clients_key {
            let denial = error.as_ref().and_then(|error| error.kind().denial());
            provider.update(&route, &**observer, now, None, |state, _| match denial {
                Some(denial) => state.access.denied(now, denial),
                None if check == Check::Answered => state.access.granted(),
                None => {}
            });
        }
        if matches!(urgency, Urgency::Routine) {
            provider.update(&route, &**observer, now, None, |_, health| match check {
                Check::Answered => health.probe_passed(now, now - sent_at),
                Check::Denied | Check::Down => health.probe_failed(now),
            });
        }
        match (trial, error.filter(|_| check != Check::Answered)) {
            (Some(trial), None) => trial.succeeded(now, None),
            (Some(trial), Some(error)) => {
                let failure = error.describe(&provider.endpoint, &options.headers, &request);
                trial.faulted(now, &failure, failure.lacks_key, false);
            }
            (None, None) => provider.update(&route, &**observer, now, None, |state, _| state.silence.heard(now)),
            (None, Some(_)) => {}
        }
        Finding::Checked(check)
    }

    pub fn run_in_background(self) {
        let services = self.provider.services.clone();
        let (observer, urgency) = (services.reporter.observer.clone(), Urgency::First(self.timeout));
        services.tasks.spawn(async move {
            self.run(urgency, &observer).await;
        });
    }

    /// Asks in the background whether a quiet model is there, unless that was asked a short while ago.
    pub fn ask_if_silent(self) {
        if !self.route.state.lock().silence.ask(now()) {
            return;
        }
        let (provider, route, services) = (self.provider.clone(), self.route.clone(), self.provider.services.clone());
        services.tasks.spawn(async move {
            let observer = &provider.services.reporter.observer;
            let urgency = Urgency::First(self.timeout);
            let is_alive = match self.run(urgency, observer).await {
                Finding::Nothing => None,
                finding => Some(finding != Finding::Checked(Check::Down)),
            };
            provider.update(&route, &**observer, now(), None, |state, _| state.silence.answered(now(), is_alive));
        });
    }
}

impl Urgency {
    fn admission_request(self) -> AdmissionRequest {
        let (priority, wait) = match self {
            // Enough for a permit to come from Redis.
            Self::Routine => (u32::MAX, 2 * PATIENCE),
            Self::First(wait) => (0, wait),
        };
        let now = now();
        let patience = Patience { started: now, deadline: now + FOREVER, waits_until: now + wait };
        let request = AdmissionRequest::new(Position::last(priority), Cost { prompt: 8, max_output: 1 }, patience);
        AdmissionRequest { only_for_ramp: matches!(self, Self::Routine), ..request }
    }
}

/// Asks the provider's own model, else the one last used, else for the list of models.
pub async fn check_health(provider: &Arc<Provider>, observer: &Arc<dyn Observer>) {
    let last_used = || {
        let routes = &provider.state.lock().routes;
        routes.iter().rfind(|route| route.section.is_none()).and_then(|route| route.model.clone())
    };
    let config = provider.config();
    let model = config.model.clone().or_else(last_used);
    // A cloud's list of models may be missing, or be no sign of the one that calls will name.
    let is_cloud = config.dialect.profile.cloud.is_some();
    let model = model.or_else(|| config.models.values().min().filter(|_| is_cloud).map(|model| model.as_str().into()));
    if model.is_none() && is_cloud {
        return;
    }
    let route = provider.route(RouteName { model: model.as_deref(), section: None });
    let probe = Probe {
        provider: provider.clone(),
        lane: route.membership.lane.clone(),
        route,
        request: provider.config().dialect.probe_request(model.as_deref(), None),
        options: CallOptions::standard(),
        timeout: provider.services.config.probes.timeout,
    };
    probe.run(Urgency::Routine, observer).await;
}

/// Probes whenever nothing has shown the provider's health for `interval`.
pub async fn watch_health(provider: Arc<Provider>, interval: Duration) {
    let watch = || async {
        loop {
            let due = provider.state.lock().health.last_check.map(|at| at + interval).filter(|&due| due > now());
            if due.is_none() {
                check_health(&provider, &provider.services.reporter.observer).await;
            }
            tokio::time::sleep_until(due.unwrap_or_else(|| now() + interval).into()).await;
        }
    };
    supervise(watch).await;
}
