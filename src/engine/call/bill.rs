//! What an attempt costs. A provider bills an answer that nobody waited for too, so every attempt that it may have
//! worked on is counted: by its usage, or else by an estimate.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::accounts::charged;
use super::candidate::Candidate;
use super::context::Context;
use super::reply::Usage;
use crate::engine::config::{CallOptions, Price};
use crate::engine::lane::Lane;
use crate::engine::provider::Provider;
use crate::engine::runtime::now;
use crate::engine::spend::{Account, Hold};
use crate::wire::{Operation, TokenUsage, written_tokens};

/// Of one attempt, or of all of a call's.
#[derive(Clone, Copy, Default)]
pub struct Paid {
    pub usage: Usage,
    /// None without a price.
    pub cost: Option<f64>,
}

impl Paid {
    pub fn plus(self, other: Self) -> Self {
        let usage = Usage {
            input_tokens: self.usage.input_tokens.saturating_add(other.usage.input_tokens),
            cached_input_tokens: self.usage.cached_input_tokens.saturating_add(other.usage.cached_input_tokens),
            output_tokens: self.usage.output_tokens.saturating_add(other.usage.output_tokens),
            is_estimate: self.usage.is_estimate || other.usage.is_estimate,
        };
        Self { usage, cost: self.cost.into_iter().chain(other.cost).reduce(|one, other| one + other) }
    }
}

/// Dropping it counts the estimate, so an abort is paid for like any other end.
pub struct Bill {
    provider: Arc<Provider>,
    price: Option<Price>,
    /// None once it is settled, and for a verbatim request, whose tokens nobody can tell.
    estimate: Option<TokenUsage>,
    /// An answer that comes whole may be written to its end unseen: its lane, and its cap.
    unseen: Option<(Arc<Lane>, u64)>,
    holds: Vec<Hold>,
    /// Those that it was charged to, and that have a budget.
    budgeted: Vec<Arc<Account>>,
    /// If they name a tenant.
    options: Option<Arc<CallOptions>>,
}

impl Bill {
    /// `holds` is empty if no budget applies.
    pub fn open(context: &Context, candidate: &Candidate, mut holds: Vec<Hold>) -> Self {
        let (request, config) = (candidate.request(context), candidate.provider.config());
        let estimate = TokenUsage { input: request.prompt_tokens().into(), ..TokenUsage::default() };
        let cap = || config.dialect.max_output(request).map_or(u64::MAX, u64::from);
        let comes_whole = request.operation() == Operation::Chat && !request.is_stream();
        let (options, price) =
            (&context.given.options, config.prices.of(candidate.model(&context.given.request)).copied());
        if price.is_some() && holds.is_empty() {
            holds.extend(charged(context, candidate).into_iter().map(|charged| Hold::unreserved(charged.account)));
        }
        Self {
            holds,
            budgeted: Vec::new(),
            options: options.tenant.is_some().then(|| options.clone()),
            provider: candidate.provider.clone(),
            price,
            estimate: (request.operation() != Operation::Verbatim).then_some(estimate),
            unseen: comes_whole.then(|| (candidate.lane(context).clone(), cap())),
        }
    }

    /// Some formats report the prompt's tokens at a stream's start.
    pub fn streamed(&mut self, (reported, output): (Option<TokenUsage>, u64)) {
        if let Some(estimate) = &mut self.estimate {
            *estimate = reported.filter(|usage| usage.input > 0).unwrap_or(*estimate);
            estimate.output = estimate.output.max(output);
        }
    }

    /// What a stream would cost if it were left now.
    pub fn so_far(&self) -> Option<Paid> {
        self.estimate.map(|estimate| self.priced(&estimate, true))
    }

    pub fn answered(&mut self, usage: Option<&TokenUsage>, json: &str) -> Option<Paid> {
        self.unseen = None;
        if usage.is_none() {
            self.streamed((None, written_tokens(json).ceil() as u64));
        }
        self.settle(usage)
    }

    /// With no usage, by the estimate.
    pub fn settle(&mut self, reported: Option<&TokenUsage>) -> Option<Paid> {
        let mut usage = reported.copied().or(self.estimate.take())?;
        self.estimate = None;
        if let Some((lane, cap)) = self.unseen.take() {
            usage.output = lane.usual_output().min(cap);
        }
        let paid = self.priced(&usage, reported.is_none());
        self.provider.bill(&usage, paid.cost.unwrap_or_default());
        if let Some(cost) = paid.cost {
            self.budgeted.extend(self.holds.drain(..).filter_map(|hold| hold.settle(cost)));
        }
        if let Some(tenant) = self.options.as_ref().and_then(|options| options.tenant.as_ref()) {
            let tokens = usage.input.saturating_add(usage.output);
            self.provider.services.reporter.tenant_used(now(), tenant, tokens, paid.cost);
        }
        Some(paid)
    }

    /// Await it before the caller hears of the end, as the process may exit then. None if no budget depends on it.
    pub fn recorded(&self) -> Option<BoxFuture<'_, ()>> {
        let all = || join_all(self.budgeted.iter().map(Account::exchanged)).map(drop).boxed();
        (!self.budgeted.is_empty()).then(all)
    }

    /// The provider refused the request, or never got it.
    pub fn waive(&mut self) {
        self.estimate = None;
        self.holds.clear();
    }

    fn priced(&self, tokens: &TokenUsage, is_estimate: bool) -> Paid {
        let usage = Usage {
            input_tokens: tokens.input,
            cached_input_tokens: tokens.cached_input,
            output_tokens: tokens.output,
            is_estimate,
        };
        Paid { usage, cost: self.price.map(|price| price.of(tokens)) }
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        self.settle(None);
    }
}
