//! What an SDK is told when no provider has answered: in its own format, so that it reads it as it would any reply.

use serde_json::{Map, Value, json};

use super::body::Body;
use super::chat::Chat;
use super::format::{ErrorReport, Format};
use super::framing::Framing;
use super::json::{Raw, rewrite, tree};
use super::neutral::FALLBACK_ID;
use super::sdk::format_at;
use super::translation::translate_whole;

/// `error` is JSON with `status`, `code`, `message` and the provider's own `error`.
pub fn error_body(url: &str, error: &str) -> String {
    write_error(format_at(url).0, error).to_string()
}

/// The same, as the last event of a stream.
pub fn error_event(url: &str, error: &str) -> String {
    let format = format_at(url).0;
    let (mut event, mut output) = (write_error(format, error), String::new());
    event["type"] = "error".into();
    format.answers().map_or(Framing::List, Framing::Events).write(&event.to_string(), &mut output);
    output
}

fn write_error(format: &dyn Format, error: &str) -> Value {
    let error = tree(error).unwrap_or(json!({}));
    format.write_error(&ErrorReport {
        status: error["status"].as_u64().and_then(|status| status.try_into().ok()).unwrap_or(502),
        code: error["code"].as_str().unwrap_or_default(),
        message: error["message"].as_str().unwrap_or_default(),
        own: error["error"].as_object().cloned().unwrap_or_else(Map::new),
    })
}

/// A fallback is written for Chat Completions. So in any other request, `messages` becomes the text of each turn.
pub fn fallback_request(url: &str, request: String) -> String {
    let (format, in_url) = format_at(url);
    let Some([instructions, turns]) = format.prompt_fields() else { return request };
    let Some(mut fields @ Value::Object(_)) = tree(&request) else { return request };
    let mut messages = vec![json!({ "role": "system", "content": text_of(&fields[instructions]) })];
    for turn in fields[turns].as_array().map_or(std::slice::from_ref(&fields[turns]), Vec::as_slice) {
        let role = match turn["role"].as_str() {
            Some("model") => "assistant",
            role => role.unwrap_or("user"),
        };
        if turn["type"].is_null() || turn["type"] == "message" {
            messages.push(json!({ "role": role, "content": text_of(turn) }));
        }
    }
    messages.retain(|message| message["content"] != "");
    fields["messages"] = messages.into();
    if let Some(model) = in_url.model {
        fields["model"] = model.into();
    }
    fields.to_string()
}

/// Of a string, a list of parts, or a turn that holds either.
fn text_of(value: &Value) -> String {
    match value.get("content").or(value.get("parts")).unwrap_or(value) {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let said = parts.iter().filter(|part| part["thought"] != true);
            said.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        _ => String::new(),
    }
}

/// The body of the reply to `request`, and whether that is a stream. `answer` is a chat completion from a fallback,
/// or is in the caller's format already.
pub fn stand_in(url: &str, request: String, answer: &str) -> Result<(String, bool), String> {
    let ((format, in_url), request) = (format_at(url), Body::parse(request)?);
    let Some(answers) = format.answers() else { return Ok((answer.into(), false)) };
    let answer = if format.name() != Chat.name() && Raw(answer).get("choices").is_some() {
        let completion = rewrite(Raw(answer), &[], &[("id", &format!("\"{FALLBACK_ID}\""))]);
        translate_whole(&completion, &Chat, format, &request).map_err(|refusal| refusal.message)?
    } else {
        answer.into()
    };
    if in_url.is_stream || request.field("stream") == Some("true") {
        return Ok((Framing::Events(answers).whole(&answers.events_of(&answer)), true));
    }
    Ok((answer, false))
}
