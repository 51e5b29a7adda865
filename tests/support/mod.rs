//! Puts the real engine in front of scripted providers. Use it under `#[tokio::test(start_paused = true)]`.

pub mod caching;
pub mod client;
pub mod limits;
pub mod provider;

use std::time::Duration;

pub fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

pub async fn sleep(seconds: f64) {
    tokio::time::sleep(secs(seconds)).await;
}
