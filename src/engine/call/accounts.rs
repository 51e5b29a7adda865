//! The accounts that an attempt is charged to, and what a call with budgets keeps between attempts.

use std::sync::Arc;

use super::candidate::Candidate;
use super::context::Context;
use crate::engine::spend::{Account, Hold, Scope};
use crate::policy::budget::Budget;

pub const TENANTS: &str = "the tenant's";

/// Of a call to which some budget applies.
#[derive(Default)]
pub struct Budgeting {
    /// A high estimate, made once.
    pub prompt_tokens: Option<u64>,
    /// Only other calls' reservations have kept it from this candidate.
    pub held_at: Option<usize>,
    /// What it has waited for, and at which candidate.
    pub in_hand: Option<(usize, Vec<Hold>)>,
}

impl Budgeting {
    pub fn of(context: &Context, candidates: &[Candidate]) -> Option<Box<Self>> {
        let has_budget = context.config().budget.is_some()
            || context.given.options.tenant_budget().is_some()
            || candidates.iter().any(|candidate| candidate.provider.config().budget.is_some());
        has_budget.then(Box::default)
    }
}

pub struct Charged {
    pub account: Arc<Account>,
    pub budget: Option<Budget>,
    /// As in "the tenant's budget".
    pub owner: &'static str,
}

/// Always in this order, so that no two calls each hold what the other waits for.
pub fn charged(context: &Context, candidate: &Candidate) -> Vec<Charged> {
    let (options, provider) = (&context.given.options, candidate.provider.config());
    let scopes = [
        options.tenant_id().map(|id| (Scope::Tenant(id), options.tenant_budget().copied(), TENANTS)),
        Some((Scope::Provider(&provider.name), provider.budget, "its")),
        Some((Scope::Total, context.config().budget, "the client's")),
    ];
    let charged =
        |(scope, budget, owner)| Charged { account: context.client.services.book.account(scope), budget, owner };
    scopes.into_iter().flatten().map(charged).collect()
}
