//! Finds what a refused request can do without.
//!
//! It looks for the names of things that can go, not for one provider's sentences. A wrong guess costs one request.

use serde_json::Value;

use super::body::Body;
use super::change::Repair;
use super::complaint::Complaint;
use super::history::TURN_FIELDS;
use super::schema::{KEYWORDS, Scope, UNIONS};
use crate::wire::classify::{Class, Refusal};

/// Fields that tune an answer, its price or its records, and never its shape. One comes before the field that holds it.
#[rustfmt::skip]
const TUNING_FIELDS: &[&str] = &[
    "top_k", "top_p", "min_p", "temperature", "frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias",
    "seed", "random_seed", "prediction", "verbosity", "text.verbosity",
    "reasoning_effort", "reasoning.summary", "reasoning.effort", "output_config.effort", "reasoning_format", "reasoning",
    "enable_thinking", "thinking", "include",
    "stream_options", "parallel_tool_calls", "service_tier", "store", "metadata", "user", "safety_identifier",
    "prompt_cache_key", "prompt_cache_retention",
    "generationConfig.topK", "generationConfig.topP", "generationConfig.temperature", "generationConfig.seed",
    "generationConfig.frequencyPenalty", "generationConfig.presencePenalty",
    "generationConfig.thinkingConfig.thinkingLevel", "generationConfig.thinkingConfig.thinkingBudget",
    "generationConfig.thinkingConfig",
];
/// These are plain words too, as in "the first message must be from the user".
const PLAIN_WORDS: &[&str] =
    &["user", "store", "include", "metadata", "prediction", "reasoning", "thinking", "summary"];
const CAPS: &[&str] = &["max_tokens", "max_completion_tokens", "max_output_tokens", "generationConfig.maxOutputTokens"];
/// No model's limit is lower, so a smaller number in a message is something else.
const LEAST_CAP: u64 = 1_000;

#[rustfmt::skip]
const UNKNOWN_FIELD: &[&str] = &[
    "unsupported", "not support", "t support", "unknown", "unrecognized", "unexpected", "not permitted", "not allowed",
    "extra", "additional properties", "deprecated",
];
const BAD_VALUE: &[&str] =
    &["value", "range", "must be", "should be", "between", "one of", "level", "less than", "greater than", "only"];

/// The repairs that `refusal` calls for, each of which changes `sent`. Call it before the refusal is redacted.
pub fn diagnose(refusal: &Refusal, sent: &str) -> Vec<Repair> {
    if refusal.class != Class::BadRequest || refusal.cites_policy {
        return Vec::new();
    }
    let Some(body) = Body::read(sent) else { return Vec::new() };
    let complaint = Complaint::of(refusal);
    let effective = |mut repairs: Vec<Repair>| {
        repairs.retain(|repair| repair.apply(&mut body.clone(), &mut Vec::new()));
        repairs
    };
    // A schema's property may have any name, `temperature` included.
    if is_about_a_schema(&complaint) {
        let in_scope = |scope| effective(schema_repairs(&complaint, scope));
        return schema_scopes(&complaint)
            .iter()
            .copied()
            .map(in_scope)
            .find(|found| !found.is_empty())
            .unwrap_or_default();
    }
    let in_history = effective(history_repairs(&complaint));
    if !in_history.is_empty() {
        return in_history;
    }
    if ["messages", "input", "contents"].iter().any(|turns| complaint.points_into(turns)) {
        return Vec::new();
    }
    effective(tuning_repairs(&complaint, &body).into_iter().chain(cap_repair(&complaint, &body)).collect())
}

fn is_about_a_schema(complaint: &Complaint) -> bool {
    complaint.says(&["schema", "function_declarations", "function.parameters", "].parameters"])
}

fn schema_scopes(complaint: &Complaint) -> &'static [Scope] {
    if complaint.says(&["response_format", "response_schema", "output_config", "output_format", "text.format"]) {
        &[Scope::Output]
    } else if complaint.says(&["tool", "function"]) {
        &[Scope::Tools]
    } else {
        &[Scope::Tools, Scope::Output]
    }
}

fn schema_repairs(complaint: &Complaint, scope: Scope) -> Vec<Repair> {
    let names_a_union = UNIONS.iter().any(|name| complaint.names(name));
    let wants_an_object = complaint.says(&["type: object", "type object", "input_schema.type"]);
    if scope == Scope::Tools
        && (wants_an_object || (names_a_union && complaint.says(&["top level", "top-level", "root"])))
    {
        return vec![Repair::Union];
    }
    // The keyword is wanted, not refused.
    if complaint.says(&["required to be", "must be explicitly", "must be set"]) {
        return Vec::new();
    }
    if let Some(format) = complaint.word_before(" is not a valid format") {
        return vec![Repair::Keyword { scope, name: "format", value: Some(format.into()) }];
    }
    // These name the field that holds the schema.
    let is_address = |name: &str| name == "format" && complaint.says(&["text.format", "output_config.format"]);
    let named = KEYWORDS.iter().filter(|name| complaint.names(name) && !is_address(name));
    named.map(|name| Repair::Keyword { scope, name, value: None }).collect()
}

