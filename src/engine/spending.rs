//! Spend against budgets and the heaviest tenants, as the metrics and the dashboard show them.

use std::sync::Arc;

use serde::Serialize;

use super::client_state::ClientState;
use super::runtime::now;
use super::spend::{Scope, Spend};
use crate::monitor::reading::BudgetReading;
use crate::policy::budget::Budget;

const TENANTS_SHOWN: usize = 10;

#[derive(Serialize)]
pub struct TenantReading {
    id: Arc<str>,
    attempts: u64,
    tokens: u64,
    cost: Option<f64>,
    budgets: Vec<BudgetReading>,
}

/// The client's and its providers'. Tenants' are left out, as they must not become labels.
pub fn budgets(client: &ClientState) -> Vec<BudgetReading> {
    let mut budgets = read(client, Scope::Total, client.services.config.budget);
    for provider in &client.providers {
        budgets.extend(read(client, Scope::Provider(provider.name()), provider.config().budget));
    }
    budgets
}

pub fn heaviest_tenants(client: &ClientState) -> Vec<TenantReading> {
    let top = client.services.reporter.tenants.lock().as_mut().map(|tenants| tenants.top(now(), TENANTS_SHOWN));
    let readings = top.into_iter().flatten().map(|(id, used)| {
        let budgets = read(client, Scope::Tenant(&id), used.budget);
        TenantReading { id, attempts: used.attempts, tokens: used.tokens, cost: used.cost, budgets }
    });
    readings.collect()
}

fn read(client: &ClientState, scope: Scope, budget: Option<Budget>) -> Vec<BudgetReading> {
    let Some(budget) = budget else { return Vec::new() };
    let Spend { hour, day, month } = client.services.book.account(scope).spend();
    let provider = if let Scope::Provider(name) = scope { Some(name) } else { None };
    let reading = |(period, limit)| BudgetReading {
        provider: provider.map(String::from),
        period,
        spent: [hour, day, month][period as usize],
        limit,
    };
    budget.limits().map(reading).collect()
}
