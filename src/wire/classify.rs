//! Keeps a call from waiting on an error that will never clear, or giving up on one that would.
//!
//! The status alone misleads: a 429 can mean no credit, a 400 a wrong key, and a 200 an outage.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::error_body::{clip, describe, find_error, plain_words, words_of};

const MAX_MESSAGE_CHARS: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    RateLimit,
    /// No credit, or a budget that waiting will not refill soon.
    Quota,
    /// The request is larger than the key's whole token limit.
    NeverFits,
    ContextTooLong,
    Filtered,
    Auth,
    /// The model or the URL is wrong for this provider.
    UnknownModel,
    Overloaded,
    BadRequest,
}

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
}

/// The sizes, in tokens, that a "too long" error states.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ContextSize {
    pub window: u32,
    pub prompt: Option<u32>,
}

impl Refusal {
    /// A 200 that holds neither an answer nor an error.
    pub(super) fn broken(message: impl Into<String>) -> Self {
        Self { class: Class::Overloaded, status: 200, message: message.into(), error: None, context: None }
    }
}

enum Sign {
    /// The status is enough.
    Status,
    /// Lower-case endings of a code or type.
    Code(&'static [&'static str]),
    /// Lower-case parts of the message.
    Says(&'static [&'static str]),
    Holds(fn(&Value) -> bool),
}

const ANY: RangeInclusive<u16> = 0..=u16::MAX;

/// The first row that matches decides; with none, the provider is overloaded.
#[rustfmt::skip]
const TABLE: &[(Class, RangeInclusive<u16>, Sign)] = {
    use {Class::*, Sign::*};
    &[
        (RateLimit, 402..=402, Code(&["openrouter_in_flight_budget"])),
        (Quota, 402..=402, Status),
        (Quota, ANY, Code(&[
            "insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "organization_usage_limit_exceeded",
            "spend_limit_reached", "blocked_api_access", "billing_hard_limit_reached",
        ])),
        // OpenRouter's budget. Elsewhere, the same code may be about the context window.
        (Quota, 400..=400, Holds(|error| error["metadata"]["error_type"] == "token_limit_exceeded")),
        (Quota, 400..=400, Says(&["credit balance is too low", "reached your specified"])),
        // Not "exceeded your current quota": Gemini says that of its per-minute limits too.
        (Quota, 429..=429, Says(&["prepayment credits are depleted", "free-models-per-day"])),
        (Quota, 429..=429, Holds(names_a_daily_quota)),
        (Quota, 403..=403, Holds(|error| error["metadata"]["limit_source"].is_string())),
        (NeverFits, 413..=429, Says(&["request too large for"])),
        (ContextTooLong, ANY, Code(&["context_length_exceeded", "exceed_context_size_error"])),
        (ContextTooLong, 400..=422, Says(&[
            "maximum context length", "prompt is too long", "exceed context limit", "exceeds the context window",
            "exceeds the maximum number of tokens allowed", "reduce the length of the messages",
            "maximum model length", "maximum prompt length", "exceeds the context length", "than the context length",
        ])),
        (ContextTooLong, 400..=500, Says(&["context size has been exceeded", "exceeds the available context size"])),
        (Filtered, ANY, Code(&["content_filter", "content_policy_violation", "refusal"])),
        (Filtered, 400..=403, Says(&["was flagged", "content exists risk", "blocked by content filtering policy"])),
        (Filtered, 403..=403, Holds(|error| error["metadata"]["reasons"].is_array())),
        (Filtered, 403..=403, Says(&["request blocked:"])),
        (Filtered, 400..=400, Holds(|error| error["code"] == "invalid_prompt" && words_of(error).contains("flagged"))),
        (BadRequest, 404..=404, Code(&["image_not_found"])),
        (UnknownModel, 404..=404, Status),
        (UnknownModel, 400..=403, Code(&[
            "model_not_found", "model_decommissioned", "invalid_model", "unknown_model", "wrong_endpoint",
        ])),
        (UnknownModel, 400..=400, Says(&["model not exist", "supported api model names", "is not a valid model id"])),
        (Auth, 401..=403, Status),
        // These 400s are about the account, so any request would get them, and another provider would not give them.
        (Auth, 400..=400, Says(&[
            "valid api key", "api key expired", "organization has been disabled", "user location is not supported",
        ])),
        (Auth, 400..=400, Code(&[
            "organization_on_hold", "cmek_key_disabled", "cmek_key_network_blocked", "cmek_not_approved",
            "inference_geo_required", "baa_confirmation_required", "legal_attestation_required",
        ])),
        (Overloaded, 400..=400, Code(&["request_body_timeout"])),
        (Overloaded, 408..=408, Status),
        (Overloaded, 498..=498, Status),
        (Overloaded, 429..=429, Says(&["capacity exceeded", "experiencing high demand"])),
        (RateLimit, 429..=429, Status),
        (BadRequest, 400..=499, Status),
    ]
};

/// The status that an error inside a 200 would have come with, by a part of its code or type.
const IMPLIED_STATUS: &[(u16, &[&str])] = &[
    (429, &["rate_limit", "ratelimit", "too_many_requests", "resource_exhausted", "slow_down", "ramp_limit"]),
    (402, &["billing_error", "payment_required"]),
    (401, &["authentication", "invalid_api_key", "unauthenticated"]),
    (403, &["permission"]),
    (404, &["not_found"]),
    (400, &["invalid_request", "invalid_argument", "invalid_prompt", "badrequest", "request_too_large"]),
];

