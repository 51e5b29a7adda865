//! Every change to a provider's circuits or health passes through here, so none goes unannounced.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use parking_lot::Mutex;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::route::{Route, RouteName, RouteState};
use super::trouble::Trouble;
use crate::engine::config::ProviderConfig;
use crate::engine::endpoint::Endpoint;
use crate::engine::event::{Event, Observer};
use crate::engine::failure::{Code, Failure};
use crate::engine::lane::{Ceilings, Membership};
use crate::engine::runtime::{self, now};
use crate::engine::services::Services;
use crate::policy::breaker::CircuitState;
use crate::policy::fleet::{CircuitNews, Outage};
use crate::policy::health::{Health, HealthState};
use crate::wire::TokenUsage;
use crate::wire::digest::Digest;

/// Model names may come from a client's own users, so only this many that no call is using are remembered.
const MOST_ROUTES: usize = 64;
/// A model that was last called this long before another says nothing of the provider any more.
const IN_USE_FOR: Duration = Duration::from_secs(60);

pub struct Provider {
    pub index: usize,
    pub endpoint: Endpoint,
    pub services: Arc<Services>,
    /// Locked before any route's.
    pub state: Mutex<ProviderState>,
}

pub struct ProviderState {
    /// The most recently used last.
    pub routes: Vec<Arc<Route>>,
    /// The best among the models in use, and when that last changed.
    pub circuit: CircuitState,
    pub since: Instant,
    pub health: Health,
    pub usage: TokenUsage,
    pub cost: f64,
    pub in_flight: u32,
    /// Set while every model in use is open, silent or denied.
    outage: Option<Trouble>,
    last_fault: Option<Code>,
    is_held_open: bool,
    announced_health: HealthState,
}

impl Provider {
    pub fn new(index: usize, endpoint: Endpoint, services: Arc<Services>) -> Arc<Self> {
        let state = ProviderState {
            routes: Vec::new(),
            circuit: CircuitState::Closed,
            since: now(),
            health: Health::default(),
            usage: TokenUsage::default(),
            cost: 0.0,
            in_flight: 0,
            outage: None,
            last_fault: None,
            is_held_open: false,
            announced_health: HealthState::Unknown,
        };
        let provider = Arc::new(Self { index, endpoint, services, state: Mutex::new(state) });
        // Its ceilings bind other clients of the key from now on, not from its first call.
        if let Some(model) = provider.config().model.as_deref() {
            provider.route(RouteName { model: Some(model), section: None });
        }
        provider
    }

    pub fn config(&self) -> &ProviderConfig {
        &self.endpoint.config
    }

    pub fn name(&self) -> &Arc<str> {
        &self.config().name
    }

    /// Whether it is the same entry, or of the same pool.
    pub fn is_peer_of(&self, other: &Self) -> bool {
        self.index == other.index || (self.config().pool.is_some() && self.config().pool == other.config().pool)
    }

    pub fn route(&self, name: RouteName) -> Arc<Route> {
        let state = &mut *self.state.lock();
        if let Some(index) = state.routes.iter().rposition(|route| route.name() == name) {
            state.routes[index..].rotate_left(1);
            return state.routes[state.routes.len() - 1].clone();
        }
        while state.routes.len() >= MOST_ROUTES {
            let Some(unused) = state.routes.iter().position(|route| Arc::strong_count(route) == 1) else { break };
            state.routes.remove(unused);
        }
        let route = Arc::new(Route::new(name, self.join_lane(name, &HeaderMap::new()), self.services.config.breaker));
        if state.is_held_open {
            route.state.lock().breaker.hold_open();
        }
        state.routes.push(route.clone());
        route
    }

