//! Keeps a call from waiting on an error that will never clear, or giving up on one that would.
//!
//! The status alone misleads: a 429 can mean no credit, a 400 a wrong key, and a 200 an outage.

mod class;
mod evidence;
mod rules;
mod size;

use http::HeaderMap;
use serde_json::Value;

use super::error_body::{clip, describe, find_error, plain_words, words_of};
pub use class::Class;
use evidence::Evidence;
pub use size::ContextSize;

const MAX_MESSAGE_CHARS: usize = 500;

/// Why a provider gave no answer. It may quote keys and prompts until [`Refusal::redact`] has run.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub class: Class,
    /// The HTTP status, or the numeric code inside a 200.
    pub status: u16,
    pub message: String,
    /// The provider's own error object.
    pub error: Option<Value>,
    pub context: Option<ContextSize>,
    /// The provider's `x-should-retry` header.
    pub should_retry: Option<bool>,
    /// A 451, or a reply that speaks of a policy, safety or a guardrail: trying another way would be evading it.
    pub cites_policy: bool,
}

impl Refusal {
    /// A refusal in our own words.
    pub fn new(class: Class, status: u16, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { class, status, message, error: None, context: None, should_retry: None, cites_policy: false }
    }

    /// A 200 that holds neither an answer nor an error.
    pub(super) fn broken(message: impl Into<String>) -> Self {
        Self::new(Class::Overloaded, 200, message)
    }
}

/// Reads a reply whose status is not 2xx.
pub fn classify_reply(status: u16, headers: &HeaderMap, body: &str) -> Refusal {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    // The request never reached the provider, so this 403 says nothing of the key.
    let is_challenge = header("cf-mitigated") == Some("challenge")
        || (status == 403 && body.trim_start().starts_with('<') && body.contains("<title>Just a moment..."));
    if is_challenge {
        return Refusal::new(Class::Overloaded, status, "Cloudflare stopped the request with a challenge for browsers");
    }
    let should_retry = header("x-should-retry").and_then(|value| value.parse().ok());
    Refusal { should_retry, ..classify(status, body) }
}

/// Reads an error's body, or with status 200 an error inside an answer or a stream event.
pub fn classify(status: u16, body: &str) -> Refusal {
    if (300..400).contains(&status) {
        let message = "the provider redirected the request, and redirects are not followed: correct baseURL";
        return Refusal::new(Class::UnknownModel, status, message);
    }
    let body = body.trim_start_matches('\u{feff}');
    let found = find_error(body);
    let error = found.as_ref().unwrap_or(&Value::Null);
    let words = match found {
        None if status >= 400 => plain_words(body),
        _ => words_of(error),
    };
    let evidence = Evidence::gather(status, error, &words);
    let class = rules::class_of(&evidence);

    Refusal {
        class,
        status: evidence.stated_status.unwrap_or(status),
        message: if words.is_empty() { describe(body) } else { clip(&words, MAX_MESSAGE_CHARS) },
        context: if class == Class::ContextTooLong { size::context_size(error, &words.to_lowercase()) } else { None },
        should_retry: None,
        cites_policy: rules::cites_policy(&evidence),
        error: found,
    }
}

#[cfg(test)]
mod tests;
