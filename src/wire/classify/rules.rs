//! Decides a refusal's class from its status, codes and words.
//!
//! There will always be a new wording, so a phrase pairs a subject with a complaint rather than repeat one provider's
//! sentence. What no row knows goes by its status, and a 4xx still gets a second opinion from the next provider.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::class::Class;
use super::evidence::Evidence;

enum Sign {
    /// The status is enough.
    Status,
    /// Lower-case endings of a code or type.
    Code(&'static [&'static str]),
    /// Phrases, as [`Evidence::says`] takes them.
    Says(&'static [&'static str]),
    Holds(fn(&Evidence) -> bool),
}

const ANY: RangeInclusive<u16> = 0..=u16::MAX;
const CLIENT_ERROR: RangeInclusive<u16> = 400..=499;

/// Not "exceeded your current quota": Gemini and DashScope say that of their per-minute limits too.
const NO_CREDIT: &[&str] = &[
    "insufficient|not enough|used all|doesn't have any|does not have any|have no *balance|credit|funds",
    "out of credit|out of usage credit|out of funds|out of extra usage|enable overages",
    "balance|credits*too low|insufficient|exhausted|depleted|not enough",
    "exceeded|reached|hit your*spending cap|spending limit|spend limit|billing cycle|credit limit",
    "spending cap|spending limit|spend limit|credit limit|key limit*exceeded|reached",
    "daily|weekly|monthly*limit|quota*exhausted",
    "weekly|monthly*limit|quota*reached|exceeded",
    "reached your*session|daily|weekly|monthly*usage limit",
    "limited to*/ month|per month",
    "budget has been exceeded|over budget|in arrears|overdue balance|reached your specified|enable billing",
    "free allocated quota exceeded|free-models-per-day|too many tokens per day",
    "exhausted|used up|used all*credits|free allocation|free usage|free trial quota|free quota",
    "free quota*used up|exhausted",
    "usage limit reached for*hour",
    "hour allocated quota|week allocated quota|month allocated quota",
    "余额不足|额度不足|欠费|用量上限|使用上限",
];

const TOO_LONG: &[&str] = &[
    "maximum context length|maximum model length|maximum prompt length|reduce the length of the messages",
    "exceed|longer than|greater than|larger than*context length|context window|context size|context limit",
    "context length|context window|context size*exceed",
    "prompt too long|prompt is too long|prompt tokens too long|input too long|input is too long|messages is too long",
    "prompt exceeds|input exceeds*length|token",
    "input length|prompt length|input token|prompt token|total tokens*exceed",
    "exceeds the maximum number of tokens allowed|exceeded model token limit|range of input length",
    "prompt has*context size",
    "loaded with context length|`` tokens + `` must be|less than max_seq_len",
    "上下文*过长|超出|超过",
    "超出|超过*上下文",
];

const FILTERED: &[&str] = &[
    "was flagged|content exists risk|content filter|content management policy|prompt was blocked",
    "inappropriate content|sensitive content|sensitive chat|new_sensitive",
    "violat*usage polic|usage guidelines|content polic|guardrail",
];

