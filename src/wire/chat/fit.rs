//! Fits a chat request's settings to the provider that is about to get it.
//!
//! A request written for one provider is often a 400 at the next, which would make failover useless just when it is
//! needed. What cannot be fitted is refused, not dropped, so that the caller never gets an answer to another question.

use serde_json::Value;

use super::history;
use crate::wire::catalog::TO_MAX_COMPLETION_TOKENS;
use crate::wire::edits::Edits;
use crate::wire::format::{Target, Untranslatable};
use crate::wire::json::{Raw, rewrite};

pub fn fit(edits: &mut Edits, target: &Target) -> Result<(), Untranslatable> {
    let profile = target.profile;
    if profile.single_choice && edits.number("n").is_some_and(|n| n > 1.0) {
        return Err(Untranslatable(format!("{} gives one choice only, so n must be 1", profile.name)));
    }
    omit_refused(edits, target);
    if !profile.is_generic() && edits.get("max_completion_tokens").is_some() {
        edits.remove("max_tokens");
    }
    for &names in profile.renames {
        rename(edits, target, names);
    }
    if profile.reasoning_models && edits.get("model").is_some_and(is_reasoning_model) {
        rename(edits, target, TO_MAX_COMPLETION_TOKENS);
        if edits.get("reasoning_effort") != Some("\"none\"") {
            edits.remove("temperature");
            edits.remove("top_p");
        }
    }
    if let Some(most) = profile.max_temperature.filter(|&most| edits.number("temperature") > Some(most)) {
        edits.set("temperature", most.to_string());
    }
    if edits.get("stream") == Some("true") && profile.usage_on_request && !removes(target, "stream_options") {
        ask_for_usage(edits);
    }
    if let Some(messages) = edits.get("messages").map(|raw| history::fit(raw, profile)).transpose()?.flatten() {
        edits.set("messages", messages);
    }
    Ok(())
}

/// A field that the endpoint's own `body` sets is meant for this provider, whatever the table says.
pub fn omit_refused(edits: &mut Edits, target: &Target) {
    let always = target.profile.omits.iter().copied().flatten().map(|&name| (name, None));
    let by_value = target.profile.omits_values.iter().copied().flatten().map(|&(name, value)| (name, Some(value)));
    for (name, value) in always.chain(by_value) {
        if value.is_none_or(|value| edits.get(name).unwrap_or(value) == value) && !target.defaults.contains_key(name) {
            edits.remove(name);
        }
    }
}

pub fn rename(edits: &mut Edits, target: &Target, (from, to): (&'static str, &'static str)) {
    if !removes(target, to) {
        edits.rename(from, to);
    }
}

fn removes(target: &Target, name: &str) -> bool {
    target.defaults.get(name).is_some_and(Value::is_null)
}

/// Without usage, a stream's tokens would be missing from the limiter and from the cost.
fn ask_for_usage(edits: &mut Edits) {
    let options = Raw(edits.get("stream_options").unwrap_or("{}"));
    if options.is_object() && options.get("include_usage").is_none() {
        edits.set("stream_options", rewrite(options, &[], &[("include_usage", "true")]));
    }
}

/// The o series, and GPT-5 and later but for their `-chat` variants. Azure spells GPT-3.5 `gpt-35`.
fn is_reasoning_model(raw: &str) -> bool {
    let model = raw.trim_matches('"').trim_start_matches("ft:");
    match model.as_bytes() {
        [b'o', b'1'..=b'9', ..] => true,
        [b'g', b'p', b't', b'-', b'5'..=b'9', ..] => !model.contains("-chat"),
        _ => false,
    }
}