fn history_repairs(complaint: &Complaint) -> Vec<Repair> {
    if complaint.says(&["expected thinking or redacted_thinking", "must start with a thinking block"]) {
        return vec![Repair::Thinking];
    }
    if complaint.says(&["passed back", "reasoning_content is missing", "missing reasoning_content"]) {
        return Vec::new();
    }
    let is_in_a_turn = complaint.points_into("messages") || complaint.points_into("input");
    let is_signed = complaint.says(&["signature", "encrypted", "thinking block", "different conversation", " rs_"]);
    if is_signed || complaint.says(&["type reasoning"]) {
        return vec![Repair::Reasoning];
    }
    let is_named = |name: &&&str| complaint.names(name) && (is_in_a_turn || name.contains('_'));
    let mut repairs: Vec<_> = TURN_FIELDS.iter().filter(is_named).map(|name| Repair::TurnField(name)).collect();
    if is_in_a_turn && ["thinking", "redacted_thinking"].iter().any(|name| complaint.names(name)) {
        repairs.push(Repair::Reasoning);
    }
    if complaint.says(&[
        "empty",
        "blank",
        "non-whitespace",
        "either content or tool_calls",
        "text.text: field required",
    ]) {
        repairs.push(Repair::EmptyTurns);
    }
    repairs
}

fn tuning_repairs(complaint: &Complaint, body: &Body) -> Vec<Repair> {
    let mut named: Vec<(&'static str, Value)> = Vec::new();
    for path in TUNING_FIELDS {
        let name = path.rsplit('.').next().unwrap_or(path);
        let is_named = complaint.names(name) || (name == "reasoning_effort" && complaint.names("effort"));
        let is_named = is_named || (!name.contains("thinking") && complaint.points_into(name));
        let is_meant = !PLAIN_WORDS.contains(&name) || (complaint.says(UNKNOWN_FIELD) && !complaint.names("role"));
        let holds_a_named_one = named.iter().any(|(inner, _)| inner.starts_with(&format!("{path}.")));
        if is_named && is_meant && !holds_a_named_one {
            named.extend(body.get(path).map(|value| (*path, value)));
        }
    }
    // One call at a time is a promise that the caller's code may count on.
    named.retain(|(path, value)| *path != "parallel_tool_calls" || *value != false);

    // "A cannot be used with B": the first in the table goes, and only where the other is there.
    let is_conflict =
        complaint.says(&["both", "together", "when ", "while ", "with function", "tools with", "with tool"]);
    let others = named.iter().skip(1).map(|(path, _)| *path).chain(["thinking", "tool_choice", "tools", "stream"]);
    let mut others = others.filter(|other| is_conflict && complaint.names(other) && body.raw(other).is_some());
    let beside = others.find(|other| named.first().is_some_and(|(first, _)| first != other));
    if beside.is_some() {
        named.truncate(1);
    }
    let is_about_the_value = complaint.says(BAD_VALUE) || !complaint.says(UNKNOWN_FIELD);
    let repair = |(path, value): (&'static str, Value)| {
        let is_quoted = value.as_str().is_some_and(|value| complaint.names(value));
        let is_one_value = (is_quoted || (is_about_the_value && beside.is_none())) && is_small(&value);
        let is_any_value = !is_about_the_value || beside.is_some();
        (is_one_value || is_any_value).then(|| Repair::Tuning { path, value: is_one_value.then_some(value), beside })
    };
    named.into_iter().filter_map(repair).collect()
}

/// A repair is remembered, so it must not hold much.
fn is_small(value: &Value) -> bool {
    value.to_string().len() <= 256
}

/// A cap bounds the bill, so it is never dropped.
fn cap_repair(complaint: &Complaint, body: &Body) -> Option<Repair> {
    let (path, cap) = CAPS.iter().find_map(|path| Some((*path, body.get(path)?.as_u64()?)))?;
    let is_named = complaint.names(path.rsplit('.').next()?);
    if !is_named && !complaint.says(&["max_tokens", "maximum tokens"]) {
        return None;
    }
    if let Some(limit) = complaint.numbers().filter(|number| (LEAST_CAP..cap).contains(number)).max() {
        return Some(Repair::LowerCap { path, most: limit - u64::from(complaint.says(&["(exclusive)"])) });
    }
    let to = match path {
        "max_tokens" if complaint.names("max_completion_tokens") => "max_completion_tokens",
        "max_completion_tokens" if is_named && complaint.says(UNKNOWN_FIELD) => "max_tokens",
        _ => return None,
    };
    Some(Repair::Rename { from: path, to })
}
