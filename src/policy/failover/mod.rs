//! What a call does next: send to a candidate, wait, resend a shorter request, or give up.
//!
//! A `Plan` is one call's state. It hears of each `Fault`, and is asked for the `next` action. Single calls and
//! batches differ only in their `Rules`.

mod candidate;
mod fault;
mod plan;
#[cfg(test)]
mod refusal_tests;
mod rules;
mod schedule;
#[cfg(test)]
mod tests;

pub use fault::{Blame, Check, Fault, FaultKind, Step, Verdict};
pub use plan::Plan;
pub use rules::{Rules, Strategy};
pub use schedule::{Action, Providers, Room};
