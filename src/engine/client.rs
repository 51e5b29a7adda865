//! The engine's face: one `ProtectedClient`.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::batch::Batch;
use super::call::{self, CallRequest, Failed, Reply};
use super::client_state::ClientState;
use super::config::{BatchConfig, ClientConfig, ProviderConfig};
use super::endpoint::Endpoint;
use super::event::Observer;
use super::fleet::{FleetMember, Link};
use super::probe;
use super::provider::{Provider, RouteName};
use super::spend::{Book, Scope, Spend};
use super::status::{self, Snapshot, Status};
use crate::monitor::Monitor;
use crate::monitor::reading::{ProviderStatus, Reading};
use crate::net::{Environment, Transport, transport_for};

/// Dropping it ends its background work. Calls that have begun go on.
pub struct Client(Arc<ClientState>);

impl Client {
    /// On the network, and with the Redis that `config` names.
    pub fn connect(
        config: ClientConfig,
        providers: Vec<ProviderConfig>,
        environment: &dyn Environment,
        observer: Arc<dyn Observer>,
    ) -> Result<Self, String> {
        let mut endpoints = Vec::with_capacity(providers.len());
        for provider in providers {
            let transport = transport_for(&provider.base_url, environment)?;
            endpoints.push(Endpoint::new(provider, transport));
        }
        let link = config.redis.as_ref().map(|redis| Link::to(redis, environment)).transpose()?;
        let book = Book::shared(link.as_ref().zip(config.redis.as_ref().map(|redis| &*redis.prefix)));
        Ok(Self::start(ClientState::new(config, endpoints, link, book, observer)))
    }

    /// On the given transports, in no fleet, and with spend counters of its own.
    pub fn over(
        config: ClientConfig,
        providers: Vec<(ProviderConfig, Arc<dyn Transport>)>,
        observer: Arc<dyn Observer>,
    ) -> Self {
        let endpoints = providers.into_iter().map(|(provider, transport)| Endpoint::new(provider, transport));
        Self::start(ClientState::new(config, endpoints.collect(), None, Book::apart(), observer))
    }

    fn start(state: ClientState) -> Self {
        let state = Arc::new(state);
        let services = &state.services;
        if let Some(link) = &services.link {
            link.enrol(&(state.clone() as Arc<dyn FleetMember>));
        }
        if let Some(interval) = services.config.probes.interval {
            for provider in &state.providers {
                services.tasks.spawn(probe::watch_health(provider.clone(), interval));
            }
        }
        Self(state)
    }

    /// Dropping the future aborts the call: it leaves its line, frees its slot and closes its socket.
    pub fn call(&self, request: CallRequest) -> impl Future<Output = Result<Reply, Box<Failed>>> + Send + use<> {
        call::run(self.0.clone(), request)
    }

    /// Counts and ends a call whose request or options could not be read.
    pub fn refuse(&self, observer: &dyn Observer, started: Instant, why: String) -> Box<Failed> {
        call::refuse(&self.0, observer, started, why)
    }

    /// Counts a call that was turned away because the client is shut down.
    pub fn count_late_call(&self) {
        self.0.services.reporter.call_came_late();
    }

    pub fn batch(&self, config: BatchConfig) -> Result<Arc<Batch>, String> {
        // Left to the items, a misspelt name would use up the whole input.
        let named = self.0.named(config.call.providers.as_deref().unwrap_or_default())?;
        if config.call.tenant_budget().is_some() {
            self.0.providers[named.first().copied().unwrap_or(0)].config().check_priced()?;
        }
        Ok(Batch::new(self.0.services.clone(), config, self.0.providers.len()))
    }

    pub async fn check_health(&self, observer: Arc<dyn Observer>) {
        join_all(self.0.providers.iter().map(|provider| probe::check_health(provider, &observer))).await;
    }

    /// With Redis, the fleet's.
    pub fn spend(&self, scope: Scope) -> Result<impl Future<Output = Spend> + Send + use<>, String> {
        if let Scope::Provider(name) = scope {
            self.0.index_of(name)?;
        }
        let account = self.0.services.book.account(scope);
        Ok(async move {
            account.exchanged().await;
            account.spend()
        })
    }

    pub fn hold_open(&self, provider: Option<&str>, is_open: bool) -> Result<(), String> {
        for provider in self.named_or_all(provider)? {
            provider.hold_open(is_open);
        }
        Ok(())
    }

    /// Forgets pauses and learned limits.
    pub fn reset_limits(&self, provider: Option<&str>) -> Result<(), String> {
        for provider in self.named_or_all(provider)? {
            // A client that is made only to reset a key has called no model yet. One that is shut down must not
            // join a lane again, as its ceilings would hold there.
            if let Some(model) = provider.config().model.as_deref()
                && !self.0.services.tasks.is_stopped()
            {
                provider.route(RouteName { model: Some(model), section: None });
            }
            for route in &provider.state.lock().routes {
                route.membership.lane.reset();
            }
        }
        self.0.services.waiting.wake_all();
        Ok(())
    }

    /// Ends its probes and lifts its ceilings.
    pub fn shut_down(&self) {
        self.0.services.tasks.stop();
        if let Some(logger) = &self.0.services.reporter.logger {
            logger.flush();
        }
        for provider in &self.0.providers {
            provider.state.lock().routes.clear();
        }
    }

    pub fn status(&self) -> Status {
        status::status(&self.0)
    }

    pub fn reading(&self) -> Reading {
        status::reading(&self.0)
    }

    pub fn best_provider(&self) -> Option<ProviderStatus> {
        status::best_provider(&self.0)
    }

    pub fn keep_history(&self) {
        status::history(&self.0);
    }

    pub fn snapshot(&self) -> Snapshot {
        status::snapshot(&self.0)
    }

    pub fn monitor(&self) -> &Mutex<Monitor> {
        &self.0.services.reporter.monitor
    }

    /// For what the user adds to the monitor by hand, which may raise the alert too.
    pub fn record(&self, record: impl FnOnce(&mut Monitor)) {
        let reporter = &self.0.services.reporter;
        reporter.alerting(&*reporter.observer, || record(&mut reporter.monitor.lock()));
    }

    fn named_or_all(&self, name: Option<&str>) -> Result<&[Arc<Provider>], String> {
        let index = name.map(|name| self.0.index_of(name)).transpose()?;
        Ok(index.map_or(&self.0.providers[..], |index| &self.0.providers[index..=index]))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.0.services.tasks.stop();
    }
}
