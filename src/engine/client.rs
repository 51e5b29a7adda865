//! What one `ProtectedClient` owns. Lanes and connections belong to the process, so a client is cheap.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use tokio::sync::Notify;

use super::cache::Cache;
use super::event::Event;
use super::failure::Code;
use super::keepers::Keepers;
use super::options::{Checked, ClientOptions};
use super::probe;
use super::upstream::Upstream;
use crate::monitor::Monitor;
use crate::monitor::history::History;
use crate::net::Environment;
use crate::node::bridge::Bridge;
use crate::node::message::Message;
use crate::policy::health::HealthState;
use crate::policy::hedge::HedgeBudget;

/// In place of a call's id, for an event that no call caused.
pub const NO_CALL: u32 = 0;

#[derive(Clone, Copy, Default, Serialize)]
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

pub struct Client {
    id: u32,
    pub port: Arc<Bridge>,
    pub monitor: Mutex<Monitor>,
    /// Only once it has a dashboard.
    pub(super) history: OnceLock<Box<Mutex<History<Code>>>>,
    pub(super) options: ClientOptions,
    pub(super) upstreams: Vec<Upstream>,
    pub(super) stats: Mutex<Stats>,
    pub(super) rng: Mutex<ChaCha8Rng>,
    pub(super) cache: Option<Mutex<Cache>>,
    pub(super) keepers: OnceLock<Mutex<Keepers>>,
    pub(super) hedge_budget: Mutex<HedgeBudget>,
    /// A circuit has changed or a batch has stopped: waiting calls should look again.
    pub(super) changed: Notify,
    is_shut_down: AtomicBool,
}

impl Client {
    pub fn new(id: u32, port: Arc<Bridge>, options: &str, environment: &dyn Environment) -> Checked<Arc<Self>> {
        let (options, providers, rng) = ClientOptions::parse(options, environment)?;
        let client = Arc::new(Self {
            id,
            port,
            monitor: Mutex::default(),
            history: OnceLock::new(),
            upstreams: providers.into_iter().map(|it| Upstream::new(it, &options, rng.get_seed())).collect(),
            stats: Mutex::default(),
            rng: Mutex::new(rng),
            cache: (options.cache_capacity > 0).then(|| Mutex::new(Cache::new(options.cache_capacity))),
            keepers: OnceLock::new(),
            hedge_budget: Mutex::new(HedgeBudget::new(options.hedge.map_or(0.0, |hedge| hedge.budget))),
            changed: Notify::new(),
            is_shut_down: AtomicBool::new(false),
            options,
        });
        client.options.redis.iter().for_each(|link| link.enrol(&client));
        probe::start(&client);
        Ok(client)
    }

    /// Ends its probes and lifts its ceilings.
    pub fn shut_down(&self) {
        self.is_shut_down.store(true, Ordering::Relaxed);
        self.upstreams.iter().for_each(Upstream::leave_lanes);
    }

    pub(super) fn is_gone(&self) -> bool {
        self.is_shut_down.load(Ordering::Relaxed) || self.port.is_closed()
    }

    pub(super) fn emit(&self, call: u32, event: Event) {
        self.observe(&event);
        self.port.post(call, Message::Event { client: self.id, event });
    }

    pub(super) fn index_of(&self, name: &str) -> Checked<usize> {
        self.upstreams.iter().position(|upstream| &*upstream.name == name).ok_or_else(|| {
            let names: Vec<&str> = self.upstreams.iter().map(|upstream| &*upstream.name).collect();
            format!("no provider has that name; this client has {}", names.join(", "))
        })
    }

    /// Puts providers in the order in which `order` prefers them. One that was never measured comes first.
    pub(super) fn sort_by_preference(&self, providers: &mut [usize]) {
        if self.options.fastest_first {
            providers.sort_by_cached_key(|&index| self.upstreams[index].state.lock().health.latency());
        }
    }

    pub(super) fn is_unhealthy(&self, index: usize, now: Instant) -> bool {
        self.health(&self.upstreams[index].state.lock(), now) == HealthState::Unhealthy
    }
}
