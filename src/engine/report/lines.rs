//! What is logged, and in which words. A provider's own text is left out, as it may quote the prompt.

use std::time::Duration;

use super::timing::CallTiming;
use crate::engine::event::LogLevel::{Error, Info, Warn};
use crate::engine::event::{Event, LogFields, LogLevel, LogLine};
use crate::engine::failure::{Code, Failure};
use crate::engine::wait_wording::{Wording, wording};
use crate::monitor::{AlertRule, millis};
use crate::policy::health::HealthState;

/// A call that has waited less in the client is not worth a line.
const SLOW_WAIT: Duration = Duration::from_secs(1);

/// Lines with the same subject, provider and cause are folded together.
pub struct Entry {
    pub subject: &'static str,
    pub cause: Option<&'static str>,
    pub line: LogLine,
}

pub fn of_event(event: &Event) -> Option<Entry> {
    let about = |name, provider: &str, error: Option<&Failure>| LogFields {
        event: name,
        provider: Some(provider.into()),
        code: error.map(|error| error.code),
        status_code: error.and_then(|error| error.status),
        ..LogFields::default()
    };
    Some(match *event {
        Event::Open { provider, model, error } => {
            let fields = LogFields { model: model.map(String::from), ..about("open", provider, error) };
            entry("circuit", Warn, format!("{provider}: circuit opened{}", after(error)), fields)
        }
        Event::Close { provider, model } => {
            let fields = LogFields { model: model.map(String::from), ..about("close", provider, None) };
            entry("circuit", Info, format!("{provider}: circuit closed"), fields)
        }
        Event::Health { provider, health, reason } => {
            let level = match health {
                HealthState::Unhealthy => Error,
                HealthState::Degraded => Warn,
                HealthState::Healthy | HealthState::Unknown => Info,
            };
            let fields = LogFields { health: Some(health), ..about("health", provider, None) };
            entry("health", level, format!("{provider} {}", reason.unwrap_or("is answering")), fields)
        }
        Event::RateLimit { provider, retry_after } => {
            let fields = LogFields { retry_after, ..about("rateLimit", provider, None) };
            entry("rateLimit", Info, format!("{provider} answered 429, so calls to it are slowed"), fields)
        }
        Event::Retry { provider, error, .. } if error.code != Code::RateLimit => {
            let message = format!("{provider}: retrying{}", after(Some(error)));
            entry("retry", Info, message, about("retry", provider, Some(error)))
        }
        Event::Failover { from, to, error, held_by } => {
            let fields = LogFields { to: Some(to.into()), waited_for: held_by, ..about("failover", from, error) };
            let why =
                held_by.filter(|_| error.is_none()).map(|reason| format!(", as {from} {}", wording(reason).cause));
            entry("failover", Warn, format!("{from}: calls go on to {to}{}", why.unwrap_or(after(error))), fields)
        }
        Event::Redis { reason, .. } => {
            let fields = LogFields { event: "redis", ..LogFields::default() };
            match reason {
                Some(reason) => entry("redis", Warn, format!("{reason}, so this process keeps its own limits"), fields),
                None => entry("redis", Info, "Redis is connected, so limits are shared".into(), fields),
            }
        }
        Event::Alert { rule } => {
            let message = match rule {
                AlertRule::Failures => "Over 5% of calls got no answer from a provider in the last 5 minutes",
                AlertRule::RateLimits => "Over 10 calls ended in a rate limit in the last 5 minutes",
            };
            entry("alert", Error, message.into(), LogFields { event: "alert", ..LogFields::default() })
        }
        _ => return None,
    })
}

pub fn of_answer(provider: &str, timing: &CallTiming) -> Option<Entry> {
    let Wording { cause, .. } = wording(timing.waited_for.filter(|_| timing.waited >= SLOW_WAIT)?);
    let fields = LogFields { event: "wait", provider: Some(provider.into()), ..timing_fields(timing) };
    let message = format!("A call waited because {provider} {cause}");
    Some(Entry { cause: Some(cause), ..entry("wait", Info, message, fields) })
}

pub fn of_failure(failure: &Failure, timing: &CallTiming) -> Entry {
    let provider = failure.provider.as_deref();
    let is_held = failure.code == Code::RateLimit || timing.waited >= SLOW_WAIT;
    let held = timing.waited_for.filter(|_| is_held).zip(provider);
    let why = match (held, provider) {
        (Some((reason, provider)), _) => format!("; {provider} {}", wording(reason).cause),
        (None, Some(provider)) => format!(" at {provider}"),
        (None, None) => String::new(),
    };
    let fields = LogFields {
        event: "failure",
        provider: provider.map(String::from),
        code: Some(failure.code),
        status_code: failure.status,
        retry_after: failure.retry_after,
        request_id: failure.request_id.clone(),
        ..timing_fields(timing)
    };
    let code = failure.code.name();
    Entry { cause: Some(code), ..entry("failure", Warn, format!("A call failed with {code}{why}"), fields) }
}

fn entry(subject: &'static str, level: LogLevel, message: String, fields: LogFields) -> Entry {
    Entry { subject, cause: None, line: LogLine { level, message, fields } }
}

fn timing_fields(timing: &CallTiming) -> LogFields {
    LogFields {
        waited_for: timing.waited_for,
        waited: Some(millis(timing.waited)),
        latency: Some(millis(timing.latency)),
        attempts: Some(timing.attempts),
        ..LogFields::default()
    }
}

fn after(error: Option<&Failure>) -> String {
    error.map_or_else(String::new, |error| format!(" after {}", error.code.name()))
}
