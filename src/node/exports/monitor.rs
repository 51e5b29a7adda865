use std::sync::Arc;
use std::time::{Duration, Instant};

use napi::Result;
use napi::bindgen_prelude::ClassInstance;
use napi_derive::napi;
use parking_lot::Mutex;

use super::convert::{invalid, json};
use crate::engine::Client;
use crate::engine::config::FOREVER;
use crate::monitor::labels::Labels;
use crate::monitor::reading::Reading;
use crate::monitor::tally::CallOutcome;
use crate::monitor::{self, exposition};

enum Owner {
    Itself(Box<Mutex<monitor::Monitor>>),
    Client(Arc<Client>),
}

#[napi]
pub struct Monitor {
    owner: Owner,
}

impl Monitor {
    pub(super) fn of(client: Arc<Client>) -> Self {
        Self { owner: Owner::Client(client) }
    }

    fn counts(&self) -> &Mutex<monitor::Monitor> {
        match &self.owner {
            Owner::Itself(monitor) => monitor,
            Owner::Client(client) => client.monitor(),
        }
    }

    fn reading(&self) -> Reading {
        match &self.owner {
            Owner::Itself(monitor) => {
                Reading { unassigned: Some(monitor.lock().tallies.of(None).clone()), ..Reading::default() }
            }
            Owner::Client(client) => client.reading(),
        }
    }
}

#[napi]
impl Monitor {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self { owner: Owner::Itself(Box::default()) }
    }

    #[napi(catch_unwind)]
    pub fn record_request(&self, millis: f64, success: bool, status: Option<u32>) -> Result<()> {
        let latency = Duration::try_from_secs_f64(millis / 1000.0);
        let latency =
            latency.map_err(|_| invalid(format!("duration must be milliseconds, 0 or more, got {millis}")))?;
        let (now, outcome) = (Instant::now(), if success { CallOutcome::Success } else { CallOutcome::Failure });
        let record = |monitor: &mut monitor::Monitor| {
            monitor.record_call(now, None, outcome, latency.min(FOREVER), Duration::ZERO);
            if status == Some(429) {
                monitor.record_rate_limit(now, None);
                monitor.record_rate_limited_call(now);
            }
        };
        match &self.owner {
            Owner::Itself(monitor) => record(&mut monitor.lock()),
            Owner::Client(client) => client.record(record),
        }
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn record_circuit_open(&self) {
        self.counts().lock().record_circuit_open(None);
    }

    #[napi(catch_unwind)]
    pub fn percentile(&self, percentile: f64) -> Result<f64> {
        if !(0.0..=100.0).contains(&percentile) {
            return Err(invalid(format!("percentile must be from 0 to 100, got {percentile}")));
        }
        Ok(self.counts().lock().percentile(Instant::now(), percentile))
    }

    #[napi(catch_unwind)]
    pub fn report(&self) -> Result<String> {
        json(&self.counts().lock().report(Instant::now()))
    }

    #[napi(catch_unwind)]
    pub fn should_alert(&self) -> bool {
        self.counts().lock().should_alert(Instant::now())
    }
}

/// `options` holds each monitor's `{ labels }`.
#[napi(catch_unwind)]
pub fn to_prometheus(monitors: Vec<ClassInstance<Monitor>>, options: Vec<String>) -> Result<String> {
    let read = monitors.iter().zip(options).map(|(monitor, options)| Ok((Labels::parse(&options)?, monitor.reading())));
    read.collect::<std::result::Result<Vec<_>, String>>().and_then(|all| exposition::render(&all)).map_err(invalid)
}
