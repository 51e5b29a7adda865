//! A client's providers at one moment. The status, the metrics and the dashboard all read this, so they agree.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::tally::Tally;
use crate::policy::breaker::CircuitState;
use crate::policy::budget::Period;
use crate::policy::health::HealthState;
use crate::policy::limiter;
use crate::policy::shedding::WaitReason;

#[derive(Default)]
pub struct Reading {
    pub providers: Vec<(ProviderStatus, Tally)>,
    pub unassigned: Option<Tally>,
    pub budgets: Vec<BudgetReading>,
}

#[derive(Serialize)]
pub struct BudgetReading {
    /// None unless it is a provider's.
    pub provider: Option<String>,
    pub period: Period,
    pub spent: f64,
    pub limit: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderStatus {
    pub name: String,
    pub state: CircuitState,
    pub since: u64,
    pub health: HealthState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_check: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<f64>,
    pub successes: u64,
    pub failures: u64,
    pub consecutive_failures: u32,
    pub usage: Usage,
    pub queued: u32,
    pub in_flight: u32,
    pub limits: Limits,
    pub lanes: Vec<LaneStatus>,
}

/// One for each model in use.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LaneStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub state: CircuitState,
    pub limits: Limits,
    pub queued: u32,
    pub in_flight: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<WaitReason>,
    pub expected_wait: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_until: Option<u64>,
}

/// The part of that which all clients of a lane see alike.
pub struct LaneReading {
    pub limits: Limits,
    pub queued: u32,
    pub waiting_for: Option<WaitReason>,
    pub expected_wait: Duration,
    pub paused_until: Option<Instant>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_input_tokens: Option<u64>,
    pub output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpm: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tpm: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrent: Option<u32>,
}

impl From<limiter::Limits> for Limits {
    fn from(limiter::Limits { rpm, tpm, max_concurrent }: limiter::Limits) -> Self {
        Self { rpm, tpm, max_concurrent }
    }
}
