//! Keeps a 2xx reply that holds an error, a login page or half a body from reaching the caller as an answer.

use super::classify::{Refusal, classify};
use super::json::Object;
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

pub fn reports_failure(object: &Object) -> bool {
    object.has("error") || object.at("type").word() == "error" || object.at("object").word() == "error"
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

/// For a reply that is passed on byte for byte.
pub fn usage_in(text: &str) -> Option<TokenUsage> {
    TokenUsage::read(Object::parse(text)?.at("usage"))
}
