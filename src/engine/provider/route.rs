//! One model of a provider. It has a circuit of its own, so that a model that is down or out of quota shuts no other.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::engine::failure::Code;
use crate::engine::lane::Membership;
use crate::policy::access::Access;
use crate::policy::breaker::{Breaker, BreakerConfig};
use crate::policy::silence::Silence;
use crate::wire::repair::KnownRepairs;

/// What has limits and outages of its own.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct RouteName<'a> {
    pub model: Option<&'a str>,
    /// A service tier other than the standard one, or the first part of a path such as `/audio`.
    pub section: Option<&'a str>,
}

pub struct Route {
    pub model: Option<Arc<str>>,
    pub section: Option<Box<str>>,
    pub membership: Arc<Membership>,
    /// Changed only through `Provider::update`, so that no change goes unannounced.
    pub state: Mutex<RouteState>,
    pub repairs: Mutex<KnownRepairs>,
}

pub struct RouteState {
    pub breaker: Breaker,
    pub silence: Silence,
    pub access: Access,
    pub last_fault: Option<Code>,
    pub in_flight: u32,
    pub used_at: Option<Instant>,
    /// When the newest attempt to be answered was sent.
    pub answered_from: Option<Instant>,
    /// The half-open circuit's trial is a stream that has begun well.
    pub is_trial_streaming: bool,
    /// The latest fault came of this client's short time limit or its own key, which is no news to a fleet.
    pub is_fault_local: bool,
    /// The last of the fleet's outages that the breaker was told of.
    pub heard_outage: u64,
}

impl Route {
    pub fn new(name: RouteName, membership: Membership, breaker: BreakerConfig) -> Self {
        let state = RouteState {
            breaker: Breaker::new(breaker),
            silence: Silence::default(),
            access: Access::default(),
            last_fault: None,
            in_flight: 0,
            used_at: None,
            answered_from: None,
            is_trial_streaming: false,
            is_fault_local: false,
            heard_outage: 0,
        };
        Self {
            model: name.model.map(Arc::from),
            section: name.section.map(Box::from),
            membership: Arc::new(membership),
            state: Mutex::new(state),
            repairs: Mutex::default(),
        }
    }

    pub fn name(&self) -> RouteName<'_> {
        RouteName { model: self.model.as_deref(), section: self.section.as_deref() }
    }
}

impl RouteState {
    /// A call with nowhere else to go may use a silent provider, and need not wait for a trial's long stream to end.
    pub fn admits(&self, is_last_resort: bool) -> bool {
        match is_last_resort {
            true => self.breaker.would_admit() || self.is_trial_streaming,
            false => self.breaker.would_admit() && !self.silence.is_silent(),
        }
    }
}
