//! A Messages request as a conversation.

use serde_json::Value;

use crate::wire::neutral::*;

/// Fields that only tune cost, speed or style.
const TUNING: [&str; 7] =
    ["top_k", "metadata", "service_tier", "speed", "cache_control", "context_management", "diagnostics"];

pub fn request(mut body: Value) -> Result<Conversation, Untranslatable> {
    let mut conversation = Conversation::default();
    let system = read_blocks(take(&mut body, "system"), &mut conversation)?;
    conversation.push(Role::System, system);
    for (index, mut message) in items(take(&mut body, "messages")).into_iter().enumerate() {
        let role = match message["role"].as_str() {
            Some("assistant") => Role::Assistant,
            Some("system") => Role::System,
            _ => Role::User,
        };
        let parts = read_blocks(take(&mut message, "content"), &mut conversation).map_err(locate("messages", index))?;
        conversation.push(role, parts);
    }
    // Claude would carry on with it, where others would answer it.
    if conversation.turns.last().is_some_and(|turn| turn.role == Role::Assistant) {
        return Err(untranslatable("a last message that starts the answer"));
    }
    read_tools(&mut body, &mut conversation)?;
    let (mut config, thinking) = (take(&mut body, "output_config"), take(&mut body, "thinking"));
    for mut format in [take(&mut body, "output_format"), take(&mut config, "format")] {
        if format.is_object() {
            format["strict"] = true.into();
            conversation.output = Output::read(&format["type"].clone(), &mut format)?;
        }
    }
    conversation.effort = take_text(&mut config, "effort").or_else(|| effort_for(&thinking).map(String::from));
    conversation.omit_from(&mut config, &["task_budget"]);
    conversation.max_tokens = take(&mut body, "max_tokens").as_u64();
    conversation.stop =
        items(take(&mut body, "stop_sequences")).iter().filter_map(Value::as_str).map(String::from).collect();
    conversation.read_sampling(&mut body);
    conversation.omit_from(&mut body, &TUNING);
    conversation.read_rest(config, |_| false)?;
    conversation.read_rest(body, |_| false)?;
    Ok(conversation)
}

fn effort_for(thinking: &Value) -> Option<&'static str> {
    match thinking["budget_tokens"].as_u64()? {
        ..4096 => Some("low"),
        4096..16_384 => Some("medium"),
        _ => Some("high"),
    }
}

/// The recursion is bounded by the request's limit on nesting.
fn read_blocks(content: Value, conversation: &mut Conversation) -> Result<Vec<Part>, Untranslatable> {
    let mut parts = Vec::new();
    for mut block in items(content) {
        let cache_mark = take(&mut block, "cache_control");
        parts.extend(read_block(block, conversation)?.map(|content| Part { content, cache_mark }));
    }
    Ok(parts)
}

fn read_block(mut block: Value, conversation: &mut Conversation) -> Result<Option<Content>, Untranslatable> {
    if let Value::String(text) = block {
        return Ok(Content::text(Some(text)));
    }
    Ok(match take_text(&mut block, "type").unwrap_or_default().as_str() {
        "text" => Content::text(take_text(&mut block, "text")),
        "thinking" | "redacted_thinking" => {
            conversation.omit("thinking");
            None
        }
        "image" => Some(Content::Image { source: read_source(take(&mut block, "source"))?, detail: Value::Null }),
        "document" => read_document(block, conversation)?,
        "tool_use" => {
            Some(Content::call(take_text(&mut block, "id"), take_text(&mut block, "name"), take(&mut block, "input"))?)
        }
        "tool_result" => {
            let mut parts = read_blocks(take(&mut block, "content"), conversation)?;
            // Other formats have no flag for it.
            if block["is_error"] == true {
                parts.insert(0, Content::Text("The tool failed.".into()).into());
            }
            Some(Content::Result { id: take_text(&mut block, "tool_use_id").unwrap_or_default(), parts })
        }
        kind => return Err(unknown_type("a block", kind)),
    })
}

fn read_document(mut block: Value, conversation: &mut Conversation) -> Result<Option<Content>, Untranslatable> {
    if block["citations"]["enabled"] == true {
        return Err(untranslatable("a document with citations"));
    }
    let (mut source, name) = (take(&mut block, "source"), take_text(&mut block, "title"));
    if source["type"] == "text" {
        let texts = [name, take_text(&mut block, "context"), take_text(&mut source, "data")];
        return Ok(Content::text(Some(texts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))));
    }
    conversation.omit_from(&mut block, &["context"]);
    Ok(Some(Content::File { source: read_source(source)?, name }))
}

fn read_source(mut source: Value) -> Result<Media, Untranslatable> {
    match (take_text(&mut source, "media_type"), take_text(&mut source, "data")) {
        (Some(media_type), Some(base64)) => Ok(Media::Inline { media_type, base64 }),
        _ => Media::of_url(take_text(&mut source, "url")),
    }
}

fn read_tools(body: &mut Value, conversation: &mut Conversation) -> Result<(), Untranslatable> {
    for (index, mut tool) in items(take(body, "tools")).into_iter().enumerate() {
        let name = take_text(&mut tool, "name").filter(|_| tool["input_schema"].is_object());
        let name = name
            .ok_or_else(|| unknown_type("a tool", tool["type"].as_str().unwrap_or_default()))
            .map_err(locate("tools", index))?;
        conversation.omit_from(&mut tool, &["input_examples", "defer_loading"]);
        let parameters = Schema::read(&mut tool, "input_schema");
        conversation.tools.push(Tool { name, parameters, cache_mark: take(&mut tool, "cache_control") });
    }
    let choice = take(body, "tool_choice");
    conversation.tool_choice = ToolChoice::read(&choice["type"], &choice["name"])?;
    conversation.one_call_at_a_time = choice["disable_parallel_tool_use"] == true;
    Ok(())
}
