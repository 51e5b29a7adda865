//! A conversation's turns as Anthropic's system prompt and messages.

use serde_json::Value;

use super::schema::unsupported;
use crate::wire::json::tree;
use crate::wire::neutral::{Content, Media, Part, Role, Turn, Untranslatable, object};

const IMAGE_TYPES: [&str; 4] = ["image/jpeg", "image/png", "image/gif", "image/webp"];

/// The system prompt's blocks, and the messages. A later system message is lifted into the first, unless
/// `keeps_places`: lifting it changes all that came before.
pub fn write(turns: Vec<Turn>, keeps_places: bool) -> Result<(Vec<Value>, Vec<Value>), Untranslatable> {
    let mut system = Vec::new();
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut turns = turns.into_iter().peekable();
    while let Some(Turn { role, parts }) = turns.next() {
        let blocks = blocks(parts)?;
        let previous = messages.last().map(|(role, _)| *role);
        let role = match role {
            Role::System if previous.is_none() || !keeps_places => {
                system.extend(blocks);
                continue;
            }
            // It may stand only between a question and its answer.
            Role::System
                if previous == Some("user") && turns.peek().is_none_or(|next| next.role == Role::Assistant) =>
            {
                "system"
            }
            Role::System | Role::User => "user",
            Role::Assistant => "assistant",
        };
        match messages.last_mut() {
            Some((_, earlier)) if previous == Some(role) => earlier.extend(blocks),
            _ => messages.push((role, blocks)),
        }
    }
    match messages.last_mut() {
        Some(("assistant", blocks)) => trim_prefill(blocks),
        Some(_) => {}
        None => return Err(unsupported("a conversation with nothing but system or empty messages")),
    }
    let messages = messages.into_iter().map(|(role, mut blocks)| {
        blocks.sort_by_key(|block| block["type"] != "tool_result");
        object([("role", role.into()), ("content", blocks.into())])
    });
    Ok((system, messages.collect()))
}

fn blocks(parts: Vec<Part>) -> Result<Vec<Value>, Untranslatable> {
    parts.into_iter().map(block).collect()
}

fn block(Part { content, cache_mark }: Part) -> Result<Value, Untranslatable> {
    let mut block = match content {
        Content::Thinking(block) => return Ok(block),
        Content::Text(text) => object([("type", "text".into()), ("text", text.into())]),
        Content::Image { source: media, .. } => {
            let source = source(media, &IMAGE_TYPES, "an image that is not a JPEG, PNG, GIF or WebP")?;
            object([("type", "image".into()), ("source", source)])
        }
        Content::File { source: media, name } => {
            let source = source(media, &["application/pdf"], "a file that is not a PDF")?;
            object([("type", "document".into()), ("source", source), ("title", name.into())])
        }
        Content::Call { id, name, arguments } => {
            let input = tree(&arguments).filter(Value::is_object);
            let input = input.ok_or_else(|| unsupported("a tool call whose arguments are not a JSON object"))?;
            object([("type", "tool_use".into()), ("id", id.into()), ("name", name.into()), ("input", input)])
        }
        Content::Result { id, parts } => {
            let content = Some(blocks(parts)?).filter(|blocks| !blocks.is_empty());
            object([("type", "tool_result".into()), ("tool_use_id", id.into()), ("content", content.into())])
        }
    };
    if cache_mark.is_object() {
        block["cache_control"] = cache_mark;
    }
    Ok(block)
}

fn source(media: Media, accepted: &[&str], otherwise: &str) -> Result<Value, Untranslatable> {
    match media {
        Media::Link(url) => Ok(object([("type", "url".into()), ("url", url.into())])),
        Media::Inline { media_type, base64 } if accepted.contains(&media_type.as_str()) => {
            Ok(object([("type", "base64".into()), ("media_type", media_type.into()), ("data", base64.into())]))
        }
        Media::Inline { .. } => Err(unsupported(otherwise)),
    }
}

/// Anthropic continues a final assistant turn, and refuses one that ends in white space.
fn trim_prefill(blocks: &mut [Value]) {
    if let Some(Value::String(text)) = blocks.last_mut().and_then(|block| block.get_mut("text")) {
        text.truncate(text.trim_end().len());
    }
}