/// The first row that matches decides; with none, the provider is overloaded.
#[rustfmt::skip]
const TABLE: &[(Class, RangeInclusive<u16>, Sign)] = {
    use {Class::*, Sign::*};
    &[
        // These come first because their messages quote the model, which may say anything.
        (FailedGeneration, 400..=422, Code(&["tool_use_failed", "json_validate_failed", "output_parse_failed"])),
        (FailedGeneration, 400..=422, Holds(|it| it.error["failed_generation"].is_string())),
        (RateLimit, 402..=402, Code(&["openrouter_in_flight_budget"])),
        (RateLimit, 402..=402, Says(&["rate limit exceeded"])),
        (NeverFits, 402..=402, Holds(costs_more_than_is_left)),
        (Quota, 402..=402, Status),
        (RateLimit, 429..=429, Holds(is_dashscope_token_limit)),
        (Quota, ANY, Code(&[
            "insufficient_quota", "insufficient_user_quota", "insufficient_balance", "credit_balance_exhausted",
            "spend_limit_exceeded", "spend_limit_reached", "organization_usage_limit_exceeded", "blocked_api_access",
            "billing_hard_limit_reached", "budget_exceeded", "terminal_quota_exhausted", "exceeded_current_quota_error",
            "pre_consume_token_quota_failed", "arrearage", "accountoverdueerror",
        ])),
        // OpenRouter's budget. Elsewhere, the same code may be about the context window.
        (Quota, 400..=400, Holds(|it| it.error["metadata"]["error_type"] == "token_limit_exceeded")),
        (Quota, 403..=403, Holds(|it| it.error["metadata"]["limit_source"].is_string())),
        (Quota, 429..=429, Holds(|it| names_a_daily_quota(it.error))),
        (Overloaded, CLIENT_ERROR, Holds(is_the_gateways_own_credit)),
        (Quota, CLIENT_ERROR, Says(NO_CREDIT)),
        (NeverFits, 413..=429, Says(&["request too large for|required for long context"])),
        (ContextTooLong, ANY, Code(&[
            "context_length_exceeded", "context_window_exceeded", "exceed_context_size_error", "too_many_prompt_tokens",
        ])),
        // "Input tokens exceeded" may be about a minute's worth of them.
        (RateLimit, 400..=403, Says(&[
            "rate limit|rpm limit|tpm limit|concurrency limit*exceeded|reached",
            "exceed|reached*rate limit|concurrency limit|concurrent request",
        ])),
        (ContextTooLong, 400..=422, Says(TOO_LONG)),
        (ContextTooLong, 500..=503, Says(TOO_LONG)),
        (Filtered, ANY, Code(&[
            "content_filter", "content_policy_violation", "policyviolation", "refusal", "cyber_policy", "prompt_blocked",
            "data_inspection_failed", "datainspectionfailed", "sensitivecontentdetected", "sensitive_words_detected",
        ])),
        (Filtered, 400..=422, Says(FILTERED)),
        (Filtered, 500..=500, Says(&["new_sensitive"])),
        (Filtered, 403..=403, Holds(|it| it.error["metadata"]["reasons"].is_array())),
        (Filtered, 403..=403, Says(&["request blocked:"])),
        (Filtered, 400..=400, Holds(|it| it.error["code"] == "invalid_prompt" && it.says("flagged"))),
        // What is missing is something that the request refers to.
        (BadRequest, 404..=404, Code(&["image_not_found", "previous_response_not_found"])),
        (BadRequest, 404..=404, Says(&["item with id|response with id*not found"])),
        (UnknownModel, 404..=404, Status),
        (UnknownModel, 410..=410, Holds(|it| it.status.is_some() && it.says("model"))),
        (UnknownModel, 400..=403, Code(&[
            "model_not_found", "model_decommissioned", "invalid_model", "unknown_model", "wrong_endpoint",
            "model_is_deactivated",
        ])),
        (UnknownModel, 400..=400, Says(&[
            "model not exist|model does not exist|model `` does not exist|model not found|no such model",
            "invalid model|unknown model|is not a valid model id|model identifier is invalid|supported api model names",
            "with on-demand throughput|not available for this api key|model is unavailable",
            "model `` is not supported|model '' is not supported|model '' does not exist|api version not supported",
            "does not work with the specified model",
        ])),
        (Auth, 401..=403, Status),
        // These are about the account, so any request would get them, and another provider would not give them.
        (Auth, 400..=429, Says(&[
            "valid api key|invalid api key|incorrect api key|api key not valid|api key expired|api key is invalid",
            "account has been|organization has been*disabled|restricted|locked|suspended|deactivated",
            "user location is not supported|no permission to use the model",
        ])),
        (Auth, 400..=400, Code(&[
            "invalid_api_key", "api_key_invalid", "organization_on_hold", "organization_restricted", "cmek_key_disabled",
            "cmek_key_network_blocked", "cmek_not_approved", "inference_geo_required", "baa_confirmation_required",
            "legal_attestation_required",
        ])),
        (Overloaded, 429..=429, Says(&["capacity exceeded|at capacity|experiencing high demand|overloaded"])),
        (RateLimit, 429..=429, Status),
        // A gateway says this both of an outage and of a request that its provider did not like.
        (FailedGeneration, 400..=422, Says(&["upstream request failed"])),
        (Overloaded, 400..=400, Code(&["request_body_timeout"])),
        // Not a bare "try again", which also follows advice to change the request.
        (Overloaded, 400..=422, Says(&[
            "degraded function|overloaded|temporarily unavailable|network error|internal server error",
            "try again later|retry later|try your request again|at capacity",
            "temporary|transient*error|failure",
            "disk storage*failed",
            "failed to load model|model has crashed|model is unloaded",
        ])),
        (Overloaded, 408..=408, Status),
        (FailedGeneration, 409..=409, Status),
        (Overloaded, 424..=424, Status),
        (Overloaded, 498..=498, Status),
        (BadRequest, CLIENT_ERROR, Status),
    ]
};

pub fn class_of(evidence: &Evidence) -> Class {
    let row = TABLE.iter().find(|(_, statuses, sign)| {
        // With no status to go by, the other signs decide alone.
        evidence.status.is_none_or(|status| statuses.contains(&status))
            && match sign {
                Sign::Status => evidence.status.is_some(),
                Sign::Code(endings) => endings.iter().any(|ending| evidence.has_code_ending(ending)),
                Sign::Says(phrases) => phrases.iter().any(|phrase| evidence.says(phrase)),
                Sign::Holds(test) => test(evidence),
            }
    });
    row.map_or(Class::Overloaded, |(class, ..)| *class)
}

pub fn cites_policy(evidence: &Evidence) -> bool {
    const WORDS: &[&str] = &["policy", "policies", "safety", "unsafe", "guardrail", "guardrails", "moderation"];
    evidence.status == Some(451)
        || WORDS.iter().any(|word| evidence.says_word(word) || evidence.has_code_with(word))
        || evidence.says("prohibited|harmful|prompt injection|jailbreak|blocked by|敏感|违规")
}

/// OpenRouter reserves the price of the prompt and its cap. Where nothing is left, no request would pass.
fn costs_more_than_is_left(evidence: &Evidence) -> bool {
    evidence.says("or fewer max_tokens|prompt tokens limit exceeded|max_tokens limit exceeded|token capacity required")
        && !evidence.says("can only afford 0|> 0.|required, 0 available")
}

/// DashScope gives its limit of tokens a minute OpenAI's code for no credit, and at times OpenAI's sentence too.
fn is_dashscope_token_limit(evidence: &Evidence) -> bool {
    evidence.says("allocated quota exceeded|#token-limit") && !evidence.says("free|hour|week|month* allocated quota")
}

/// OpenRouter relays that its own account with some provider is empty, which is an outage to its users.
fn is_the_gateways_own_credit(evidence: &Evidence) -> bool {
    let metadata = &evidence.error["metadata"];
    metadata["raw"].is_string() && metadata["is_byok"] != true && NO_CREDIT.iter().any(|phrase| evidence.says(phrase))
}

fn names_a_daily_quota(error: &Value) -> bool {
    let details = error["details"].as_array().into_iter().flatten();
    let violations = details.filter_map(|detail| detail["violations"].as_array()).flatten();
    violations
        .filter_map(|violation| violation["quotaId"].as_str())
        .any(|id| id.contains("PerDay") || id.contains("Daily"))
}
