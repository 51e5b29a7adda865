use std::sync::Arc;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use super::fields::{Checked, FOREVER, FUNCTION, Fields};
use super::provider::{ProviderOptions, read_providers};
use super::redis::read_redis;
use super::{DEFAULT_QUEUE_SIZE, read_backoff, read_rng, read_spacing};
use crate::engine::fleet::Link;
use crate::net::Environment;
use crate::policy::backoff::{Backoff, Spacing};
use crate::policy::breaker::BreakerConfig;

const DEFAULT_QUEUE_BYTES: f64 = (1 << 30) as f64;

#[derive(Clone, Copy, PartialEq)]
pub enum Strategy {
    OnError,
    AfterRetry,
    CircuitBreaker,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quality {
    BuiltIn,
    /// The user's function gives the score.
    Asked,
}

#[derive(Clone, Copy)]
pub struct HedgeOptions {
    pub after: Option<Duration>,
    pub budget: f64,
}

#[derive(Clone, Copy)]
pub struct ProbeOptions {
    /// None: only `checkHealth` probes.
    pub interval: Option<Duration>,
    pub timeout: Duration,
    pub failure_threshold: u32,
}

#[derive(Clone, Copy)]
pub struct TruncateOptions {
    pub reserve: Option<u32>,
}

pub struct ClientOptions {
    pub max_retries: u32,
    /// Given by the user, `max_retries` counts 429s too.
    pub retries_are_capped: bool,
    pub backoff: Backoff,
    pub retry_on: Option<Vec<u16>>,
    pub timeout: Option<Duration>,
    pub deadline: Duration,
    pub breaker: BreakerConfig,
    pub cache_capacity: u32,
    pub waits_when_open: bool,
    pub has_fallback: bool,
    pub max_waiting: u32,
    pub max_waiting_bytes: usize,
    pub spacing: Spacing,
    pub strategy: Strategy,
    pub fastest_first: bool,
    pub probes: ProbeOptions,
    pub hedge: Option<HedgeOptions>,
    pub quality: Option<Quality>,
    pub truncate: Option<TruncateOptions>,
    pub(in crate::engine) redis: Option<Arc<Link>>,
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

impl ClientOptions {
    pub fn parse(json: &str, environment: &dyn Environment) -> Checked<(Self, Vec<ProviderOptions>, ChaCha8Rng)> {
        let (mut options, redis, providers, rng) = Fields::parse(json)?.read_all(|fields| {
            Ok((Self::read(fields)?, read_redis(fields)?, read_providers(fields, environment)?, read_rng(fields)?))
        })?;
        options.redis = redis.map(|redis| Link::to(redis, environment)).transpose()?;
        Ok((options, providers, rng))
    }

    fn standard() -> Self {
        Self {
            max_retries: 5,
            retries_are_capped: false,
            backoff: Backoff::default(),
            retry_on: None,
            timeout: None,
            deadline: ms(600_000),
            breaker: BreakerConfig::default(),
            cache_capacity: 0,
            waits_when_open: false,
            has_fallback: false,
            max_waiting: DEFAULT_QUEUE_SIZE,
            max_waiting_bytes: DEFAULT_QUEUE_BYTES as usize,
            spacing: Spacing::default(),
            strategy: Strategy::OnError,
            fastest_first: false,
            probes: ProbeOptions { interval: None, timeout: ms(2000), failure_threshold: 3 },
            hedge: None,
            quality: None,
            truncate: None,
            redis: None,
        }
    }

    fn realtime() -> Self {
        Self {
            max_retries: 2,
            backoff: Backoff { base: ms(500), max: ms(4000), jitter_factor: 0.5 },
            timeout: Some(ms(10_000)),
            deadline: ms(20_000),
            breaker: preset_breaker(30.0, ms(30_000), 5),
            ..Self::standard()
        }
    }

    fn batch() -> Self {
        Self {
            backoff: Backoff { base: ms(2000), max: ms(60_000), jitter_factor: 0.2 },
            timeout: Some(ms(120_000)),
            deadline: FOREVER,
            breaker: preset_breaker(70.0, ms(120_000), 20),
            cache_capacity: 500,
            waits_when_open: true,
            ..Self::standard()
        }
    }