    /// A credential among `call_headers` has a lane of its own.
    pub fn join_lane(&self, name: RouteName, call_headers: &HeaderMap) -> Membership {
        let Services { config, link, .. } = &*self.services;
        let key = self.endpoint.lane_key([name.model, name.section].map(Option::unwrap_or_default), call_headers);
        let ceilings = Ceilings { limits: self.config().limits, least_gap: config.spacing.interval };
        Membership::new(key, ceilings, link.as_ref(), || {
            // A stream of its own, so that pacing does not shift the client's seeded backoffs.
            let mut rng = ChaCha8Rng::seed_from_u64(config.seed);
            rng.set_stream(1);
            rng
        })
    }

    /// And why, unless it is healthy or unknown.
    pub fn health(&self, state: &ProviderState, now: Instant) -> (HealthState, Option<&'static str>) {
        let health = state.health.state(now, state.outage.is_some(), self.services.config.probes.failure_threshold);
        let trouble = match health {
            HealthState::Healthy | HealthState::Unknown => None,
            HealthState::Unhealthy => state.outage.or(Some(Trouble::FailsProbes)),
            HealthState::Degraded if state.health.has_failed_lately(now) => Some(Trouble::Faults(state.last_fault)),
            HealthState::Degraded => Some(Trouble::Slow),
        };
        (health, trouble.map(Trouble::words))
    }

    /// Whether it could take a call, if only as a trial.
    pub fn is_ready(&self, now: Instant) -> bool {
        let (state, rest) = (self.state.lock(), self.services.config.breaker.reset.1);
        state.circuit != CircuitState::Open && state.outage.is_none_or(|outage| outage.is_due_a_trial(now, rest))
    }

    /// Whether its probes keep failing, so that it is tried last.
    pub fn fails_probes(&self, now: Instant) -> bool {
        let threshold = self.services.config.probes.failure_threshold;
        self.state.lock().health.state(now, false, threshold) == HealthState::Unhealthy
    }

    /// Adds an attempt to the totals.
    pub fn bill(&self, usage: &TokenUsage, cost: f64) {
        let state = &mut *self.state.lock();
        state.cost += cost;
        let total = &mut state.usage;
        total.input = total.input.saturating_add(usage.input);
        total.cached_input = total.cached_input.saturating_add(usage.cached_input.min(usage.input));
        total.output = total.output.saturating_add(usage.output);
    }

    /// `error` is shown as the cause, should the change open the circuit.
    pub fn update<T>(
        self: &Arc<Self>,
        route: &Arc<Route>,
        observer: &dyn Observer,
        now: Instant,
        error: Option<&Failure>,
        change: impl FnOnce(&mut RouteState, &mut Health) -> T,
    ) -> T {
        let state = &mut *self.state.lock();
        let mut own = route.state.lock();
        let outline = |own: &RouteState| (own.breaker.state(), own.admits(false), own.admits(true));
        let (before, in_flight, heard_outage) = (outline(&own), own.in_flight, own.heard_outage);
        let trouble = Trouble::of(&own);
        if let Some(error) = error {
            (own.last_fault, state.last_fault) = (Some(error.code), Some(error.code));
        }
        let result = change(&mut own, &mut state.health);
        state.in_flight = state.in_flight - in_flight + own.in_flight;

        let circuit = own.breaker.state();
        if circuit != before.0 {
            own.is_trial_streaming = false;
            self.reopen_at(route, own.breaker.reopens_at());
            let is_news = own.heard_outage == heard_outage && !(circuit == CircuitState::Open && own.is_fault_local);
            if let Some(news) = CircuitNews::of(now, &own.breaker).filter(|_| is_news) {
                route.membership.lane.tell_fleet(now, news);
            }
            let model = route.model.as_deref().filter(|_| route.model != self.config().model);
            self.announce(state, observer, circuit, model, error);
        }
        let has_changed = outline(&own) != before;
        let has_news = has_changed || Trouble::of(&own) != trouble;
        drop(own);
        if has_changed {
            self.services.waiting.wake_all();
        }
        if has_news || state.outage.is_some() || state.circuit != CircuitState::Closed {
            state.sum_up(now);
        }
        self.announce_health(state, observer, now);
        result
    }

