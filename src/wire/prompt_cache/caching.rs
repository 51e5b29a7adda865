//! How a provider caches one request.

use memchr::memmem;

use crate::wire::dialect::Dialect;
use crate::wire::messages::{Messages, is_messages};
use crate::wire::request::Request;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caching {
    /// Every prompt, if it has a cache at all.
    Automatic { counts_reads: bool },
    /// Only up to a mark.
    ByMark { is_translated: bool },
}

impl Caching {
    pub fn of(dialect: &Dialect, request: &Request, model: Option<&str>) -> Self {
        match is_messages(dialect.for_model(model, request).usual_format(request)) {
            true => Self::ByMark { is_translated: !request.is_in(&Messages) },
            false => Self::Automatic { counts_reads: dialect.profile.counts_cache_reads },
        }
    }

    /// Whether the provider is known to charge cached tokens to its token limit.
    pub fn counts_reads(self) -> bool {
        self == Self::Automatic { counts_reads: true }
    }
}

/// Whether an answer's usage has a count of cached tokens, if only 0. Hosts without a cache seldom send one.
pub fn mentions_cache(answer: &str) -> bool {
    memmem::rfind(answer.as_bytes(), br#""usage"#).is_some_and(|usage| answer[usage..].contains("cache"))
}
