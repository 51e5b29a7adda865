//! What the engine reports of a call.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::attempt_record::{AttemptEnd, AttemptStart};
use super::failure::Failure;
use crate::policy::health::HealthState;

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    #[default]
    Provider,
    Cache,
    Fallback,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Meta<'a> {
    pub source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<&'a str>,
    pub attempts: u32,
    #[serde(serialize_with = "as_millis")]
    pub latency: Duration,
    #[serde(serialize_with = "as_millis")]
    pub queued: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quality: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<u32>,
}

/// To the microsecond: JavaScript parses short fractions faster.
fn as_millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1000.0)
}

#[derive(Serialize)]
#[serde(tag = "name", content = "detail", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event<'a> {
    Open {
        provider: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a Failure>,
    },
    HalfOpen {
        provider: &'a str,
    },
    Close {
        provider: &'a str,
    },
    Retry {
        provider: &'a str,
        attempt: u32,
        delay: f64,
        error: &'a Failure,
    },
    RateLimit {
        provider: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        retry_after: Option<f64>,
    },
    Failover {
        from: &'a str,
        to: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a Failure>,
    },
    Health {
        provider: &'a str,
        health: HealthState,
    },
    Redis {
        connected: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'a str>,
    },
    Alert {},
    /// These two are for `js/trace.js`, not for the client's listeners.
    AttemptStart(AttemptStart<'a>),
    AttemptEnd(AttemptEnd<'a>),
}
