use std::time::Duration;

use serde_json::Value;

use super::budget::{check_priced, read_budget};
use super::common::{read_backoff, read_seed, read_spacing};
use super::endpoint::KeyFunctions;
use super::fields::{Checked, FUNCTION, Fields};
use super::provider::read_providers;
use super::redis::read_redis;
use crate::engine::config::{ClientConfig, HedgeConfig, ProviderConfig, Quality, TruncateConfig};
use crate::net::Environment;
use crate::policy::breaker::BreakerConfig;
use crate::policy::failover::Strategy;

const PROBE_EVERY: Duration = Duration::from_secs(5);

pub fn read_client_options(
    json: &str,
    environment: &dyn Environment,
    key_functions: KeyFunctions,
) -> Checked<(ClientConfig, Vec<ProviderConfig>)> {
    Fields::parse(json)?.read_all(|fields| {
        let presets = [("realtime", ClientConfig::realtime as fn() -> ClientConfig), ("batch", ClientConfig::batch)];
        let mut config = fields.choice("preset", &presets)?.unwrap_or(ClientConfig::default)();
        read_breaker(fields, &mut config)?;
        read_retries(fields, &mut config)?;
        read_routing(fields, &mut config)?;
        read_waiting(fields, &mut config)?;
        config.has_fallback |= read_fallback(fields)?;
        config.has_logger = read_logger(fields)?;
        config.redis = read_redis(fields)?;
        config.budget = read_budget(fields)?;
        let providers = read_providers(fields, environment, key_functions)?;
        check_priced(&config, &providers)?;
        config.seed = read_seed(fields)?;
        Ok((config, providers))
    })
}

fn read_breaker(fields: &mut Fields, config: &mut ClientConfig) -> Checked<()> {
    if fields.peek("circuitBreaker") == Some(&Value::Bool(false)) {
        config.breaker = BreakerConfig::disabled();
        config.cache_capacity = 0;
    }
    fields.switch("circuitBreaker", |fields| {
        let breaker = &mut config.breaker;
        let volume = fields.count("volumeThreshold", 0)?;
        set(&mut breaker.volume, volume);
        set(&mut breaker.failures_in_a_row, fields.count("failureThreshold", 1)?.or(volume.filter(|&n| n > 0)));
        set(&mut breaker.error_percentage, fields.number("errorThresholdPercentage", 0.0, 100.0)?);
        set(&mut breaker.window, fields.time_limit("rollingCountTimeout")?);
        set(&mut breaker.reset, fields.delay("resetTimeout")?.map(|fixed| (fixed, fixed)));
        set(&mut breaker.trials_to_close, fields.count("successThreshold", 1)?);
        set(&mut config.cache_capacity, fields.count("cacheCapacity", 0)?);
        set(&mut config.deadline, fields.time_limit("timeout")?);
        config.has_fallback = read_fallback(fields)?;
        Ok(())
    })?;
    Ok(())
}

fn read_retries(fields: &mut Fields, config: &mut ClientConfig) -> Checked<()> {
    let rules = &mut config.rules;
    let max_retries = fields.count("maxRetries", 0)?;
    rules.is_capped = max_retries.is_some();
    set(&mut rules.max_retries, max_retries);
    rules.backoff = read_backoff(fields, rules.backoff)?;
    rules.retry_on = fields.list("retryOn", "an array of HTTP statuses", |status| {
        status.as_u64().filter(|status| (100..600).contains(status)).map(|status| status as u16)
    })?;
    config.timeout = fields.time_limit("timeout")?;
    set(&mut config.deadline, fields.time_limit("deadline")?);
    Ok(())
}

fn read_routing(fields: &mut Fields, config: &mut ClientConfig) -> Checked<()> {
    let strategies = [
        ("failover_on_error", Strategy::OnError),
        ("failover_after_retry", Strategy::AfterRetry),
        ("circuit_breaker", Strategy::CircuitBreaker),
    ];
    set(&mut config.rules.strategy, fields.choice("strategy", &strategies)?);
    set(&mut config.fastest_first, fields.choice("order", &[("listed", false), ("latency", true)])?);
    set(&mut config.prompt_cache, fields.take("promptCache", "true or false", Value::as_bool)?);
    fields.switch("healthCheck", |probes| {
        config.probes.interval = Some(probes.time_limit("interval")?.unwrap_or(PROBE_EVERY));
        set(&mut config.probes.timeout, probes.time_limit("timeout")?);
        set(&mut config.probes.failure_threshold, probes.count("failureThreshold", 1)?);
        Ok(())
    })?;
    config.hedge = fields.switch("hedge", |fields| {
        let mut hedge = HedgeConfig { after: fields.delay("after")?, ..HedgeConfig::default() };
        set(&mut hedge.budget, fields.number("budget", 0.0, 1.0)?);
        Ok(hedge)
    })?;
    let quality = fields.take("quality", "true, false or a function", |value| match value {
        Value::Bool(on) => Some(on.then_some(Quality::BuiltIn)),
        other => (other == FUNCTION).then_some(Some(Quality::Asked)),
    })?;
    config.quality = quality.flatten();
    config.truncate = fields.switch("truncate", |it| Ok(TruncateConfig { reserve: it.count("reserve", 0)? }))?;
    Ok(())
}

fn read_waiting(fields: &mut Fields, config: &mut ClientConfig) -> Checked<()> {
    set(&mut config.max_wait, fields.delay("maxWait")?);
    set(&mut config.rules.waits_when_open, fields.choice("whenOpen", &[("reject", false), ("wait", true)])?);
    fields.group("queue", |queue| {
        set(&mut config.queue.calls, queue.count("maxSize", 0)?);
        set(&mut config.queue.bytes, queue.number("maxBytes", 0.0, f64::MAX)?.map(|bytes| bytes as usize));
        config.spacing = read_spacing(queue, config.spacing)?;
        Ok(())
    })
}

/// JavaScript keeps the logger too, and sends a function in its place if it has the methods.
fn read_logger(fields: &mut Fields) -> Checked<bool> {
    let has_methods = |value: &Value| (value == FUNCTION).then_some(());
    Ok(fields.take("logger", "an object with info, warn and error methods", has_methods)?.is_some())
}

/// JavaScript keeps the fallback itself; a function arrives as a string too.
fn read_fallback(fields: &mut Fields) -> Checked<bool> {
    Ok(fields.take("fallback", "a string or a function", |value| value.as_str().map(drop))?.is_some())
}

fn set<T>(option: &mut T, given: Option<T>) {
    if let Some(value) = given {
        *option = value;
    }
}
