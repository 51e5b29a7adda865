//! OpenAI's messages as Anthropic's system prompt and turns.
//!
//! Anthropic refuses much that OpenAI takes: empty text, tool results spread over several messages, an id used twice.

use serde_json::{Value, json};

use super::values::{items, object, take, unsupported};
use crate::wire::{catalog::ToolIds, format::Untranslatable, json::tree};

const IMAGE_TYPES: [&str; 4] = ["image/jpeg", "image/png", "image/gif", "image/webp"];

/// The system prompt's blocks, and the messages.
pub(super) fn translate(mut messages: Vec<Value>) -> Result<(Vec<Value>, Vec<Value>), Untranslatable> {
    ToolIds::Word.apply(&mut messages);
    let mut system = Vec::new();
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut last_role = "";
    for (index, mut message) in messages.into_iter().enumerate() {
        let locate = |Untranslatable(why)| Untranslatable(format!("messages[{index}]: {why}"));
        let (role, blocks) = translate_message(&mut message).map_err(locate)?;
        if role == "system" {
            system.extend(blocks);
            continue;
        }
        last_role = role;
        match turns.last_mut() {
            Some((previous, earlier)) if *previous == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => turns.push((role, blocks)),
        }
    }
    match turns.last_mut() {
        // With an empty question left out, Claude would carry on with its own last answer.
        Some(("assistant", _)) if last_role == "user" => return Err(unsupported("an empty last message")),
        Some(("assistant", blocks)) => trim_prefill(blocks),
        Some(_) => {}
        None => return Err(unsupported("a conversation with nothing but system or empty messages")),
    }
    let turns = turns.into_iter().map(|(role, mut blocks)| {
        blocks.sort_by_key(|block| block["type"] != "tool_result");
        object([("role", role.into()), ("content", blocks.into())])
    });
    Ok((system, turns.collect()))
}

fn translate_message(message: &mut Value) -> Result<(&'static str, Vec<Value>), Untranslatable> {
    let mut blocks = Vec::new();
    for part in items(take(message, "content")) {
        blocks.extend(block(part)?);
    }
    match message["role"].as_str().unwrap_or_default() {
        "system" | "developer" if blocks.iter().all(|block| block["type"] == "text") => Ok(("system", blocks)),
        "system" | "developer" => Err(unsupported("a system message that is not text")),
        "user" => {
            // In a group chat, the name is all that tells the speakers apart.
            if let Some(name) = message["name"].as_str().filter(|_| !blocks.is_empty()) {
                blocks.insert(0, json!({ "type": "text", "text": format!("{name}:") }));
            }
            Ok(("user", blocks))
        }
        "assistant" if message["function_call"].is_object() => Err(unsupported("function_call; use tool_calls")),
        "assistant" if message["audio"].is_object() => Err(unsupported("audio")),
        "assistant" => {
            let mut all = items(take(message, "thinking_blocks"));
            all.extend(blocks);
            all.extend(text_block(take(message, "refusal")));
            for call in items(take(message, "tool_calls")) {
                all.push(tool_use(call)?);
            }
            Ok(("assistant", all))
        }
        "tool" => {
            let result = object([
                ("type", "tool_result".into()),
                ("tool_use_id", take(message, "tool_call_id")),
                ("content", (!blocks.is_empty()).then_some(blocks).into()),
            ]);
            Ok(("user", vec![result]))
        }
        _ => Err(unsupported("a role other than system, developer, user, assistant and tool")),
    }
}

fn block(mut part: Value) -> Result<Option<Value>, Untranslatable> {
    let mut block = match part["type"].as_str() {
        None if part.is_string() => return Ok(text_block(part)),
        Some("text") => text_block(take(&mut part, "text")),
        Some("refusal") => text_block(take(&mut part, "refusal")),
        Some("image_url") => Some(image(take(&mut part, "image_url"))?),
        Some("file") => Some(document(take(&mut part, "file"))?),
        Some("input_audio") => return Err(unsupported("audio")),
        _ => return Err(unsupported("content other than text, images and PDF files")),
    };
    if let (Some(block), marker @ Value::Object(_)) = (&mut block, take(&mut part, "cache_control")) {
        block["cache_control"] = marker;
    }
    Ok(block)
}

fn text_block(text: Value) -> Option<Value> {
    (!text.as_str()?.trim().is_empty()).then(|| object([("type", "text".into()), ("text", text)]))
}

fn image(image: Value) -> Result<Value, Untranslatable> {
    let url = image["url"].as_str().or(image.as_str()).unwrap_or_default();
    let is_remote = url.get(..4).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http"));
    let source = if is_remote { Some(json!({ "type": "url", "url": url })) } else { inline_source(url, &IMAGE_TYPES) };
    let source =
        source.ok_or_else(|| unsupported("an image that is neither a link nor base64 of a JPEG, PNG, GIF or WebP"))?;
    Ok(object([("type", "image".into()), ("source", source)]))
}

fn document(mut file: Value) -> Result<Value, Untranslatable> {
    let source = file["file_data"].as_str().and_then(|url| inline_source(url, &["application/pdf"]));
    let source = source.ok_or_else(|| unsupported("a file that is not a PDF in a base64 data: URL"))?;
    Ok(object([("type", "document".into()), ("source", source), ("title", take(&mut file, "filename"))]))
}

fn inline_source(url: &str, accepted: &[&str]) -> Option<Value> {
    let (header, data) = url.strip_prefix("data:")?.split_once(',')?;
    let media_type = header.strip_suffix(";base64")?.split(';').next()?.to_ascii_lowercase().replace("/jpg", "/jpeg");
    accepted.contains(&media_type.as_str()).then(|| json!({ "type": "base64", "media_type": media_type, "data": data }))
}

fn tool_use(mut call: Value) -> Result<Value, Untranslatable> {
    let mut function = take(&mut call, "function");
    let input = match take(&mut function, "arguments") {
        Value::String(text) if !text.trim().is_empty() => tree(&text).unwrap_or_default(),
        Value::String(_) | Value::Null => json!({}),
        parsed => parsed,
    };
    if !function.is_object() || !input.is_object() {
        return Err(unsupported("a tool call whose arguments are not a JSON object"));
    }
    let (id, name) = (take(&mut call, "id"), take(&mut function, "name"));
    Ok(object([("type", "tool_use".into()), ("id", id), ("name", name), ("input", input)]))
}

/// Anthropic continues a final assistant turn, and refuses one that ends in white space.
fn trim_prefill(blocks: &mut [Value]) {
    if let Some(Value::String(text)) = blocks.last_mut().and_then(|block| block.get_mut("text")) {
        text.truncate(text.trim_end().len());
    }
}
