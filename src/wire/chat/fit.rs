//! Fits a chat request's settings to the provider that is about to get it.
//!
//! A request written for one provider is often a 400 at the next, which would make failover useless just when it is
//! needed. What cannot be fitted is refused, not dropped, so that the caller never gets an answer to another question.

use serde_json::Value;

use super::history;
use crate::wire::catalog::{PENALTIES, TO_MAX_COMPLETION_TOKENS};
use crate::wire::edits::Edits;
use crate::wire::format::{Demand, Target};
use crate::wire::json::{Raw, quote, rewrite};
use crate::wire::neutral::Untranslatable;

pub fn fit(edits: &mut Edits, target: &Target) -> Result<(), Untranslatable> {
    let profile = target.profile;
    if profile.single_choice && edits.number("n").is_some_and(|n| n > 1.0) {
        return Err(Untranslatable(format!("{} gives one choice only, so n must be 1", profile.name)));
    }
    edits.set_model(target.model_name);
    omit_refused(edits, target);
    fit_structure(edits, target)?;
    if !profile.is_generic() && edits.get("max_completion_tokens").is_some() {
        edits.remove("max_tokens");
    }
    for &names in profile.renames {
        rename(edits, target, names);
    }
    fit_model(edits, target)?;
    if let Some(most) = profile.max_temperature.filter(|&most| edits.number("temperature") > Some(most)) {
        edits.set("temperature", most.to_string());
    }
    if edits.get("stream") == Some("true") && target.asks_for_usage && !removes(target, "stream_options") {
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
            if value.is_some() { edits.remove(name) } else { edits.omit(name) }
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

fn fit_model(edits: &mut Edits, target: &Target) -> Result<(), Untranslatable> {
    let model = target.model;
    let asked = edits.at("reasoning_effort").escaped().map(String::from);
    let effort = asked.as_deref().and_then(|asked| model.nearest_effort(asked));
    if target.has_alternative && model.needs_responses(!edits.at("tools").is_blank(), effort) {
        return Err(Untranslatable("Chat Completions does not serve this model with these settings".into()));
    }
    match effort {
        _ if effort == asked.as_deref() => {}
        Some(effort) => edits.set("reasoning_effort", quote(effort)),
        None => edits.omit("reasoning_effort"),
    }
    if model.has_new_cap_name {
        rename(edits, target, TO_MAX_COMPLETION_TOKENS);
    }
    if !model.takes_sampling(effort) {
        edits.omit("temperature");
        edits.omit("top_p");
    }
    if !model.takes_stop_and_penalties {
        if !edits.at("stop").is_blank() {
            return Err(Untranslatable("this model takes no stop sequences".into()));
        }
        PENALTIES.iter().for_each(|name| edits.omit(name));
    }
    Ok(())
}

/// A schema or a forced call is what the caller will parse, so neither is ever left out.
fn fit_structure(edits: &mut Edits, target: &Target) -> Result<(), Untranslatable> {
    let profile = target.profile;
    if profile.no_json_schema && edits.at("response_format").at("type").word() == "json_schema" {
        return Err(Untranslatable(format!("{} takes no json_schema, only json_object", profile.name)));
    }
    if profile.thinks_unasked && Demand::of("", edits.at("tool_choice")) == Demand::Call {
        if edits.at("thinking").at("type").word() == "enabled" {
            return Err(Untranslatable(format!("{} cannot be made to call a tool while it thinks", profile.name)));
        }
        edits.set("thinking", r#"{"type":"disabled"}"#);
        edits.omit("reasoning_effort");
    }
    Ok(())
}
