use std::time::Duration;

use redis::ConnectionInfo;

use super::time::FOREVER;
use crate::policy::backoff::{Backoff, Spacing};
use crate::policy::breaker::BreakerConfig;
use crate::policy::budget::Budget;
use crate::policy::failover::Rules;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quality {
    BuiltIn,
    /// The call's `Scorer` gives the score.
    Asked,
}

#[derive(Clone, Copy)]
pub struct HedgeConfig {
    /// None: learned.
    pub after: Option<Duration>,
    pub budget: f64,
}

impl Default for HedgeConfig {
    fn default() -> Self {
        Self { after: None, budget: 0.05 }
    }
}

#[derive(Clone, Copy)]
pub struct ProbeConfig {
    /// None: health is checked only on request.
    pub interval: Option<Duration>,
    pub timeout: Duration,
    pub failure_threshold: u32,
}

#[derive(Clone, Copy)]
pub struct TruncateConfig {
    pub reserve: Option<u32>,
}

/// Of the calls that wait in one lane.
#[derive(Clone, Copy)]
pub struct QueueBounds {
    pub calls: u32,
    pub bytes: usize,
}

impl Default for QueueBounds {
    fn default() -> Self {
        Self { calls: 100_000, bytes: 1 << 30 }
    }
}

pub struct RedisConfig {
    pub nodes: Vec<ConnectionInfo>,
    /// The same as given, which tell whether two clients mean one Redis.
    pub urls: Vec<String>,
    pub is_cluster: bool,
    pub prefix: String,
}

pub struct ClientConfig {
    pub rules: Rules,
    pub timeout: Option<Duration>,
    pub deadline: Duration,
    pub max_wait: Duration,
    pub breaker: BreakerConfig,
    pub cache_capacity: u32,
    pub has_fallback: bool,
    pub has_logger: bool,
    pub queue: QueueBounds,
    pub spacing: Spacing,
    pub fastest_first: bool,
    /// Sessions stay, Claude gets cache marks, and a batch warms its prefix.
    pub prompt_cache: bool,
    pub probes: ProbeConfig,
    pub hedge: Option<HedgeConfig>,
    pub quality: Option<Quality>,
    pub truncate: Option<TruncateConfig>,
    pub redis: Option<RedisConfig>,
    pub budget: Option<Budget>,
    pub seed: u64,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            timeout: None,
            deadline: secs(600),
            max_wait: FOREVER,
            breaker: BreakerConfig::default(),
            cache_capacity: 0,
            has_fallback: false,
            has_logger: false,
            queue: QueueBounds::default(),
            spacing: Spacing::default(),
            fastest_first: false,
            prompt_cache: true,
            probes: ProbeConfig { interval: None, timeout: secs(2), failure_threshold: 3 },
            hedge: None,
            quality: None,
            truncate: None,
            redis: None,
            budget: None,
            seed: 0,
        }
    }
}

impl ClientConfig {
    pub fn realtime() -> Self {
        let backoff = Backoff { base: Duration::from_millis(500), max: secs(4), jitter_factor: 0.5 };
        Self {
            rules: Rules { max_retries: 2, backoff, ..Rules::default() },
            deadline: secs(120),
            max_wait: secs(10),
            breaker: preset_breaker(30.0, secs(30), 5),
            ..Self::default()
        }
    }

    pub fn batch() -> Self {
        let backoff = Backoff { base: secs(2), max: secs(60), jitter_factor: 0.2 };
        Self {
            rules: Rules { backoff, waits_when_open: true, ..Rules::default() },
            deadline: FOREVER,
            breaker: preset_breaker(70.0, secs(120), 20),
            cache_capacity: 500,
            ..Self::default()
        }
    }
}

fn preset_breaker(error_percentage: f64, longest_reset: Duration, volume: u32) -> BreakerConfig {
    let usual = BreakerConfig::default();
    BreakerConfig {
        error_percentage,
        reset: (usual.reset.0, longest_reset),
        volume,
        failures_in_a_row: volume,
        ..usual
    }
}
