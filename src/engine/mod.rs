//! Drives calls on tokio: choose a provider, wait in its lane, send, and decide what follows.
//!
//! A module imports only those above it in this list. `docs/architecture.md` follows a call through them.

pub mod runtime;

mod failure;
mod wait_wording;

mod credentials;
mod event;
mod waiter;

mod changing_key;
pub mod config;

mod cache;
mod endpoint;
mod fleet;
mod prompt_caches;
mod report;

mod lane;
mod services;
mod spend;

mod provider;

mod attempt;

mod probe;

mod batch;
mod client_state;

mod call;
mod spending;
mod status;

mod client;

pub use batch::Batch;
pub use call::{Answer, CallRequest, Chunks, Failed, Meta, Paid, Reply, ReplyStream, Scorer, Source, StreamEnd, Usage};
pub use changing_key::{ChangingKey, KeySource};
pub use client::Client;
pub use credentials::{Credentials, FixedKey, KeyError, check_key};
pub use endpoint::parse_base_url;
pub use event::{AttemptEnd, AttemptStart, Event, LogLine, Observer, Purpose};
pub use failure::{Cause, Code, Failure};
pub use spend::{Scope, Spend};
pub use status::{Stats, Status};
