//! How a call ends.

use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::engine::failure::Failure;
use crate::monitor::millis;
use crate::policy::shedding::WaitReason;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    #[default]
    Provider,
    Cache,
    Fallback,
}

/// Of every attempt that may be billed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    pub is_estimate: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    pub source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    pub attempts: u32,
    #[serde(serialize_with = "as_millis")]
    pub latency: Duration,
    #[serde(serialize_with = "as_millis")]
    pub queued: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited_for: Option<WaitReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quality: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
}

fn as_millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(millis(*duration))
}

#[derive(Debug)]
pub struct Answer {
    /// One valid JSON value.
    pub json: String,
    pub meta: Meta,
}

/// No provider answered. `meta.source` says what stands in: the cache, the caller's fallback, or nothing.
#[derive(Debug)]
pub struct Failed {
    pub failure: Box<Failure>,
    pub meta: Meta,
    pub cached: Option<String>,
}
