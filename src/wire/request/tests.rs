use serde_json::{Value, json};

use super::*;
use crate::wire::body::{MAX_DEPTH, MAX_REQUEST_BYTES};

/// Unchecked, so that a test can give only the fields that it is about.
pub fn request(value: Value) -> Request {
    whole(&value.to_string()).unwrap()
}

fn whole(json: &str) -> Result<Request, String> {
    Ok(Request::new(&Chat, Body::parse(json.into())?, None))
}

#[test]
fn half_an_emoji_becomes_a_replacement_character() {
    let request = whole(r#"{"a":"\ud83d|\ude00|\ud83d\ud83d\ude00|\\ud83d","\uD83D":2,"model":"m"}"#).unwrap();
    let parsed: Value = serde_json::from_str(request.json()).unwrap();
    assert_eq!(parsed, json!({ "a": "\u{fffd}|\u{fffd}|\u{fffd}😀|\\ud83d", "\u{fffd}": 2, "model": "m" }));
    assert_eq!((request.field("\u{fffd}"), request.model()), (Some("2"), Some("m")));
}

#[test]
fn white_space_a_bom_escapes_and_repeats_read_as_in_javascript() {
    let request = whole("\u{feff}{\r\n \"model\" : \"a\",\"stream\" : true , \"model\": \"x\\/y\"\r\n}\n").unwrap();
    assert_eq!((request.model(), request.is_stream()), (Some("x/y"), true));
}

#[test]
fn what_is_not_an_object_is_refused_without_being_quoted() {
    for json in ["", "null", "[\"secret\"]", "\"secret\"", "{\"secret\":", "{\"secret", "{\"a\":1]", "{}{}", "{\"a\\"] {
        assert_eq!(whole(json).unwrap_err(), "the request must be an object that has messages or an input", "{json}");
    }
}

#[test]
fn nesting_and_size_are_limited() {
    let nested = |depth: usize| whole(&format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1)));
    assert!(serde_json::from_str::<Value>(nested(MAX_DEPTH).unwrap().json()).is_ok());
    assert!(nested(MAX_DEPTH + 1).unwrap_err().contains("100 levels"));
    let too_large = whole(&" ".repeat(MAX_REQUEST_BYTES + 1));
    assert!(too_large.unwrap_err().contains("64 MiB"));
}

#[test]
fn the_token_cap_is_found_under_each_name() {
    for (fields, cap) in [
        (json!({ "max_tokens": 5 }), Some(5)),
        (json!({ "max_tokens": 5, "max_completion_tokens": 7 }), Some(7)),
        (json!({ "max_completion_tokens": null, "max_output_tokens": 1e12 }), Some(u32::MAX)),
        (json!({ "max_tokens": -1 }), None),
    ] {
        assert_eq!(request(fields).max_output(), cap);
    }
}

#[test]
fn json_and_forced_tool_calls_demand_structure() {
    for (fields, wants_json, demands) in [
        (json!({ "response_format": { "type": "json_object" } }), true, true),
        (json!({ "response_format": { "json_schema": {}, "type": "json_schema" } }), true, true),
        (json!({ "response_format": { "type": "text" }, "tool_choice": "auto" }), false, false),
        (json!({ "tool_choice": "required" }), false, true),
        (json!({ "tool_choice": { "type": "function", "function": { "name": "f" } } }), false, true),
        (json!({ "tool_choice": { "type": "allowed_tools", "allowed_tools": { "mode": "auto" } } }), false, false),
        (json!({ "function_call": { "name": "f" } }), false, true),
    ] {
        let request = request(fields);
        assert_eq!(
            (Chat.demand(request.body()) == Demand::Json, !request.takes_prose()),
            (wants_json, demands),
            "{}",
            request.json()
        );
    }
}

#[test]
fn a_chat_needs_a_message() {
    for json in ["{}", r#"{"messages":"hi"}"#, r#"{"messages":[ ]}"#] {
        assert!(Request::chat(json.into()).is_err(), "{json}");
    }
    assert!(Request::chat(r#"{"messages":[{}]}"#.into()).is_ok());
}

#[test]
fn the_quick_estimate_follows_the_script_and_ignores_base64() {
    let tokens = |content: Value| {
        request(json!({ "messages": [{ "content": content }], "user": "x".repeat(900) })).prompt_tokens()
    };
    let image = json!([{ "image_url": { "url": format!("data:image/png;base64,{}", "A".repeat(500_000)) } }]);
    assert!((1000..1010).contains(&tokens("word".repeat(1000).into())));
    assert!((990..1010).contains(&tokens("字".repeat(1000).into())));
    assert!((800..820).contains(&tokens(image)));
}