    fn read(fields: &mut Fields) -> Checked<Self> {
        let presets = [("realtime", Self::realtime as fn() -> Self), ("batch", Self::batch)];
        let mut options = fields.choice("preset", &presets)?.unwrap_or(Self::standard)();
        options.read_breaker(fields)?;
        options.read_retries(fields)?;
        options.read_routing(fields)?;
        options.has_fallback |= read_fallback(fields)?;
        set(&mut options.waits_when_open, fields.choice("whenOpen", &[("reject", false), ("wait", true)])?);
        fields.group("queue", |queue| {
            set(&mut options.max_waiting, queue.count("maxSize", 0)?);
            set(&mut options.max_waiting_bytes, queue.number("maxBytes", 0.0, f64::MAX)?.map(|bytes| bytes as usize));
            options.spacing = read_spacing(queue, options.spacing)?;
            Ok(())
        })?;
        Ok(options)
    }

    fn read_retries(&mut self, fields: &mut Fields) -> Checked<()> {
        let max_retries = fields.count("maxRetries", 0)?;
        self.retries_are_capped = max_retries.is_some();
        set(&mut self.max_retries, max_retries);
        self.backoff = read_backoff(fields, self.backoff)?;
        self.retry_on = fields.list("retryOn", "an array of HTTP statuses", |status| {
            status.as_u64().filter(|status| (100..600).contains(status)).map(|status| status as u16)
        })?;
        self.timeout = fields.time_limit("timeout")?.or(self.timeout);
        set(&mut self.deadline, fields.time_limit("deadline")?);
        Ok(())
    }

    fn read_breaker(&mut self, fields: &mut Fields) -> Checked<()> {
        if fields.peek("circuitBreaker") == Some(&Value::Bool(false)) {
            (self.breaker, self.cache_capacity) = (BreakerConfig::disabled(), 0);
        }
        fields.switch("circuitBreaker", |fields| {
            let breaker = &mut self.breaker;
            let volume = fields.count("volumeThreshold", 0)?;
            set(&mut breaker.volume, volume);
            set(&mut breaker.failures_in_a_row, fields.count("failureThreshold", 1)?.or(volume.filter(|&n| n > 0)));
            set(&mut breaker.error_percentage, fields.number("errorThresholdPercentage", 0.0, 100.0)?);
            set(&mut breaker.window, fields.time_limit("rollingCountTimeout")?);
            breaker.reset = fields.delay("resetTimeout")?.or(breaker.reset);
            set(&mut breaker.trials_to_close, fields.count("successThreshold", 1)?);
            set(&mut self.cache_capacity, fields.count("cacheCapacity", 0)?);
            set(&mut self.deadline, fields.time_limit("timeout")?);
            self.has_fallback = read_fallback(fields)?;
            Ok(())
        })?;
        Ok(())
    }

    fn read_routing(&mut self, fields: &mut Fields) -> Checked<()> {
        let strategies = [
            ("failover_on_error", Strategy::OnError),
            ("failover_after_retry", Strategy::AfterRetry),
            ("circuit_breaker", Strategy::CircuitBreaker),
        ];
        set(&mut self.strategy, fields.choice("strategy", &strategies)?);
        set(&mut self.fastest_first, fields.choice("order", &[("listed", false), ("latency", true)])?);
        fields.switch("healthCheck", |probes| {
            self.probes.interval = Some(probes.time_limit("interval")?.unwrap_or(ms(5000)));
            set(&mut self.probes.timeout, probes.time_limit("timeout")?);
            set(&mut self.probes.failure_threshold, probes.count("failureThreshold", 1)?);
            Ok(())
        })?;
        self.hedge = fields.switch("hedge", |hedge| {
            Ok(HedgeOptions { after: hedge.delay("after")?, budget: hedge.number("budget", 0.0, 1.0)?.unwrap_or(0.05) })
        })?;
        let quality = fields.take("quality", "true, false or a function", |value| match value {
            Value::Bool(on) => Some(on.then_some(Quality::BuiltIn)),
            other => (other == FUNCTION).then_some(Some(Quality::Asked)),
        })?;
        self.quality = quality.flatten();
        self.truncate = fields.switch("truncate", |it| Ok(TruncateOptions { reserve: it.count("reserve", 0)? }))?;
        Ok(())
    }
}

fn preset_breaker(error_percentage: f64, reset: Duration, volume: u32) -> BreakerConfig {
    BreakerConfig {
        error_percentage,
        reset: Some(reset),
        volume,
        failures_in_a_row: volume,
        ..BreakerConfig::default()
    }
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
