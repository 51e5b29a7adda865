//! A client's state, as `getStatus()`, the metrics and the dashboard show it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::client_state::{ClientState, RedisStatus};
use super::failure::Code;
use super::provider::{Provider, Route};
pub use super::report::Stats;
use super::runtime::{self, now};
use super::spending::{self, TenantReading};
use crate::monitor::history::{History, SAMPLE_EVERY};
use crate::monitor::reading::{BudgetReading, LaneStatus, ProviderStatus, Reading, Usage};
use crate::monitor::{AlertRule, epoch_millis, millis};
use crate::policy::breaker::CircuitState;
use crate::policy::shedding::WaitReason;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub state: CircuitState,
    pub is_open: bool,
    pub ready: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<RedisStatus>,
    pub stats: Stats,
    pub providers: Vec<ProviderStatus>,
}

/// What the live page shows.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    now: u64,
    status: Status,
    alert: Option<AlertRule>,
    p95_latency: f64,
    budgets: Vec<BudgetReading>,
    tenants: Vec<TenantReading>,
    history: History<Code>,
}

pub fn status(client: &ClientState) -> Status {
    let providers: Vec<_> = client.providers.iter().map(|provider| provider_status(provider)).collect();
    let state = providers.iter().map(|provider| provider.state).min().unwrap_or(CircuitState::Closed);
    let ready = client.providers.iter().any(|provider| provider.is_ready(now()));
    let (redis, stats) = (client.redis.lock().clone(), *client.services.reporter.stats.lock());
    Status { state, is_open: state == CircuitState::Open, ready, redis, stats, providers }
}

pub fn reading(client: &ClientState) -> Reading {
    let statuses = status(client).providers.into_iter().enumerate();
    let budgets = spending::budgets(client);
    let tallies = &client.services.reporter.monitor.lock().tallies;
    let providers = statuses.map(|(index, status)| (status, tallies.read(index))).collect();
    Reading { providers, unassigned: tallies.unassigned(), budgets }
}

/// Where the next call would go first.
pub fn best_provider(client: &ClientState) -> Option<ProviderStatus> {
    let admits = |provider: &&Arc<Provider>| {
        let state = provider.state.lock();
        let admits = |route: &Arc<Route>| route.state.lock().admits(false);
        state.circuit != CircuitState::Open && (state.routes.is_empty() || state.routes.iter().any(admits))
    };
    let usable = client.preferred_order().into_iter().map(|index| &client.providers[index]).filter(admits);
    usable.min_by_key(|provider| provider.fails_probes(now())).map(|provider| provider_status(provider))
}

pub fn snapshot(client: &Arc<ClientState>) -> Snapshot {
    let (now, status) = (now(), status(client));
    let (budgets, tenants) = (spending::budgets(client), spending::heaviest_tenants(client));
    let history = history(client).lock().clone();
    let monitor = client.services.reporter.monitor.lock();
    let (alert, p95_latency) = (monitor.alert_rule(now), monitor.percentile(now, 95.0));
    Snapshot { now: epoch_millis(now), status, alert, p95_latency, budgets, tenants, history }
}

/// It is sampled from the first time that it is asked for, for as long as the client lives.
pub fn history(client: &Arc<ClientState>) -> &Mutex<History<Code>> {
    client.services.reporter.history.get_or_init(|| {
        let weak = Arc::downgrade(client);
        runtime::spawn(async move {
            let mut ticks = tokio::time::interval_at((now() + SAMPLE_EVERY).into(), SAMPLE_EVERY);
            ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                let Some(client) = weak.upgrade() else { return };
                let reading = reading(&client);
                history(&client).lock().sample(epoch_millis(now()), &reading);
            }
        });
        Box::new(Mutex::new(History::starting_from(&reading(client))))
    })
}

fn provider_status(provider: &Provider) -> ProviderStatus {
    let state = provider.state.lock();
    let lanes: Vec<_> = state.routes.iter().map(|route| lane_status(route)).collect();
    let (health, reason) = provider.health(&state, now());
    ProviderStatus {
        name: provider.name().to_string(),
        state: state.circuit,
        since: epoch_millis(state.since),
        health,
        reason,
        last_check: state.health.last_check.map(epoch_millis),
        latency: state.health.latency().map(millis),
        successes: state.health.successes,
        failures: state.health.failures,
        consecutive_failures: state.health.consecutive_failures,
        usage: Usage {
            input_tokens: state.usage.input,
            cached_input_tokens: Some(state.usage.cached_input).filter(|&tokens| tokens > 0),
            output_tokens: state.usage.output,
            cost: (!provider.config().prices.is_empty()).then_some(state.cost),
        },
        queued: lanes.iter().map(|lane| lane.queued).sum(),
        in_flight: state.in_flight,
        limits: lanes.last().map_or(provider.config().limits.into(), |newest| newest.limits),
        lanes,
    }
}

fn lane_status(route: &Route) -> LaneStatus {
    let lane = route.membership.lane.reading();
    let state = route.state.lock();
    let out_of_line = if state.breaker.would_admit() { WaitReason::Backoff } else { WaitReason::Circuit };
    LaneStatus {
        model: route.model.as_deref().map(String::from),
        state: state.breaker.state(),
        limits: lane.limits,
        queued: lane.queued,
        in_flight: state.in_flight,
        waiting_for: lane.waiting_for.or((lane.queued > 0).then_some(out_of_line)),
        expected_wait: millis(lane.expected_wait),
        paused_until: lane.paused_until.map(epoch_millis),
    }
}
