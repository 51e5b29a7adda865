//! A conversation as a chat request.

use std::mem::take;

use serde_json::{Value, json};

use crate::wire::catalog::ToolIds;
use crate::wire::format::{Target, Written};
use crate::wire::neutral::{
    Content, Conversation, Media, Output, Part, Role, Schema, ToolChoice, Untranslatable, object,
};

const MOST_STOP_SEQUENCES: usize = 4;

pub fn request(conversation: &mut Conversation, target: &Target) -> Result<Written, Untranslatable> {
    conversation.fit(target.model, ToolIds::UpTo40)?;
    conversation.omit_claudes_own();
    if conversation.stop.len() > MOST_STOP_SEQUENCES {
        return Err(Untranslatable(format!("Chat Completions takes at most {MOST_STOP_SEQUENCES} stop sequences")));
    }
    let mut messages = Vec::new();
    for turn in take(&mut conversation.turns) {
        match turn.role {
            Role::System => messages.push(message("system", text_of(turn.parts, &mut Vec::new()).into())),
            Role::User => write_question(turn.parts, &mut messages)?,
            Role::Assistant => messages.push(answer(turn.parts)),
        }
    }
    let mut body = object([
        ("messages", messages.into()),
        ("max_tokens", conversation.max_tokens.into()),
        ("temperature", conversation.temperature.into()),
        ("top_p", conversation.top_p.into()),
        ("stop", Some(take(&mut conversation.stop)).filter(|stop| !stop.is_empty()).into()),
        ("reasoning_effort", conversation.effort.take().into()),
        ("response_format", response_format(take(&mut conversation.output))),
        // The other formats always end with the usage.
        ("stream_options", target.is_stream.then(|| json!({ "include_usage": true })).into()),
    ]);
    write_tools(conversation, &mut body);
    for (name, value) in take(&mut conversation.extra) {
        body[name] = value;
    }
    Ok(Written { body, headers: Default::default() })
}

fn message(role: &str, content: Value) -> Value {
    object([("role", role.into()), ("content", content)])
}

/// Many hosts take only a string from any role but the user. What is not text goes to `others`.
fn text_of(parts: Vec<Part>, others: &mut Vec<Content>) -> String {
    let mut texts = Vec::new();
    for part in parts {
        match part.content {
            Content::Text(text) => texts.push(text),
            other => others.push(other),
        }
    }
    texts.join("\n\n")
}

fn answer(parts: Vec<Part>) -> Value {
    let mut others = Vec::new();
    let text = text_of(parts, &mut others);
    let call = |content| {
        let Content::Call { id, name, arguments } = content else { return None };
        let function = object([("name", name.into()), ("arguments", arguments.into())]);
        Some(object([("id", id.into()), ("type", "function".into()), ("function", function)]))
    };
    let calls: Vec<_> = others.into_iter().filter_map(call).collect();
    let mut answer = json!({ "role": "assistant", "content": null });
    if !text.is_empty() || calls.is_empty() {
        answer["content"] = text.into();
    }
    if !calls.is_empty() {
        answer["tool_calls"] = calls.into();
    }
    answer
}

/// Results come first. A tool's message cannot hold an image or a file, so those follow as the user's.
fn write_question(parts: Vec<Part>, messages: &mut Vec<Value>) -> Result<(), Untranslatable> {
    let mut said = Vec::new();
    for part in parts {
        match part.content {
            Content::Result { id, parts } => {
                let mut result = message("tool", text_of(parts, &mut said).into());
                result["tool_call_id"] = id.into();
                messages.push(result);
            }
            other => said.push(other),
        }
    }
    match &mut said[..] {
        [] => {}
        [Content::Text(text)] => messages.push(message("user", take(text).into())),
        _ => messages.push(message("user", said.into_iter().map(user_part).collect::<Result<_, _>>()?)),
    }
    Ok(())
}

fn user_part(content: Content) -> Result<Value, Untranslatable> {
    let (kind, value) = match content {
        Content::Text(text) => ("text", text.into()),
        Content::Image { source, detail } => {
            ("image_url", object([("url", source.into_url().into()), ("detail", detail)]))
        }
        Content::File { source: source @ Media::Inline { .. }, name } => {
            let name = name.unwrap_or_else(|| "document.pdf".into());
            ("file", object([("filename", name.into()), ("file_data", source.into_url().into())]))
        }
        Content::File { .. } => return Err(Untranslatable("Chat Completions takes no link to a file".into())),
        _ => return Err(Untranslatable("a user's message holds a tool call".into())),
    };
    Ok(object([("type", kind.into()), (kind, value)]))
}

fn write_tools(conversation: &mut Conversation, body: &mut Value) {
    if conversation.tools.is_empty() {
        return;
    }
    let tools = take(&mut conversation.tools).into_iter().map(|tool| named(tool.name, "parameters", tool.parameters));
    body["tools"] = tools.map(|function| object([("type", "function".into()), ("function", function)])).collect();
    match take(&mut conversation.tool_choice) {
        ToolChoice::Auto => {}
        ToolChoice::None => body["tool_choice"] = "none".into(),
        ToolChoice::Required => body["tool_choice"] = "required".into(),
        ToolChoice::Named(name) => body["tool_choice"] = json!({ "type": "function", "function": { "name": name } }),
    }
    if conversation.one_call_at_a_time {
        body["parallel_tool_calls"] = false.into();
    }
}

fn response_format(output: Output) -> Value {
    match output {
        Output::Text => Value::Null,
        Output::AnyJson => json!({ "type": "json_object" }),
        Output::Schema { name, schema } => {
            object([("type", "json_schema".into()), ("json_schema", named(name, "schema", schema))])
        }
    }
}

fn named(name: String, field: &str, schema: Schema) -> Value {
    let strict = schema.is_strict_at_openai().then_some(true);
    object([
        ("name", name.into()),
        ("description", schema.description.into()),
        (field, schema.json),
        ("strict", strict.into()),
    ])
}