    /// By hand, for all of its models. It stays open until it is closed by hand.
    pub fn hold_open(&self, is_open: bool) {
        let (now, observer) = (now(), &*self.services.reporter.observer);
        let wanted = if is_open { CircuitState::Open } else { CircuitState::Closed };
        let state = &mut *self.state.lock();
        let mut has_changed = state.circuit != wanted;
        state.is_held_open = is_open;
        for route in &state.routes {
            let breaker = &mut route.state.lock().breaker;
            if is_open {
                breaker.hold_open();
            } else if breaker.state() != CircuitState::Closed {
                has_changed = true;
                breaker.close();
                route.membership.lane.tell_fleet(now, CircuitNews::Closed);
            }
        }
        state.sum_up(now);
        if has_changed {
            self.announce(state, observer, wanted, None, None);
        }
        self.services.waiting.wake_all();
        self.announce_health(state, observer, now);
    }

    /// Opens the circuit of the model that uses this lane, once for each of the fleet's outages.
    pub fn follow_fleet(self: &Arc<Self>, lane: &Digest, outage: Outage) {
        let route = self.state.lock().routes.iter().find(|route| route.membership.lane.key == *lane).cloned();
        let Some(route) = route else { return };
        self.update(&route, &*self.services.reporter.observer, now(), None, |state, _| {
            if std::mem::replace(&mut state.heard_outage, outage.id) != outage.id {
                state.breaker.follow(outage.until, outage.failed_trials);
            }
        });
    }

    fn reopen_at(self: &Arc<Self>, route: &Arc<Route>, at: Option<Instant>) {
        if at.is_none() {
            return;
        }
        let (provider, route) = (self.clone(), route.clone());
        self.services.tasks.spawn(async move {
            runtime::sleep_until(at).await;
            let now = now();
            provider
                .update(&route, &*provider.services.reporter.observer, now, None, |state, _| state.breaker.tick(now));
        });
    }

    fn announce(
        &self,
        state: &mut ProviderState,
        observer: &dyn Observer,
        circuit: CircuitState,
        model: Option<&str>,
        error: Option<&Failure>,
    ) {
        let provider = &**self.name();
        let event = match circuit {
            CircuitState::Open => Event::Open { provider, model, error },
            CircuitState::HalfOpen => Event::HalfOpen { provider, model },
            CircuitState::Closed => {
                state.health.recovered();
                Event::Close { provider, model }
            }
        };
        self.services.reporter.emit(observer, event);
    }

    fn announce_health(&self, state: &mut ProviderState, observer: &dyn Observer, now: Instant) {
        let (health, reason) = self.health(state, now);
        if std::mem::replace(&mut state.announced_health, health) != health {
            self.services.reporter.emit(observer, Event::Health { provider: self.name(), health, reason });
        }
    }
}

impl ProviderState {
    fn sum_up(&mut self, now: Instant) {
        let routes = self.routes.iter().map(|route| {
            let state = route.state.lock();
            (state.used_at, state.breaker.state(), Trouble::of(&state))
        });
        let routes: Vec<_> = routes.collect();
        let latest = routes.iter().filter_map(|&(used_at, ..)| used_at).max();
        let in_use = routes.iter().filter(|(used_at, ..)| used_at.map(|at| at + IN_USE_FOR) >= latest);
        let unused = if self.is_held_open { CircuitState::Open } else { CircuitState::Closed };
        let circuit = in_use.clone().map(|&(_, circuit, _)| circuit).min().unwrap_or(unused);
        let troubles: Option<Vec<Trouble>> = in_use.map(|&(.., trouble)| trouble).collect();
        self.outage = self.is_held_open.then_some(Trouble::HeldOpen).or(troubles.and_then(|mut all| all.pop()));
        if std::mem::replace(&mut self.circuit, circuit) != circuit {
            self.since = now;
        }
    }
}
