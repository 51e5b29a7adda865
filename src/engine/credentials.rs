//! What proves our identity to a provider.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::failure::Outcome;

pub trait Credentials: Send + Sync {
    /// Whose limit the calls draw on. It must outlive any one secret, and only its digest is kept.
    fn account(&self) -> &str;

    /// Asked just before each request. None for a provider that takes no key.
    fn secret(&self) -> BoxFuture<'_, Outcome<Option<Arc<str>>>>;

    /// All that it has lately given, which must not show in an error.
    fn recent_secrets(&self) -> Vec<String>;
}

/// A key that never changes is its own account.
pub struct FixedKey(pub Option<Arc<str>>);

impl Credentials for FixedKey {
    fn account(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }

    fn secret(&self) -> BoxFuture<'_, Outcome<Option<Arc<str>>>> {
        std::future::ready(Ok(self.0.clone())).boxed()
    }

    fn recent_secrets(&self) -> Vec<String> {
        self.0.iter().map(|key| key.to_string()).collect()
    }
}
