//! A conversation as a Messages request. Anthropic refuses every field that it does not know.

use std::mem::take;

use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::schema::{self, unsupported};
use super::turns;
use crate::wire::catalog::{BOOKKEEPING, OPENAI_ONLY, ToolIds};
use crate::wire::format::{Target, Written};
use crate::wire::neutral::{Content, Conversation, Output, Tool, ToolChoice, Untranslatable, object, set_inner};
use crate::wire::repair::schema::describe;

/// Anthropic demands a cap. It charges for the tokens written, not for the cap, so a roomy one costs nothing.
const DEFAULT_MAX_TOKENS: u64 = 8192;
/// Thinking counts in the cap.
const ROOM_TO_THINK: u64 = 24_000;
const SYSTEM_IN_PLACE_BETA: &str = "mid-conversation-system-2026-04-07";
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

pub fn request(conversation: &mut Conversation, target: &Target) -> Result<Written, Untranslatable> {
    let model = target.model;
    conversation.fit(model, ToolIds::Word)?;
    let mut parts = conversation.turns.iter().flat_map(|turn| &turn.parts);
    let has_thinking = parts.any(|part| matches!(part.content, Content::Thinking(_)));
    let (system, messages) = turns::write(take(&mut conversation.turns), model.binds_thinking)?;
    let mut betas = Vec::from_iter(messages.iter().any(|it| it["role"] == "system").then_some(SYSTEM_IN_PLACE_BETA));
    let mut body = object([("system", Some(system).filter(|it| !it.is_empty()).into()), ("messages", messages.into())]);

    // DeepSeek and others have a `thinking` too, but without a budget.
    let is_claudes =
        |it: &Value| it["budget_tokens"].is_u64() || it["type"].as_str().is_some_and(|kind| kind != "enabled");
    if !conversation.extra.get("thinking").is_none_or(is_claudes) {
        conversation.omit_extra(&["thinking"]);
    }
    write_bookkeeping(conversation, &mut body);
    for (name, value) in take(&mut conversation.extra) {
        body[name] = value;
    }
    let budget = body["thinking"]["budget_tokens"].as_u64().or(model.reasons_unasked.then_some(ROOM_TO_THINK));
    let roomy = DEFAULT_MAX_TOKENS.saturating_add(budget.unwrap_or(0)).min(model.max_output);
    body["max_tokens"] = conversation.max_tokens.unwrap_or(roomy).into();
    write_stop_sequences(take(&mut conversation.stop), &mut body)?;
    write_tools(conversation, &mut body)?;
    write_output(take(&mut conversation.output), &mut body)?;
    write_sampling(conversation, &mut body);
    match conversation.effort.take().as_deref() {
        Some(_) if !model.is_known() => conversation.omit("reasoning_effort"),
        Some(effort) => set_inner(&mut body, "output_config", "effort", effort.into()),
        None => {}
    }
    // Truncation or a shorter list of tools would make the model refuse its own thinking. This way it drops it.
    if has_thinking && model.binds_thinking {
        set_inner(&mut body, "thinking", "type", "adaptive".into());
        set_inner(&mut body, "thinking", "block_binding", json!({ "prefix_mismatch_behavior": "drop_block" }));
        betas.push(BINDING_BETA);
    }
    let mut headers = HeaderMap::new();
    if let Some(betas) = HeaderValue::try_from(betas.join(",")).ok().filter(|betas| !betas.is_empty()) {
        headers.insert("anthropic-beta", betas);
    }
    Ok(Written { body, headers })
}

fn write_bookkeeping(conversation: &mut Conversation, body: &mut Value) {
    let extra = &mut conversation.extra;
    let own = extra.get("metadata").and_then(|metadata| metadata.get("user_id")).cloned();
    if own.is_some() {
        extra.shift_remove("metadata");
    }
    let users = [own, extra.shift_remove("safety_identifier"), extra.shift_remove("user")];
    if let Some(user) = users.into_iter().flatten().find(Value::is_string) {
        body["metadata"] = json!({ "user_id": user });
    }
    if extra.get("service_tier").is_some_and(|tier| tier == "standard_only" || tier == "default") {
        extra.shift_remove("service_tier");
        body["service_tier"] = "standard_only".into();
    }
    conversation.omit_extra(BOOKKEEPING);
    conversation.omit_extra(OPENAI_ONLY);
}

fn write_stop_sequences(stops: Vec<String>, body: &mut Value) -> Result<(), Untranslatable> {
    if stops.iter().any(|stop| stop.trim().is_empty()) {
        return Err(unsupported("a stop sequence that is only white space"));
    }
    if !stops.is_empty() {
        body["stop_sequences"] = stops.into();
    }
    Ok(())
}

fn write_tools(conversation: &mut Conversation, body: &mut Value) -> Result<(), Untranslatable> {
    if conversation.tools.is_empty() {
        return Ok(());
    }
    body["tools"] = take(&mut conversation.tools).into_iter().map(tool).collect::<Result<_, _>>()?;
    body["tool_choice"] = match &conversation.tool_choice {
        ToolChoice::Auto => json!({ "type": "auto" }),
        ToolChoice::None => json!({ "type": "none" }),
        ToolChoice::Required => json!({ "type": "any" }),
        ToolChoice::Named(name) => json!({ "type": "tool", "name": name }),
    };
    if conversation.one_call_at_a_time && conversation.tool_choice != ToolChoice::None {
        body["tool_choice"]["disable_parallel_tool_use"] = true.into();
    }
    Ok(())
}

fn tool(Tool { name, mut parameters, cache_mark }: Tool) -> Result<Value, Untranslatable> {
    if parameters.is_strict {
        schema::make_enforceable(&mut parameters.json)?;
    }
    Ok(object([
        ("name", name.into()),
        ("description", parameters.description.into()),
        ("input_schema", parameters.json),
        ("strict", parameters.is_strict.then_some(true).into()),
        ("cache_control", cache_mark),
    ]))
}

fn write_output(output: Output, body: &mut Value) -> Result<(), Untranslatable> {
    let mut schema = match output {
        Output::Text => return Ok(()),
        Output::AnyJson => return Err(unsupported("JSON without a schema, as with json_object; use json_schema")),
        Output::Schema { schema, .. } => schema,
    };
    if let Some(description) = &schema.description {
        describe(&mut schema.json, description);
    }
    schema::make_enforceable(&mut schema.json)?;
    set_inner(body, "output_config", "format", object([("type", "json_schema".into()), ("schema", schema.json)]));
    Ok(())
}

/// Claude takes one of the two, and neither while it thinks. A temperature of 1 is the default, so it gives way.
fn write_sampling(conversation: &mut Conversation, body: &mut Value) {
    let thinks = body["thinking"].is_object() && body["thinking"]["type"] != "disabled";
    match (conversation.temperature, conversation.top_p) {
        _ if thinks => {}
        (Some(..1.0), _) => body["temperature"] = conversation.temperature.take().into(),
        (_, Some(..1.0)) => body["top_p"] = conversation.top_p.take().into(),
        (Some(_), _) => body["temperature"] = conversation.temperature.take().map(|_| 1).into(),
        _ => {}
    }
    conversation.omit_sampling();
}
