use std::sync::Arc;
use std::time::{Duration, Instant};

use napi::Result;
use napi_derive::napi;
use parking_lot::Mutex;

use super::{invalid, json};
use crate::engine::options::FOREVER;
use crate::monitor;

#[napi]
#[derive(Default)]
pub struct Monitor {
    pub(super) inner: Arc<Mutex<monitor::Monitor>>,
}

#[napi]
impl Monitor {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi(catch_unwind)]
    pub fn record_request(&self, millis: f64, success: bool, status: Option<u32>) -> Result<()> {
        let latency = Duration::try_from_secs_f64(millis / 1000.0);
        let latency =
            latency.map_err(|_| invalid(format!("duration must be milliseconds, 0 or more, got {millis}")))?;
        let mut monitor = self.inner.lock();
        monitor.record_request(Instant::now(), latency.min(FOREVER), success);
        if status == Some(429) {
            monitor.record_rate_limit(Instant::now());
        }
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn record_circuit_open(&self) {
        self.inner.lock().record_circuit_open();
    }

    #[napi(catch_unwind)]
    pub fn percentile(&self, percentile: f64) -> Result<f64> {
        if !(0.0..=100.0).contains(&percentile) {
            return Err(invalid(format!("percentile must be from 0 to 100, got {percentile}")));
        }
        Ok(self.inner.lock().percentile(Instant::now(), percentile))
    }

    #[napi(catch_unwind)]
    pub fn report(&self) -> Result<String> {
        json(&self.inner.lock().report(Instant::now()))
    }

    #[napi(catch_unwind)]
    pub fn should_alert(&self) -> bool {
        self.inner.lock().should_alert(Instant::now())
    }
}
