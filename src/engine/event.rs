//! What the engine reports while calls run. A call's events go to its own observer, and the rest to its client's.

use serde::Serialize;

use super::failure::{Code, Failure};
use crate::monitor::AlertRule;
use crate::policy::health::HealthState;
use crate::policy::shedding::WaitReason;
use crate::wire::Outline;
use crate::wire::json::unescape;

pub trait Observer: Send + Sync {
    /// May be called with one of the engine's locks held, so it must not call back.
    fn notify(&self, event: Event);

    /// Whether it wants the start and the end of each attempt, which cost a second reading of the answer.
    fn traces_attempts(&self) -> bool {
        false
    }
}

/// A circuit's `model` is named unless it is the provider's own, or the change is for all of its models.
#[derive(Serialize)]
#[serde(tag = "name", content = "detail", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event<'a> {
    Open {
        provider: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        model: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a Failure>,
    },
    HalfOpen {
        provider: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        model: Option<&'a str>,
    },
    Close {
        provider: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        model: Option<&'a str>,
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
        /// Why the call could not be sent to `from`.
        #[serde(skip)]
        held_by: Option<WaitReason>,
    },
    Health {
        provider: &'a str,
        health: HealthState,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'a str>,
    },
    Redis {
        connected: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'a str>,
    },
    Alert {
        rule: AlertRule,
    },
    Log(&'a LogLine),
    AttemptStart(AttemptStart<'a>),
    AttemptEnd(AttemptEnd<'a>),
}

#[derive(Serialize)]
pub struct LogLine {
    pub level: LogLevel,
    pub message: String,
    pub fields: LogFields,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Info,
    Warn,
    Error,
}

/// Times are milliseconds.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LogFields {
    pub event: &'static str,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub to: Option<String>,
    pub health: Option<HealthState>,
    pub code: Option<Code>,
    pub status_code: Option<u16>,
    pub request_id: Option<String>,
    pub retry_after: Option<f64>,
    pub waited_for: Option<WaitReason>,
    pub waited: Option<f64>,
    pub latency: Option<f64>,
    pub attempts: Option<u32>,
    /// How many folded lines this one stands for.
    pub count: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    First,
    Retry,
    Failover,
    Hedge,
}

/// Times are milliseconds from the start of the call, as an observer may pass them on late.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptStart<'a> {
    pub number: u32,
    pub purpose: Purpose,
    pub provider: &'a str,
    pub vendor: &'a str,
    pub host: &'a str,
    pub port: Option<u16>,
    pub model: Option<&'a str>,
    pub started: f64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptEnd<'a> {
    pub number: u32,
    pub result: &'a str,
    pub ended: f64,
    pub error: Option<&'a Failure>,
    pub response: Option<ResponseOutline>,
    pub input_tokens: Option<u64>,
    pub cached_input_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

/// The parts of an answer that hold none of its content.
#[derive(Serialize)]
pub struct ResponseOutline {
    id: Option<String>,
    model: Option<String>,
    choices: Vec<ChoiceOutline>,
}

#[derive(Serialize)]
struct ChoiceOutline {
    finish_reason: String,
}

impl From<Outline<'_>> for ResponseOutline {
    fn from(outline: Outline) -> Self {
        let text = |escaped: &str| Some(unescape(escaped).into_owned()).filter(|text| !text.is_empty());
        let reasons = outline.stop_reasons.into_iter().filter_map(text);
        let choices = reasons.map(|finish_reason| ChoiceOutline { finish_reason }).collect();
        Self { id: text(outline.id), model: text(outline.model), choices }
    }
}
