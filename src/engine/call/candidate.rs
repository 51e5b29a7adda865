//! What a call holds for one provider that it may use.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::context::Context;
use crate::engine::config::CallOptions;
use crate::engine::failure::{Code, Failure};
use crate::engine::lane::{Lane, Membership};
use crate::engine::probe::Probe;
use crate::engine::provider::{Provider, Route, RouteName};
use crate::policy::breaker::Clearance;
use crate::policy::limiter::Cost;
use crate::policy::shedding::WaitReason;
use crate::policy::silence::Tolerance;
use crate::policy::streak::Streak;
use crate::wire::repair::Repair;
use crate::wire::truncate::Truncated;
use crate::wire::{Operation, Prepared, Request};

/// A call counts against a circuit once, when it leaves the provider.
#[derive(Clone, Copy, Default)]
pub enum Charge {
    #[default]
    None,
    Pending(Clearance),
    IfAnsweredElsewhere(Clearance),
    Counted,
}

pub struct Candidate {
    pub provider: Arc<Provider>,
    /// Looked up when first needed, so that unused backups cost nothing.
    route: OnceLock<(Arc<Route>, Arc<Membership>)>,
    /// Its latest, or why it was ruled out.
    pub failure: Option<Box<Failure>>,
    /// What last kept the call from being sent here.
    pub held_by: Option<WaitReason>,
    /// Boxed, as most calls that wait have none.
    history: Option<Box<History>>,
}

#[derive(Default)]
pub struct History {
    pub charge: Charge,
    pub streak: Option<Streak>,
    pub shortened: Option<Truncated>,
    pub truncations: u8,
    /// Those that this call's own refusals have called for.
    pub repairs: Vec<Repair>,
    /// From the request that was answered.
    pub omitted: Vec<String>,
    /// It has answered 404 to /responses.
    pub has_refused_responses: bool,
    /// Kept for a retry. Take it to have the request written anew.
    pub prepared: Option<Prepared>,
}

impl Candidate {
    pub fn new(provider: Arc<Provider>) -> Self {
        Self { provider, route: OnceLock::new(), failure: None, held_by: None, history: None }
    }

    pub fn history(&self) -> Option<&History> {
        self.history.as_deref()
    }

    pub fn history_mut(&mut self) -> &mut History {
        self.history.get_or_insert_default()
    }

    pub fn model<'a>(&'a self, request: &'a Request) -> Option<&'a str> {
        match request.operation() {
            Operation::Verbatim => request.model(),
            _ => self.provider.config().model_for(request.model()),
        }
    }

    pub fn route(&self, context: &Context) -> &Arc<Route> {
        &self.look_up(context).0
    }

    pub fn lane(&self, context: &Context) -> &Arc<Lane> {
        &self.look_up(context).1.lane
    }

    /// The request as this provider is to get it.
    pub fn request<'a>(&'a self, context: &'a Context) -> &'a Request {
        let shortened = self.history().and_then(|history| history.shortened.as_ref());
        shortened.map_or(&context.given.request, |shortened| &shortened.request)
    }

    pub fn cost(&self, context: &Context) -> Cost {
        let request = self.request(context);
        let max_output = self.provider.config().dialect.max_output(request);
        Cost { prompt: request.prompt_tokens(), max_output: max_output.unwrap_or(0) }
    }

    /// Where the limit does not count so many tokens, which are read from a cache.
    pub fn cost_without(&self, context: &Context, uncounted: u32) -> Cost {
        let cost = self.cost(context);
        Cost { prompt: cost.prompt.saturating_sub(uncounted), ..cost }
    }

    /// How long the provider may be quiet before it is asked, and then take to answer.
    pub fn tolerance(&self, context: &Context) -> Duration {
        Tolerance::of(context.max_wait()).given(self.lane(context).latency(context.given.request.is_stream()))
    }

    /// One tiny request to the same model, on the same key and through the same gateway settings.
    pub fn probe(&self, context: &Context, timeout: Duration) -> Probe {
        let mut headers = context.given.options.headers.clone();
        let single_use: Vec<_> = headers.keys().filter(|name| name.as_str().contains("idempotency")).cloned().collect();
        for name in single_use {
            headers.remove(name);
        }
        let route = self.route(context).clone();
        Probe {
            provider: self.provider.clone(),
            lane: self.lane(context).clone(),
            request: self.provider.config().dialect.probe_request(route.model.as_deref(), Some(&context.given.request)),
            route,
            options: Arc::new(CallOptions { headers, ..CallOptions::default() }),
            timeout,
        }
    }

    pub fn set_charge(&mut self, charge: Charge) {
        let is_unchanged = matches!((self.charge(), charge), (Charge::Counted, _) | (Charge::None, Charge::None));
        if !is_unchanged {
            self.history_mut().charge = charge;
        }
    }

    /// The call leaves this provider. `is_answered` if another has answered it.
    pub fn leave(&mut self, context: &Context, now: Instant, is_answered: bool) {
        let (clearance, hurts_health) = match self.charge() {
            Charge::Pending(clearance) => (clearance, false),
            Charge::IfAnsweredElsewhere(clearance) if is_answered => (clearance, true),
            _ => return,
        };
        self.set_charge(Charge::Counted);
        let observer = &*context.given.observer;
        let is_own_key = self.provider.config().shares_lane_across_keys()
            && self.failure.as_ref().is_some_and(|failure| failure.code == Code::Auth);
        self.provider.update(self.route(context), observer, now, self.failure.as_deref(), |state, health| {
            if hurts_health {
                health.failed(now);
            }
            state.is_fault_local |= is_own_key;
            state.breaker.failed(now, clearance);
        });
    }

    fn charge(&self) -> Charge {
        self.history().map_or(Charge::None, |history| history.charge)
    }

    fn look_up(&self, context: &Context) -> &(Arc<Route>, Arc<Membership>) {
        self.route.get_or_init(|| {
            let request = &context.given.request;
            let name =
                RouteName { model: self.model(request), section: self.provider.config().dialect.section(request) };
            let route = self.provider.route(name);
            let membership = match context.has_own_credential() {
                true => Arc::new(self.provider.join_lane(name, &context.given.options.headers)),
                false => route.membership.clone(),
            };
            (route, membership)
        })
    }
}
