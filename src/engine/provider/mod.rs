//! One provider as one client sees it: its health and totals, and for each model a circuit and a lane.

mod circuit;
mod entry;
mod route;
mod trouble;

pub use circuit::CircuitGuard;
pub use entry::Provider;
pub use route::{Route, RouteName};
