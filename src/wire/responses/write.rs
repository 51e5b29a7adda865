//! A conversation as a Responses request.

use std::mem::take;

use serde_json::{Value, json};

use crate::wire::catalog::ToolIds;
use crate::wire::format::{Target, Written};
use crate::wire::neutral::{
    Content, Conversation, Media, Output, Role, Schema, ToolChoice, Turn, Untranslatable, object, set_inner,
};

const LEAST_OUTPUT_TOKENS: u64 = 16;

pub fn request(conversation: &mut Conversation, target: &Target) -> Result<Written, Untranslatable> {
    conversation.fit(target.model, ToolIds::Word)?;
    conversation.omit_claudes_own();
    conversation.omit_extra(&["thinking", "top_k", "cache_control"]);
    if !conversation.stop.is_empty() {
        return Err(Untranslatable("the Responses API has no stop sequences".into()));
    }
    let mut input = Vec::new();
    for turn in take(&mut conversation.turns) {
        write_turn(turn, &mut input);
    }
    let verbosity = conversation.extra.shift_remove("verbosity");
    let text = object([("format", format(take(&mut conversation.output))), ("verbosity", verbosity.into())]);
    let mut body = object([
        ("input", input.into()),
        ("max_output_tokens", conversation.max_tokens.map(|cap| cap.max(LEAST_OUTPUT_TOKENS)).into()),
        ("temperature", conversation.temperature.into()),
        ("top_p", conversation.top_p.into()),
        ("text", Some(text).filter(|text| *text != json!({})).into()),
        // The caller did not choose a format in which the provider keeps what is said.
        ("store", false.into()),
    ]);
    write_tools(conversation, &mut body);
    for (name, value) in take(&mut conversation.extra) {
        body[name] = value;
    }
    if let Some(effort) = conversation.effort.take() {
        set_inner(&mut body, "reasoning", "effort", effort.into());
    }
    Ok(Written { body, headers: Default::default() })
}

fn write_turn(turn: Turn, input: &mut Vec<Value>) {
    let message = |role: &str, content| object([("role", role.into()), ("content", content)]);
    let mut said = Vec::new();
    for part in turn.parts {
        match part.content {
            Content::Text(text) if turn.role == Role::Assistant => input.push(message("assistant", text.into())),
            Content::Call { id, name, arguments } => input.push(object([
                ("type", "function_call".into()),
                ("call_id", id.into()),
                ("name", name.into()),
                ("arguments", arguments.into()),
            ])),
            Content::Result { id, parts } => input.push(object([
                ("type", "function_call_output".into()),
                ("call_id", id.into()),
                ("output", content(parts.into_iter().map(|part| part.content).collect())),
            ])),
            Content::Thinking(_) => {}
            other => said.push(other),
        }
    }
    if !said.is_empty() {
        input.push(message(if turn.role == Role::System { "system" } else { "user" }, content(said)));
    }
}

fn content(mut contents: Vec<Content>) -> Value {
    match &mut contents[..] {
        [] => "".into(),
        [Content::Text(text)] => take(text).into(),
        _ => contents.into_iter().filter_map(part).collect(),
    }
}

fn part(content: Content) -> Option<Value> {
    Some(match content {
        Content::Text(text) => object([("type", "input_text".into()), ("text", text.into())]),
        Content::Image { source, detail } => {
            object([("type", "input_image".into()), ("image_url", source.into_url().into()), ("detail", detail)])
        }
        Content::File { source: Media::Link(url), .. } => {
            object([("type", "input_file".into()), ("file_url", url.into())])
        }
        Content::File { source, name } => object([
            ("type", "input_file".into()),
            ("filename", name.unwrap_or_else(|| "document.pdf".into()).into()),
            ("file_data", source.into_url().into()),
        ]),
        _ => return None,
    })
}

fn write_tools(conversation: &mut Conversation, body: &mut Value) {
    if conversation.tools.is_empty() {
        return;
    }
    let tools = take(&mut conversation.tools).into_iter();
    body["tools"] = tools.map(|tool| named("function", tool.name, "parameters", tool.parameters)).collect();
    body["tool_choice"] = match take(&mut conversation.tool_choice) {
        ToolChoice::Auto => "auto".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Named(name) => json!({ "type": "function", "name": name }),
    };
    body["parallel_tool_calls"] = (!conversation.one_call_at_a_time).into();
}

fn format(output: Output) -> Value {
    match output {
        Output::Text => Value::Null,
        Output::AnyJson => json!({ "type": "json_object" }),
        Output::Schema { name, schema } => named("json_schema", name, "schema", schema),
    }
}

/// `strict` is always given: left out, it is true here, and would make every optional property required.
fn named(kind: &str, name: String, field: &str, schema: Schema) -> Value {
    let strict = schema.is_strict_at_openai();
    object([
        ("type", kind.into()),
        ("name", name.into()),
        ("description", schema.description.into()),
        (field, schema.json),
        ("strict", strict.into()),
    ])
}
