//! A client's providers at one moment. The status, the metrics and the dashboard all read this, so they agree.

use serde::Serialize;

use super::tally::Tally;
use crate::policy::breaker::CircuitState;
use crate::policy::health::HealthState;

#[derive(Default)]
pub struct Reading {
    pub providers: Vec<(ProviderStatus, Tally)>,
    pub unassigned: Option<Tally>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderStatus {
    pub name: String,
    pub state: CircuitState,
    pub since: u64,
    pub health: HealthState,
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
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpm: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tpm: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrent: Option<u32>,
}
