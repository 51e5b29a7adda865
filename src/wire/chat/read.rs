//! A chat request as a conversation.

use std::collections::VecDeque;

use serde_json::Value;

use crate::wire::catalog::{HINTS, NEUTRAL, PENALTIES};
use crate::wire::neutral::*;

/// Fields that are not OpenAI's go on, so that a provider's own, such as `thinking`, can be used.
pub fn request(mut body: Value) -> Result<Conversation, Untranslatable> {
    let mut conversation = Conversation::default();
    let mut is_asked = true;
    for (index, mut message) in items(take(&mut body, "messages")).into_iter().enumerate() {
        // Beside Claude's own blocks, the text is only a copy.
        if message["thinking_blocks"].is_null() {
            conversation.omit_from(&mut message, &["reasoning_content", "reasoning", "reasoning_details"]);
        }
        let (role, parts) = read_message(message).map_err(locate("messages", index))?;
        if role != Role::System {
            is_asked = role == Role::User;
        }
        conversation.push(role, parts);
    }
    // With an empty question left out, the model would carry on with its own last answer.
    if is_asked && conversation.turns.last().is_some_and(|turn| turn.role == Role::Assistant) {
        return Err(untranslatable("an empty last message"));
    }
    read_tools(&mut body, &mut conversation)?;
    let mut format = take(&mut body, "response_format");
    conversation.output = Output::read(&take(&mut format, "type"), &mut take(&mut format, "json_schema"))?;
    conversation.max_tokens =
        [take(&mut body, "max_completion_tokens"), take(&mut body, "max_tokens")].iter().find_map(Value::as_u64);
    conversation.stop = items(take(&mut body, "stop")).iter().filter_map(Value::as_str).map(String::from).collect();
    conversation.stop.retain(|stop| !stop.is_empty());
    conversation.effort =
        take_text(&mut body, "reasoning_effort").or_else(|| body["reasoning"]["effort"].as_str().map(String::from));
    conversation.read_sampling(&mut body);

    take(&mut body, "stream_options");
    let features = || NEUTRAL.iter().chain(&[("function_call", r#""none""#)]);
    for (name, neutral) in features() {
        let given = body[name].to_string();
        if given == *neutral {
            take(&mut body, name);
        }
    }
    conversation.omit_from(&mut body, PENALTIES);
    conversation.omit_from(&mut body, HINTS);
    conversation.read_rest(body, |name| features().all(|(feature, _)| *feature != name))?;
    Ok(conversation)
}

fn read_message(mut message: Value) -> Result<(Role, Vec<Part>), Untranslatable> {
    let mut parts = Vec::new();
    let content = take(&mut message, "content");
    if message["role"] == "assistant" {
        return Ok((Role::Assistant, read_answer(content, message)?));
    }
    for part in items(content) {
        parts.extend(read_part(part)?);
    }
    match message["role"].as_str().unwrap_or_default() {
        "system" | "developer" if parts.iter().all(|part| matches!(part.content, Content::Text(_))) => {
            Ok((Role::System, parts))
        }
        "system" | "developer" => Err(untranslatable("a system message that is not text")),
        "user" => {
            // In a group chat, the name is all that tells the speakers apart.
            if let Some(name) = message["name"].as_str().filter(|_| !parts.is_empty()) {
                parts.insert(0, Content::Text(format!("{name}:")).into());
            }
            Ok((Role::User, parts))
        }
        "tool" => {
            let id = take_text(&mut message, "tool_call_id").unwrap_or_default();
            Ok((Role::User, vec![Content::Result { id, parts }.into()]))
        }
        _ => Err(untranslatable("a role other than system, developer, user, assistant and tool")),
    }
}

/// `thinking_blocks` marks the places of the text and the calls, if they did not simply follow the thinking.
fn read_answer(mut content: Value, mut message: Value) -> Result<Vec<Part>, Untranslatable> {
    if message["function_call"]["name"].is_string() {
        return Err(untranslatable("function_call, unlike tool_calls,"));
    }
    if message["audio"]["id"].is_string() {
        return Err(untranslatable("audio"));
    }
    let mut calls =
        items(take(&mut message, "tool_calls")).into_iter().map(read_call).collect::<Result<VecDeque<_>, _>>()?;
    let mut parts: Vec<Part> = Vec::new();
    let mut placed = 0_usize;
    for block in items(take(&mut message, "thinking_blocks")) {
        if block["type"] == "tool_use" {
            parts.extend(calls.pop_front());
        } else if let Some(length) = block["length"].as_u64() {
            let text = content.as_str().and_then(|text| text.get(placed..placed.saturating_add(length as usize)));
            placed += text.map_or(0, str::len);
            parts.extend(Content::text(text.map(String::from)).map(Part::from));
        } else {
            parts.push(Content::Thinking(block).into());
        }
    }
    if let Value::String(text) = &mut content {
        text.drain(..placed);
    }
    for part in items(content).into_iter().chain(items(take(&mut message, "refusal"))) {
        parts.extend(read_part(part)?);
    }
    parts.extend(calls);
    Ok(parts)
}

fn read_call(mut call: Value) -> Result<Part, Untranslatable> {
    let mut function = take(&mut call, "function");
    let name = take_text(&mut function, "name");
    Content::call(take_text(&mut call, "id"), name, take(&mut function, "arguments")).map(Part::from)
}

fn read_part(mut part: Value) -> Result<Option<Part>, Untranslatable> {
    if let Value::String(text) = part {
        return Ok(Content::text(Some(text)).map(Part::from));
    }
    let kind = take_text(&mut part, "type").unwrap_or_default();
    let content = match kind.as_str() {
        "text" | "refusal" => Content::text(take_text(&mut part, &kind)),
        // Mistral's reasoning.
        "thinking" => None,
        "image_url" => {
            let mut image = take(&mut part, "image_url");
            let url = take_text(&mut image, "url").or_else(|| image.as_str().map(String::from));
            Some(Content::Image { source: Media::of_url(url)?, detail: take(&mut image, "detail") })
        }
        "file" => {
            let mut file = take(&mut part, "file");
            let source = Media::of_url(take_text(&mut file, "file_data"))?;
            Some(Content::File { source, name: take_text(&mut file, "filename") })
        }
        "document_url" => {
            let source = Media::of_url(take_text(&mut part, "document_url"))?;
            Some(Content::File { source, name: take_text(&mut part, "document_name") })
        }
        "input_audio" => return Err(untranslatable("audio")),
        _ => return Err(unknown_type("content", &kind)),
    };
    Ok(content.map(|content| Part { content, cache_mark: take(&mut part, "cache_control") }))
}

fn read_tools(body: &mut Value, conversation: &mut Conversation) -> Result<(), Untranslatable> {
    for mut tool in items(take(body, "tools")) {
        let mut function = take(&mut tool, "function");
        let name = take_text(&mut function, "name")
            .ok_or_else(|| unknown_type("a tool", tool["type"].as_str().unwrap_or_default()))?;
        let parameters = Schema::read(&mut function, "parameters");
        conversation.tools.push(Tool { name, parameters, cache_mark: take(&mut tool, "cache_control") });
    }
    let mut choice = take(body, "tool_choice");
    if let Some(allowed) = choice["allowed_tools"]["tools"].as_array() {
        conversation.keep_tools(allowed.iter().filter_map(|tool| tool["function"]["name"].as_str()));
        choice = choice["allowed_tools"]["mode"].clone();
    }
    conversation.tool_choice = ToolChoice::read(&choice, &choice["function"]["name"])?;
    conversation.one_call_at_a_time = take(body, "parallel_tool_calls") == false;
    Ok(())
}
