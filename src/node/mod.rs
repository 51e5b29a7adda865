//! The boundary to Node, and the only place that names napi. `js/bridge/native.d.ts` describes it from the other side.
// napi registers nothing in a test build, so there all of this looks unused.
#![cfg(not(test))]

mod client;
mod monitor;
mod port;
mod tools;

use napi::{Error, Status};
use serde::Serialize;

/// A call allocates on one thread and frees on another, which the system allocators do slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// JavaScript turns this into a TypeError.
fn invalid(message: String) -> Error {
    Error::new(Status::InvalidArg, message)
}

fn json(value: &impl Serialize) -> napi::Result<String> {
    serde_json::to_string(value).map_err(|error| Error::from_reason(error.to_string()))
}
