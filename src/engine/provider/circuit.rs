//! One attempt as its circuit sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::entry::Provider;
use super::route::{Route, RouteState};
use crate::engine::event::Observer;
use crate::engine::failure::Failure;
use crate::engine::runtime::now;
use crate::policy::breaker::Clearance;
use crate::policy::health::Health;

/// Taken as the attempt is sent, never while a call waits. Dropping it says nothing about the provider, and frees a
/// half-open circuit's trial.
pub struct CircuitGuard {
    provider: Arc<Provider>,
    route: Arc<Route>,
    observer: Arc<dyn Observer>,
    /// None beside a trial that is streaming, where the attempt's outcome decides nothing.
    clearance: Option<Clearance>,
    sent_at: Instant,
    is_over: bool,
}

impl CircuitGuard {
    pub fn admit(
        provider: &Arc<Provider>,
        route: &Arc<Route>,
        observer: &Arc<dyn Observer>,
        now: Instant,
        is_last_resort: bool,
    ) -> Option<Self> {
        let clearance = provider.update(route, &**observer, now, None, |state, _| {
            state.admits(is_last_resort).then(|| {
                state.in_flight += 1;
                state.used_at = Some(now);
                state.silence.sent(now);
                state.breaker.admit(now)
            })
        })?;
        let (provider, route, observer) = (provider.clone(), route.clone(), observer.clone());
        Some(Self { provider, route, observer, clearance, sent_at: now, is_over: false })
    }

    pub fn is_trial(&self) -> bool {
        self.clearance.is_some_and(|clearance| clearance.is_trial)
    }

    /// A trial passes only when its stream ends: a provider that cuts every stream begins each one well.
    pub fn began_streaming(&self, now: Instant) {
        self.provider.update(&self.route, &*self.observer, now, None, |state, _| {
            state.silence.heard(now);
            state.access.granted();
            state.is_trial_streaming |= self.is_trial();
        });
    }

    /// `latency` is None for a probe, whose time says little.
    pub fn succeeded(mut self, now: Instant, latency: Option<Duration>) {
        let (clearance, sent_at) = (self.clearance, self.sent_at);
        self.end(now, None, |state, health| {
            state.silence.heard(now);
            state.access.granted();
            state.answered_from = state.answered_from.max(Some(sent_at));
            if let Some(latency) = latency {
                health.succeeded(now, latency);
            }
            if let Some(clearance) = clearance {
                state.breaker.succeeded(now, clearance);
            }
        });
    }

    /// The provider is at fault. A trial counts against the circuit at once. Any other attempt counts when its call
    /// gives up on the provider, through `blame` with what is returned.
    pub fn faulted(mut self, now: Instant, error: &Failure, is_local: bool, is_call: bool) -> Option<Clearance> {
        let clearance = self.clearance;
        self.end(now, Some(error), |state, health| {
            state.is_fault_local = is_local;
            if is_call {
                health.failed(now);
            }
            match clearance {
                Some(clearance) if clearance.is_trial => state.breaker.failed(now, clearance),
                Some(clearance) => state.breaker.ended(now, clearance),
                None => {}
            }
        });
        clearance
    }

    /// The provider is there, but refused. The call may yet `blame` it.
    pub fn refused(self, now: Instant) -> Option<Clearance> {
        self.provider.update(&self.route, &*self.observer, now, None, |state, _| {
            state.silence.heard(now);
            state.is_fault_local = false;
        });
        self.clearance
    }

    fn end(&mut self, now: Instant, error: Option<&Failure>, verdict: impl FnOnce(&mut RouteState, &mut Health)) {
        self.is_over = true;
        self.provider.update(&self.route, &*self.observer, now, error, |state, health| {
            state.in_flight -= 1;
            state.is_trial_streaming &= !self.is_trial();
            verdict(state, health);
        });
    }
}

impl Drop for CircuitGuard {
    fn drop(&mut self) {
        if !self.is_over {
            let (now, clearance) = (now(), self.clearance);
            self.end(now, None, |state, _| {
                if let Some(clearance) = clearance {
                    state.breaker.ended(now, clearance);
                }
            });
        }
    }
}
