//! What proves our identity to a provider.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::failure::{Cause, Code, Failure};

pub trait Credentials: Send + Sync {
    /// Whose limit the calls draw on. It must outlive any one secret, and only its digest is kept.
    fn account(&self) -> &str;

    /// Whether another secret may come of asking again.
    fn changes(&self) -> bool {
        false
    }

    /// Asked just before each request. None for a provider that takes no key.
    fn secret(&self) -> BoxFuture<'_, Result<Option<Arc<str>>, KeyError>>;

    /// All that it has lately given, which must not show in an error.
    fn recent_secrets(&self) -> Vec<String>;
}

#[derive(Clone, Debug)]
pub enum KeyError {
    Threw(Cause),
    /// What it gave instead.
    Unusable(String),
    Hung(Duration),
}

impl KeyError {
    /// What was thrown is not quoted, as it may hold the secret that tokens are bought with.
    pub fn describe(self, provider: &Arc<str>) -> Box<Failure> {
        let (code, what, cause) = match self {
            Self::Threw(cause) => (Code::Auth, "threw (see the error's cause)".into(), Some(cause)),
            Self::Unusable(what) => (Code::Auth, format!("returned {what}"), None),
            Self::Hung(limit) => (Code::TimedOut, format!("gave no key in {} ms", limit.as_millis()), None),
        };
        let failure = Failure::at(provider, code, format_args!("was not called: its apiKey function {what}"));
        Box::new(Failure { cause, lacks_key: true, ..*failure })
    }
}

/// The provider's 401 could not show these, as an error never shows the key.
pub fn check_key(key: &str) -> Result<(), &'static str> {
    if key.is_empty() {
        Err("is empty")
    } else if key.starts_with(['"', '\'']) {
        Err("starts with a quotation mark: some env files keep those")
    } else if !key.is_ascii() || key.contains(|letter: char| letter.is_ascii_control() && letter != '\t') {
        Err("holds a line break or a character that no key has")
    } else if key.starts_with("Bearer ") {
        Err("starts with 'Bearer': give the key alone")
    } else {
        Ok(())
    }
}

/// A key that never changes is its own account.
pub struct FixedKey(pub Option<Arc<str>>);

impl Credentials for FixedKey {
    fn account(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }

    fn secret(&self) -> BoxFuture<'_, Result<Option<Arc<str>>, KeyError>> {
        std::future::ready(Ok(self.0.clone())).boxed()
    }

    fn recent_secrets(&self) -> Vec<String> {
        self.0.iter().map(|key| key.to_string()).collect()
    }
}
