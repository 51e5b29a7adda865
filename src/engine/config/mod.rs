//! What a client, a provider, a call and a batch are told, typed and with every default in place.

mod call;
mod client;
mod provider;
mod time;

pub use call::{BatchConfig, CallOptions, DEFAULT_PRIORITY, Tenant};
pub use client::{ClientConfig, HedgeConfig, ProbeConfig, Quality, QueueBounds, RedisConfig, TruncateConfig};
pub use provider::{Price, ProviderConfig};
pub use time::FOREVER;
