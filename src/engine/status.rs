//! A client's state, as `getStatus()` shows it.

use std::time::Instant;

use serde::Serialize;

use super::client::{Client, Stats};
use super::upstream::Upstream;
use crate::monitor::reading::{Limits, ProviderStatus, Reading, Usage};
use crate::monitor::{epoch_millis, millis};
use crate::policy::breaker::CircuitState;
use crate::wire::TokenUsage;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    state: CircuitState,
    is_open: bool,
    stats: Stats,
    providers: Vec<ProviderStatus>,
}

impl Client {
    pub fn status(&self) -> Status {
        let providers: Vec<_> = self.upstreams.iter().map(|upstream| self.provider_status(upstream)).collect();
        let state = providers.iter().map(|provider| provider.state).min().unwrap_or(CircuitState::Closed);
        Status { state, is_open: state == CircuitState::Open, stats: *self.stats.lock(), providers }
    }

    pub fn reading(&self) -> Reading {
        // Before the monitor's lock, which events take while they hold a provider's.
        let statuses = self.status().providers.into_iter().enumerate();
        let tallies = &self.monitor.lock().tallies;
        let providers = statuses.map(|(index, status)| (status, tallies.read(index))).collect();
        Reading { providers, unassigned: tallies.unassigned() }
    }

    /// Where the next call would go first.
    pub fn best_provider(&self) -> Option<ProviderStatus> {
        let mut order: Vec<usize> = (0..self.upstreams.len()).collect();
        self.sort_by_preference(&mut order);
        order.retain(|&index| self.upstreams[index].state.lock().breaker.would_admit());
        let best = order.into_iter().min_by_key(|&index| self.is_unhealthy(index, Instant::now()))?;
        Some(self.provider_status(&self.upstreams[best]))
    }

    fn provider_status(&self, upstream: &Upstream) -> ProviderStatus {
        let lanes = upstream.memberships();
        let limits = lanes.last().map_or(upstream.options.limits, |(_, newest)| newest.lane.limits());
        let queued = lanes.iter().map(|(_, membership)| membership.lane.waiting()).sum();
        let state = upstream.state.lock();
        let tokens = TokenUsage { input: state.input_tokens, output: state.output_tokens, ..TokenUsage::default() };
        ProviderStatus {
            name: upstream.name.to_string(),
            state: state.breaker.state(),
            since: epoch_millis(state.since),
            health: self.health(&state, Instant::now()),
            last_check: state.health.last_check.map(epoch_millis),
            latency: state.health.latency().map(millis),
            successes: state.health.successes,
            failures: state.health.failures,
            consecutive_failures: state.health.consecutive_failures,
            usage: Usage {
                input_tokens: tokens.input,
                output_tokens: tokens.output,
                cost: upstream.options.price.map(|price| price.of(&tokens)),
            },
            queued,
            in_flight: state.in_flight,
            limits: Limits { rpm: limits.rpm, tpm: limits.tpm, max_concurrent: limits.max_concurrent },
        }
    }
}
