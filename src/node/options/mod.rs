//! Checks the options that JavaScript was given, and turns them into the engine's typed ones. It does no I/O.

mod budget;
mod call;
mod client;
mod common;
mod endpoint;
mod fields;
mod price;
mod provider;
mod redis;
mod tenant;

pub use call::{read_batch_options, read_call_options};
pub use client::read_client_options;
pub use common::{rank, read_backoff, read_rng, read_spacing};
pub use fields::{Checked, Fields, trim};
pub use tenant::read_spender;
