//! A Responses request as a conversation. Stored items must have been put in their references' places before.

use serde_json::Value;

use crate::wire::catalog::{BOOKKEEPING, OPENAI_ONLY};
use crate::wire::neutral::*;

pub fn request(mut body: Value) -> Result<Conversation, Untranslatable> {
    let mut conversation = Conversation::default();
    if body["previous_response_id"].is_string() {
        return Err(untranslatable("a previous response that this client has not seen"));
    }
    conversation.push(Role::System, read_parts(take(&mut body, "instructions"))?);
    for (index, item) in items(take(&mut body, "input")).into_iter().enumerate() {
        read_item(item, &mut conversation).map_err(locate("input", index))?;
    }
    read_tools(&mut body, &mut conversation)?;
    let (mut text, mut reasoning) = (take(&mut body, "text"), take(&mut body, "reasoning"));
    let mut format = take(&mut text, "format");
    conversation.output = Output::read(&take(&mut format, "type"), &mut format)?;
    conversation.effort = take_text(&mut reasoning, "effort");
    if reasoning.as_object().is_some_and(|rest| rest.values().any(|value| !value.is_null())) {
        conversation.omit("reasoning");
    }
    conversation.max_tokens = take(&mut body, "max_output_tokens").as_u64();
    conversation.read_sampling(&mut body);

    if items(take(&mut body, "include")).iter().any(|extra| extra == "message.output_text.logprobs") {
        return Err(untranslatable("logprobs"));
    }
    // The client stores the answer itself, and these values ask for nothing.
    take(&mut body, "store");
    take(&mut body, "stream_options");
    for (name, neutral) in
        [("background", Value::from(false)), ("top_logprobs", 0.into()), ("truncation", "disabled".into())]
    {
        if body[name] == neutral {
            take(&mut body, name);
        }
    }
    conversation.omit_from(&mut body, &["metadata", "truncation", "max_tool_calls", "context_management"]);
    let is_shared = |name: &str| BOOKKEEPING.contains(&name) || OPENAI_ONLY.contains(&name);
    conversation.read_rest(text, is_shared)?;
    conversation.read_rest(body, is_shared)?;
    Ok(conversation)
}

fn read_item(mut item: Value, conversation: &mut Conversation) -> Result<(), Untranslatable> {
    let (role, parts) = match (item["type"].as_str(), item["role"].as_str()) {
        _ if item.is_string() => (Role::User, read_parts(item)?),
        (None | Some("message"), Some(role)) => {
            let role = match role {
                "system" | "developer" => Role::System,
                "assistant" => Role::Assistant,
                _ => Role::User,
            };
            (role, read_parts(take(&mut item, "content"))?)
        }
        (Some("function_call"), _) if item["namespace"].is_null() => {
            let (id, name) = (take_text(&mut item, "call_id"), take_text(&mut item, "name"));
            (Role::Assistant, vec![Content::call(id, name, take(&mut item, "arguments"))?.into()])
        }
        (Some("function_call_output"), _) => {
            let id = take_text(&mut item, "call_id").unwrap_or_default();
            (Role::User, vec![Content::Result { id, parts: read_parts(take(&mut item, "output"))? }.into()])
        }
        (Some("reasoning"), _) => {
            conversation.omit("reasoning");
            return Ok(());
        }
        (None | Some("item_reference"), _) => {
            return Err(untranslatable("a stored item that this client has not seen"));
        }
        (Some("function_call"), _) => return Err(untranslatable("a call of a tool in a namespace")),
        (Some(kind), _) => return Err(unknown_type("an item", kind)),
    };
    if role == Role::System && parts.iter().any(|part| !matches!(part.content, Content::Text(_))) {
        return Err(untranslatable("a system message that is not text"));
    }
    conversation.push(role, parts);
    Ok(())
}

fn read_parts(content: Value) -> Result<Vec<Part>, Untranslatable> {
    let contents = items(content).into_iter().map(read_part).filter_map(Result::transpose);
    contents.map(|content| content.map(Part::from)).collect()
}

fn read_part(mut part: Value) -> Result<Option<Content>, Untranslatable> {
    if let Value::String(text) = part {
        return Ok(Content::text(Some(text)));
    }
    Ok(match take_text(&mut part, "type").unwrap_or_default().as_str() {
        "input_text" | "output_text" | "text" => Content::text(take_text(&mut part, "text")),
        "refusal" => Content::text(take_text(&mut part, "refusal")),
        "input_image" => {
            let source = Media::of_url(take_text(&mut part, "image_url"))?;
            Some(Content::Image { source, detail: take(&mut part, "detail") })
        }
        "input_file" => {
            let source = Media::of_url(take_text(&mut part, "file_data").or_else(|| take_text(&mut part, "file_url")))?;
            Some(Content::File { source, name: take_text(&mut part, "filename") })
        }
        kind => return Err(unknown_type("content", kind)),
    })
}

fn read_tools(body: &mut Value, conversation: &mut Conversation) -> Result<(), Untranslatable> {
    for (index, mut tool) in items(take(body, "tools")).into_iter().enumerate() {
        let name = take_text(&mut tool, "name").filter(|_| tool["type"] == "function");
        let name = name
            .ok_or_else(|| unknown_type("a tool", tool["type"].as_str().unwrap_or_default()))
            .map_err(locate("tools", index))?;
        conversation.omit_from(&mut tool, &["defer_loading"]);
        conversation.tools.push(Tool {
            name,
            parameters: Schema::read(&mut tool, "parameters"),
            cache_mark: Value::Null,
        });
    }
    let choice = take(body, "tool_choice");
    if let Some(allowed) = choice["tools"].as_array() {
        conversation.keep_tools(allowed.iter().filter_map(|tool| tool["name"].as_str()));
    }
    conversation.tool_choice = ToolChoice::read(choice.get("mode").unwrap_or(&choice), &choice["name"])?;
    conversation.one_call_at_a_time = take(body, "parallel_tool_calls") == false;
    Ok(())
}
