//! Lets a Responses conversation move to another provider, though its caller names earlier turns by their ids alone.
//!
//! A [`Store`] remembers the items that passed through one client. A [`Recall`] is what it knows for one request, and
//! writes that request for each provider: with its own ids left as they are, and any other's replaced by their items.

mod memory;
mod recall;
mod store;
#[cfg(test)]
mod tests;

pub use recall::Recall;
pub use store::Store;
