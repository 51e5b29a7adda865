//! Every change to a provider's breaker or health passes through here, so none goes unannounced.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::client::{Client, NO_CALL};
use super::event::Event;
use super::failure::Failure;
use super::lane::Lane;
use super::options::Checked;
use super::runtime;
use super::upstream::UpstreamState;
use crate::policy::breaker::{CircuitState, Pass};
use crate::policy::fleet::{CircuitNews, Outage};
use crate::policy::health::HealthState;

impl Client {
    /// By hand, one provider or all.
    pub fn set_circuit(self: &Arc<Self>, provider: Option<&str>, open: bool) -> Checked<()> {
        let only = provider.map(|name| self.index_of(name)).transpose()?;
        for index in (0..self.upstreams.len()).filter(|&index| only.is_none_or(|only| only == index)) {
            self.update(index, NO_CALL, Instant::now(), None, |state| match open {
                true => state.breaker.hold_open(),
                false => state.breaker.close(),
            });
        }
        Ok(())
    }

    /// Opens the circuit of each provider that uses the lane, once for each outage.
    pub(super) fn follow_fleet(self: &Arc<Self>, lane: &Arc<Lane>, outage: Outage) {
        for index in (0..self.upstreams.len()).filter(|&index| self.upstreams[index].uses(lane)) {
            self.update(index, NO_CALL, Instant::now(), None, |state| {
                if std::mem::replace(&mut state.heard_outage, outage.id) != outage.id {
                    state.breaker.follow(outage.until, outage.failed_trials);
                }
            });
        }
    }

    pub(super) fn health(&self, state: &UpstreamState, now: Instant) -> HealthState {
        state.health.state(now, state.breaker.state() == CircuitState::Open, self.options.probes.failure_threshold)
    }

    /// `error` is shown as the cause, should the change open the circuit.
    pub(super) fn update<T>(
        self: &Arc<Self>,
        index: usize,
        call: u32,
        now: Instant,
        error: Option<&Failure>,
        change: impl FnOnce(&mut UpstreamState) -> T,
    ) -> T {
        let provider = &*self.upstreams[index].name;
        let state = &mut *self.upstreams[index].state.lock();
        let (circuit, admitted) = (state.breaker.state(), state.breaker.would_admit());
        let heard_outage = state.heard_outage;
        let result = change(state);
        let has_changed = state.breaker.state() != circuit;
        if has_changed {
            state.since = now;
            let event = match state.breaker.state() {
                CircuitState::Open => {
                    self.tick_at(index, state.breaker.reopens_at());
                    Event::Open { provider, error }
                }
                CircuitState::HalfOpen => Event::HalfOpen { provider },
                CircuitState::Closed => {
                    state.health.recovered();
                    Event::Close { provider }
                }
            };
            self.emit(call, event);
            if let Some(news) = CircuitNews::of(now, &state.breaker).filter(|_| state.heard_outage == heard_outage) {
                self.upstreams[index].tell_fleet(now, news);
            }
        }
        if has_changed || (!admitted && state.breaker.would_admit()) {
            self.changed.notify_waiters();
        }
        let health = self.health(state, now);
        if std::mem::replace(&mut state.announced_health, health) != health {
            self.emit(call, Event::Health { provider, health });
        }
        result
    }

    /// The timer keeps neither the process nor a dropped client alive.
    fn tick_at(self: &Arc<Self>, index: usize, at: Option<Instant>) {
        let (Some(at), client) = (at, Arc::downgrade(self)) else { return };
        runtime::spawn(async move {
            while let Some(left) = at.checked_duration_since(Instant::now()).filter(|_| client.strong_count() > 0) {
                tokio::time::sleep(left.min(Duration::from_secs(60))).await;
            }
            if let Some(client) = client.upgrade().filter(|client| !client.is_gone()) {
                let now = Instant::now();
                client.update(index, NO_CALL, now, None, |state| state.breaker.tick(now));
            }
        });
    }
}

/// The breaker's leave for one attempt. Dropping it says nothing about the provider, and frees a half-open trial.
pub struct Gate {
    client: Arc<Client>,
    index: usize,
    call: u32,
    pass: Pass,
    is_sent: bool,
    is_over: bool,
}

impl Gate {
    pub fn admit(client: &Arc<Client>, index: usize, call: u32, now: Instant) -> Option<Self> {
        let pass = client.update(index, call, now, None, |state| state.breaker.admit(now))?;
        Some(Self { client: client.clone(), index, call, pass, is_sent: false, is_over: false })
    }

    pub fn is_trial(&self) -> bool {
        self.pass.is_trial
    }

    /// False if the circuit has changed while the call waited in line.
    pub fn send(&mut self) -> bool {
        let mut state = self.client.upstreams[self.index].state.lock();
        self.is_sent = state.breaker.send(&mut self.pass);
        state.in_flight += u32::from(self.is_sent);
        self.is_sent
    }

    /// Gives the circuit its verdict, while the attempt may go on: a stream would hold a trial for minutes.
    pub fn pass_trial(&mut self, now: Instant) {
        if self.is_trial() && !std::mem::replace(&mut self.is_over, true) {
            self.client.update(self.index, self.call, now, None, |state| state.breaker.succeeded(now, self.pass));
        }
    }

    pub fn fail_trial(mut self, now: Instant, error: &Failure) {
        self.end(now, Some(error), |state, pass| pass.into_iter().for_each(|pass| state.breaker.failed(now, pass)));
    }

    pub fn succeeded(mut self, now: Instant, latency: Duration) {
        self.end(now, None, |state, pass| {
            state.health.succeeded(now, latency);
            pass.into_iter().for_each(|pass| state.breaker.succeeded(now, pass));
        });
    }

    /// The provider is at fault. That counts against its circuit once the call gives up on it, through `blame` with
    /// the returned pass; a trial counts at once.
    pub fn faulted(mut self, now: Instant, error: &Failure) -> Pass {
        self.end(now, Some(error), |state, pass| {
            state.health.failed(now);
            match pass {
                Some(pass) if pass.is_trial => state.breaker.failed(now, pass),
                Some(pass) => state.breaker.ended(now, pass),
                None => {}
            }
        });
        self.pass
    }

    /// Like dropping it, but the call may yet `blame` the provider.
    pub fn refused(self) -> Pass {
        self.pass
    }

    fn end(&mut self, now: Instant, error: Option<&Failure>, verdict: impl FnOnce(&mut UpstreamState, Option<Pass>)) {
        let pass = (!std::mem::replace(&mut self.is_over, true)).then_some(self.pass);
        let was_sent = std::mem::take(&mut self.is_sent);
        self.client.update(self.index, self.call, now, error, |state| {
            state.in_flight -= u32::from(was_sent);
            verdict(state, pass);
        });
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if self.is_sent || (self.is_trial() && !self.is_over) {
            let now = Instant::now();
            self.end(now, None, |state, pass| pass.into_iter().for_each(|pass| state.breaker.ended(now, pass)));
        }
    }
}

pub fn blame(client: &Arc<Client>, index: usize, call: u32, pass: Pass, error: Option<&Failure>) {
    let now = Instant::now();
    client.update(index, call, now, error, |state| state.breaker.failed(now, pass));
}
