//! What the calls of one client share. Lanes and connections belong to the process, so a client is cheap.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::cache::Cache;
use super::config::ClientConfig;
use super::endpoint::Endpoint;
use super::event::{Event, Observer};
use super::fleet::{FleetMember, Link};
use super::provider::Provider;
use super::report::Reporter;
use super::services::Services;
use super::spend::Book;
use crate::policy::fleet::Outage;
use crate::policy::hedge::HedgeBudget;
use crate::policy::pool::Rotation;
use crate::wire::digest::Digest;
use crate::wire::stored::Store;

#[derive(Clone, Serialize)]
pub struct RedisStatus {
    connected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl RedisStatus {
    fn of(trouble: Option<&str>) -> Self {
        Self { connected: trouble.is_none(), reason: trouble.map(|trouble| format!("Redis {trouble}")) }
    }
}

pub struct ClientState {
    pub services: Arc<Services>,
    pub providers: Vec<Arc<Provider>>,
    pub rng: Mutex<ChaCha8Rng>,
    pub cache: Option<Mutex<Cache>>,
    store: OnceLock<Box<Mutex<Store>>>,
    pub hedge_budget: Mutex<HedgeBudget>,
    pub rotation: Mutex<Rotation>,
    pub redis: Mutex<Option<RedisStatus>>,
}

impl ClientState {
    pub fn new(
        config: ClientConfig,
        endpoints: Vec<Endpoint>,
        link: Option<Arc<Link>>,
        book: Arc<Book>,
        observer: Arc<dyn Observer>,
    ) -> Self {
        let names = endpoints.iter().map(|endpoint| endpoint.config.name.clone()).collect();
        let reporter = Arc::new(Reporter::new(observer, names, config.has_logger));
        let services =
            Services { config, reporter, waiting: Default::default(), tasks: Default::default(), link, book };
        let services = Arc::new(services);
        let config = &services.config;
        let provider = |(index, endpoint)| Provider::new(index, endpoint, services.clone());
        Self {
            providers: endpoints.into_iter().enumerate().map(provider).collect(),
            rng: Mutex::new(ChaCha8Rng::seed_from_u64(config.seed)),
            cache: (config.cache_capacity > 0).then(|| Mutex::new(Cache::new(config.cache_capacity))),
            store: OnceLock::new(),
            hedge_budget: Mutex::new(HedgeBudget::new(config.hedge.map_or(0.0, |hedge| hedge.budget))),
            rotation: Mutex::default(),
            redis: Mutex::new(services.link.as_ref().map(|_| RedisStatus::of(Some("has not answered yet")))),
            services,
        }
    }

    /// Made when first needed, as most clients never see a Responses request.
    pub fn store(&self) -> &Mutex<Store> {
        self.store.get_or_init(Box::default)
    }

    pub fn index_of(&self, name: &str) -> Result<usize, String> {
        self.services.reporter.index_of(name).ok_or_else(|| {
            let names: Vec<&str> = self.providers.iter().map(|provider| &**provider.name()).collect();
            format!("no provider has that name; this client has {}", names.join(", "))
        })
    }

    /// The providers that a call names, each once. A pool's name stands for its members.
    pub fn named(&self, names: &[String]) -> Result<Vec<usize>, String> {
        let mut order = Vec::new();
        for name in names {
            let pool = self.providers.iter().filter(|provider| provider.config().pool.as_deref() == Some(name));
            let members: Vec<usize> = pool.map(|provider| provider.index).collect();
            let named = match self.index_of(name) {
                Err(_) if !members.is_empty() => members,
                found => vec![found?],
            };
            for index in named {
                if !order.contains(&index) {
                    order.push(index);
                }
            }
        }
        Ok(order)
    }

    /// All providers, as `order` prefers them. One that was never measured comes first.
    pub fn preferred_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.providers.len()).collect();
        if self.services.config.fastest_first {
            order.sort_by_cached_key(|&index| self.providers[index].state.lock().health.latency());
        }
        order
    }
}

impl FleetMember for ClientState {
    fn redis_changed(&self, trouble: Option<&str>) {
        let (reporter, status) = (&self.services.reporter, RedisStatus::of(trouble));
        *self.redis.lock() = Some(status.clone());
        reporter
            .emit(&*reporter.observer, Event::Redis { connected: status.connected, reason: status.reason.as_deref() });
    }

    fn outage(&self, lane: &Digest, outage: Outage) {
        for provider in &self.providers {
            provider.follow_fleet(lane, outage);
        }
    }

    fn is_gone(&self) -> bool {
        self.services.tasks.is_stopped()
    }
}
