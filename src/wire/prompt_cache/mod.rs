//! A prompt as a provider's cache sees it: a chain of prefixes, in the order of tools, system prompt and messages.

mod caching;
mod fingerprint;
mod marks;
#[cfg(test)]
mod tests;
mod walk;

pub use caching::{Caching, mentions_cache};
pub use fingerprint::Fingerprint;
pub use marks::{Markable, has_marks};
pub use walk::BYTES_PER_TOKEN;
