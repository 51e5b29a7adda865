//! The addon's classes and functions: the only place that names napi.

mod bridge;
mod client;
mod convert;
mod monitor;
mod sdk;
mod tools;

/// A call allocates on one thread and frees on another, which the system allocators do slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
