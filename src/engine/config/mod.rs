//! What a client, a provider, a call and a batch are told, typed and with every default in place.

mod call;
mod client;
mod price;
mod provider;
mod time;

pub use call::{BatchConfig, CallOptions, DEFAULT_PRIORITY, Tenant};
pub use client::{ClientConfig, HedgeConfig, ProbeConfig, Quality, QueueBounds, RedisConfig, TruncateConfig};
pub use price::{Price, Prices};
pub use provider::ProviderConfig;
pub use time::FOREVER;
