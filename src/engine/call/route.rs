//! Which providers a call may use, in which order, and how it stands with each.

use std::sync::Arc;
use std::time::Instant;

use super::{Call, Kind};
use crate::engine::failure::Failure;
use crate::engine::lane::{Lane, Membership};
use crate::policy::breaker::Pass;
use crate::wire::Operation;
use crate::wire::truncate::Truncated;

#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    /// May be sent, from `at` on.
    Ready {
        at: Option<Instant>,
        retry: Option<Retry>,
    },
    /// Another attempt would use up a retry, and may not come before `at`.
    Failed {
        at: Option<Instant>,
        retry: Retry,
    },
    Never,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Retry {
    AfterFault,
    AfterRateLimit,
}

/// A call counts against a circuit once, when it leaves the provider.
#[derive(Clone, Copy)]
pub enum Blame {
    None,
    Pending(Pass),
    /// A wrong key or model is the provider's failing only if another one takes the call.
    IfAnsweredElsewhere(Pass),
    Counted,
}

pub struct Stop {
    pub provider: usize,
    pub next: Next,
    pub blame: Blame,
    pub attempts: u32,
    pub timeouts: u8,
    pub truncations: u8,
    pub is_exhausted: bool,
    pub failure: Option<Box<Failure>>,
    pub shortened: Option<Box<Truncated>>,
    /// Looked up when first needed, so that unused backups cost nothing.
    pub membership: Option<Arc<Membership>>,
}

impl Stop {
    fn new(provider: usize) -> Self {
        Self {
            provider,
            next: Next::Ready { at: None, retry: None },
            blame: Blame::None,
            attempts: 0,
            timeouts: 0,
            truncations: 0,
            is_exhausted: false,
            failure: None,
            shortened: None,
            membership: None,
        }
    }

    pub fn rule_out(&mut self, failure: Box<Failure>) {
        (self.next, self.failure) = (Next::Never, Some(failure));
    }
}

impl Call {
    pub(super) fn plan_route(&mut self) -> Result<(), String> {
        let mut providers = if self.is_verbatim() { vec![0] } else { self.eligible_providers()? };
        if self.batch.is_some() || self.is_pinned() {
            providers[0] = self.keeper().unwrap_or(providers[0]);
            providers.truncate(1);
        }
        let preferred = providers[0];
        if providers.len() > 1 {
            if self.has_own_credential() {
                return Err(
                    "a credential in a call's headers would reach several providers: name one in providers".into()
                );
            }
            providers.sort_by_key(|&provider| self.client.is_unhealthy(provider, self.started));
        }
        self.preferred = providers.iter().position(|&provider| provider == preferred).unwrap_or(0);
        self.current = self.preferred;
        self.stops = providers.into_iter().map(Stop::new).collect();
        Ok(())
    }

    /// The provider that gave out what the request refers to, if that is not the usual one.
    fn keeper(&self) -> Option<usize> {
        let mut keepers = self.client.keepers.get()?.lock();
        self.request.references().into_iter().find_map(|id| keepers.find(id))
    }

    /// Call it before JavaScript sees `json`, which is all or part of an answer.
    pub(super) fn note_keeper(&self, stop: usize, json: &str) {
        let ids = self.request.stored_ids(json);
        if ids.is_empty() {
            return;
        }
        let (provider, requested) = (self.stops[stop].provider, self.request.model());
        let keeper = (provider != 0 || self.model(stop) != requested).then_some(provider);
        if keeper.is_some() || self.client.keepers.get().is_some() {
            let mut keepers = self.client.keepers.get_or_init(Default::default).lock();
            ids.into_iter().for_each(|id| keepers.note(id, keeper));
        }
    }

    fn eligible_providers(&self) -> Result<Vec<usize>, String> {
        let client = &self.client;
        let mut providers: Vec<usize> = match &self.options.providers {
            Some(names) if names.is_empty() => return Err("providers must name at least one".into()),
            Some(names) => {
                let first_mentions = names.iter().enumerate().filter(|(index, name)| !names[..*index].contains(name));
                first_mentions.map(|(_, name)| client.index_of(name)).collect::<Result<_, _>>()?
            }
            None => (0..client.upstreams.len()).collect(),
        };
        if self.options.providers.is_none() && self.batch.is_none() && !self.is_pinned() {
            client.sort_by_preference(&mut providers);
        }
        let requested = self.request.model();
        if self.request.has_bad_model() {
            let usage = if self.kind == Kind::Text { ": chatCompletion(messages, model, options)" } else { "" };
            return Err(format!("model must be a string that is not empty{usage}"));
        }
        let model = |provider: usize| client.upstreams[provider].model(requested);
        providers.retain(|&provider| model(provider).is_some());
        let first = providers.iter().position(|&provider| requested.is_none() || model(provider) == requested);
        let first = first.ok_or(match requested {
            None => "no model is named: give one in the call, or as the client's model option",
            Some(_) if self.operation == Operation::Embeddings => {
                "no provider would send the call's model: add an entry that has it or none"
            }
            Some(_) => {
                "no provider would send the call's model: leave the model out, or add an entry that has it or none"
            }
        })?;
        providers[..=first].rotate_right(1);
        if self.operation == Operation::Embeddings {
            // Vectors of two models do not mix.
            let wanted = model(providers[0]);
            providers.retain(|&provider| model(provider) == wanted);
        }
        Ok(providers)
    }

    pub(super) fn lane(&mut self, stop: usize) -> Arc<Lane> {
        if let Some(membership) = &self.stops[stop].membership {
            return membership.lane.clone();
        }
        self.fit_known_window(stop);
        let own_lane = self.request.lane_name(self.model(stop));
        let membership =
            self.upstream(stop).membership(own_lane.as_deref().or(self.model(stop)), &self.options.headers);
        self.stops[stop].membership.insert(membership).lane.clone()
    }
}