/// Reads an error reply, or with status 200 an error inside an answer or a stream event.
pub fn classify(status: u16, body: &str) -> Refusal {
    if (300..400).contains(&status) {
        let message = "the provider redirected the request, and redirects are not followed: correct baseURL".into();
        return Refusal { class: Class::UnknownModel, status, message, error: None, context: None };
    }
    let body = body.trim_start_matches('\u{feff}');
    let found = find_error(body);
    let error = found.as_ref().unwrap_or(&Value::Null);
    let words = match found {
        None if status >= 400 => plain_words(body),
        _ => words_of(error),
    };
    let said = words.to_lowercase();
    let codes = codes_of(error);

    let stated = if status >= 400 { Some(status) } else { numeric_code(error) };
    let judged = stated.or_else(|| implied_status(&codes));
    let row = TABLE.iter().find(|(_, statuses, sign)| {
        // With no status to go by, the other signs decide alone.
        judged.is_none_or(|status| statuses.contains(&status))
            && match sign {
                Sign::Status => judged.is_some(),
                Sign::Code(endings) => codes.iter().any(|code| endings.iter().any(|ending| code.ends_with(ending))),
                Sign::Says(parts) => parts.iter().any(|part| said.contains(part)),
                Sign::Holds(test) => test(error),
            }
    });
    let class = row.map_or(Class::Overloaded, |(class, ..)| *class);

    Refusal {
        class,
        status: stated.unwrap_or(status),
        message: if words.is_empty() { describe(body) } else { clip(&words, MAX_MESSAGE_CHARS) },
        context: if class == Class::ContextTooLong { context_size(error, &said) } else { None },
        error: found,
    }
}

fn codes_of(error: &Value) -> Vec<String> {
    let metadata = &error["metadata"];
    [
        &error["code"],
        &error["type"],
        &error["status"],
        &error["error_type"],
        &error["details"]["error_code"],
        &error["availability"]["code"],
        &metadata["error_type"],
        &metadata["limit_source"],
    ]
    .into_iter()
    .filter_map(|code| Some(code.as_str()?.to_lowercase()))
    .collect()
}

fn numeric_code(error: &Value) -> Option<u16> {
    ["code", "status", "status_code"].iter().find_map(|name| {
        let code = error[name].as_u64().or_else(|| error[name].as_str()?.parse().ok())?;
        u16::try_from(code).ok().filter(|code| (400..600).contains(code))
    })
}

fn implied_status(codes: &[String]) -> Option<u16> {
    let row =
        IMPLIED_STATUS.iter().find(|(_, parts)| codes.iter().any(|code| parts.iter().any(|part| code.contains(part))));
    row.map(|(status, _)| *status)
}

fn names_a_daily_quota(error: &Value) -> bool {
    let details = error["details"].as_array().into_iter().flatten();
    let violations = details.filter_map(|detail| detail["violations"].as_array()).flatten();
    violations
        .filter_map(|violation| violation["quotaId"].as_str())
        .any(|id| id.contains("PerDay") || id.contains("Daily"))
}

/// The words before and after the number, most specific first.
const WINDOW_PHRASES: &[(&str, &str)] = &[
    ("maximum context length is ", ""),
    ("maximum prompt length is ", ""),
    ("maximum model length of ", ""),
    ("model with ", " maximum context length"),
    ("tokens allowed (", ""),
    ("tokens allowed ", ""),
    ("configured limit of ", ""),
    ("context size (", ""),
    ("> ", ""),
];
/// Not "you requested 9000 tokens", which includes the room for the answer, nor vLLM's "contains at least 8193",
/// which is only where it stopped counting.
const PROMPT_PHRASES: &[(&str, &str)] = &[
    ("(", " in the messages"),
    ("(", " in your prompt"),
    ("(", " of text input"),
    ("resulted in ", ""),
    ("request has ", " input tokens"),
    ("prompt contains ", " tokens"),
    ("prompt contains ", " input tokens"),
    ("request contains ", " tokens"),
    ("prompt (length ", ")"),
    ("too long: ", ""),
    ("context limit: ", ""),
    ("token count (", ""),
    ("request (", " tokens"),
];

fn context_size(error: &Value, said: &str) -> Option<ContextSize> {
    let size = |field: &str, phrases: &[(&str, &str)]| {
        let given = error[field].as_u64().and_then(|size| u32::try_from(size).ok());
        given
            .or_else(|| phrases.iter().find_map(|(before, after)| number_between(said, before, after)))
            .filter(|size| *size > 0)
    };
    Some(ContextSize { window: size("n_ctx", WINDOW_PHRASES)?, prompt: size("n_prompt_tokens", PROMPT_PHRASES) })
}

fn number_between(text: &str, before: &str, after: &str) -> Option<u32> {
    text.split(before).skip(1).find_map(|rest| {
        let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(rest.len()));
        digits.replace(',', "").parse().ok().filter(|_| rest.starts_with(after))
    })
}

#[cfg(test)]
mod tests;
