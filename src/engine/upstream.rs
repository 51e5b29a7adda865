//! One provider, as one client sees it.

use std::sync::Arc;
use std::time::Instant;

use http::HeaderMap;
use parking_lot::Mutex;
use rand_chacha::ChaCha8Rng;

use super::fleet::Link;
use super::lane::{Ceilings, Lane, Membership};
use super::options::{ClientOptions, ProviderOptions};
use crate::policy::breaker::Breaker;
use crate::policy::fleet::CircuitNews;
use crate::policy::health::{Health, HealthState};
use crate::policy::hedge::HedgeDelay;
use crate::wire::TokenUsage;
use crate::wire::headers::is_credential;

/// Model names may come from a client's own users, so only this many are remembered.
const MOST_MODELS: usize = 64;

pub struct Upstream {
    pub name: Arc<str>,
    pub options: ProviderOptions,
    pub state: Mutex<UpstreamState>,
    /// By model, the most recently used last.
    lanes: Mutex<Vec<(String, Arc<Membership>)>>,
    ceilings: Ceilings,
    link: Option<Arc<Link>>,
    lane_seed: [u8; 32],
}

pub struct UpstreamState {
    pub breaker: Breaker,
    /// When the circuit last changed.
    pub since: Instant,
    /// The last of the fleet's outages that the breaker was told of.
    pub heard_outage: u64,
    pub health: Health,
    /// As the last `health` event gave it.
    pub announced_health: HealthState,
    pub hedge_delay: HedgeDelay,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub in_flight: u32,
}

impl Upstream {
    pub fn new(options: ProviderOptions, client: &ClientOptions, lane_seed: [u8; 32]) -> Self {
        let upstream = Self {
            name: options.name.as_str().into(),
            state: Mutex::new(UpstreamState {
                breaker: Breaker::new(client.breaker),
                since: Instant::now(),
                heard_outage: 0,
                health: Health::default(),
                announced_health: HealthState::Unknown,
                hedge_delay: HedgeDelay::default(),
                input_tokens: 0,
                output_tokens: 0,
                in_flight: 0,
            }),
            lanes: Mutex::default(),
            ceilings: Ceilings { limits: options.limits, least_gap: client.spacing.interval },
            link: client.redis.clone(),
            lane_seed,
            options,
        };
        // Its ceilings bind other clients of the key from now on, not from its first call.
        if upstream.options.model.is_some() {
            upstream.membership(upstream.options.model.as_deref(), &HeaderMap::new());
        }
        upstream
    }

    /// The model that this provider is sent for a call that names `requested`.
    pub fn model<'a>(&'a self, requested: Option<&'a str>) -> Option<&'a str> {
        let own = self.options.model.as_deref();
        if self.options.pins_model { own.or(requested) } else { requested.or(own) }
    }

    pub fn membership(&self, model: Option<&str>, call_headers: &HeaderMap) -> Arc<Membership> {
        let join = || {
            let key = self.options.endpoint.lane_key(model, call_headers);
            Arc::new(Membership::new(key, self.ceilings, self.link.as_ref(), || {
                // A stream of its own, so that pacing does not shift the client's seeded backoffs.
                let mut rng = <ChaCha8Rng as rand::SeedableRng>::from_seed(self.lane_seed);
                rng.set_stream(1);
                rng
            }))
        };
        if call_headers.keys().any(is_credential) {
            return join();
        }
        let (model, mut lanes) = (model.unwrap_or_default(), self.lanes.lock());
        match lanes.iter().rposition(|(known, _)| known == model) {
            Some(index) => lanes[index..].rotate_left(1),
            None => lanes.push((model.into(), join())),
        }
        if lanes.len() > MOST_MODELS {
            lanes.remove(0);
        }
        lanes[lanes.len() - 1].1.clone()
    }

    /// The most recently used last.
    pub fn memberships(&self) -> Vec<(String, Arc<Membership>)> {
        self.lanes.lock().clone()
    }

    pub fn uses(&self, lane: &Arc<Lane>) -> bool {
        self.lanes.lock().iter().any(|(_, membership)| Arc::ptr_eq(&membership.lane, lane))
    }

    pub fn tell_fleet(&self, now: Instant, news: CircuitNews) {
        if self.link.is_some() {
            self.lanes.lock().iter().for_each(|(_, membership)| membership.lane.tell_fleet(now, news));
        }
    }

    pub fn leave_lanes(&self) {
        self.lanes.lock().clear();
    }

    /// Adds an answer's tokens to the totals, and returns its price.
    pub fn bill(&self, usage: Option<&TokenUsage>) -> Option<f64> {
        let (usage, mut state) = (usage?, self.state.lock());
        state.input_tokens = state.input_tokens.saturating_add(usage.input);
        state.output_tokens = state.output_tokens.saturating_add(usage.output);
        self.options.price.map(|price| price.of(usage))
    }
}
