//! Keeps a 2xx reply that holds an error, a login page or half a body from reaching the caller as an answer.

use super::classify::{Refusal, classify};
use super::json::{self, Object, Raw, unescape};
use super::usage::TokenUsage;

/// `json` is exactly one JSON object in the caller's format, safe to splice into a larger JSON text.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub json: String,
    pub usage: Option<TokenUsage>,
}

/// The fields of a reply or a stream event, unless it is no object or reports a failure.
pub fn open(text: &str) -> Result<Object<'_>, Box<Refusal>> {
    Object::parse(text).filter(|object| !reports_failure(object)).ok_or_else(|| refusal_in(text))
}

fn reports_failure(object: &Object) -> bool {
    // MiniMax has a status of its own on every reply.
    let has_own_status = object.at("base_resp").at("status_code").count().is_some_and(|code| code != 0);
    has_own_status
        || object.has("error")
        || object.at("type").word() == "error"
        || object.at("object").word() == "error"
}

pub fn refusal_in(text: &str) -> Box<Refusal> {
    Box::new(classify(200, text))
}

pub fn broken(message: impl Into<String>) -> Box<Refusal> {
    Box::new(Refusal::broken(message))
}

/// For an object that is not the expected answer: a flat error, such as `{"detail": "Busy"}`.
pub fn complaint(object: &Object, text: &str) -> Option<Box<Refusal>> {
    ["message", "msg", "detail"].iter().any(|name| object.has(name)).then(|| refusal_in(text))
}

pub fn lacks(object: &Object, text: &str, what: &str) -> Box<Refusal> {
    complaint(object, text).unwrap_or_else(|| broken(format!("the reply had no {what}")))
}

/// A tool without parameters may be called with "".
pub fn holds_arguments(arguments: Raw) -> bool {
    arguments.word().is_empty() || json::parse(&unescape(arguments.word())).is_some()
}

/// For a reply that is passed on byte for byte.
pub fn usage_in(text: &str) -> Option<TokenUsage> {
    TokenUsage::read(Object::parse(text)?.at("usage"))
}
