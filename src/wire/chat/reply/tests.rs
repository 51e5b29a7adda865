use serde_json::{Value, json};

use super::*;
use crate::wire::request::tests::request;

const CHOICES: &str = r#""choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}]"#;

#[test]
fn usage_is_read_in_both_spellings_and_never_fails_an_answer() {
    for (usage, expected) in [
        (r#"{"prompt_tokens":3,"completion_tokens":4,"details":{"input_tokens":9}}"#, Some((3, 4))),
        (r#"{"input_tokens":3,"output_tokens":4,"prompt_tokens":0}"#, Some((3, 4))),
        (r#"{"prompt_tokens":"3","completion_tokens":4.0}"#, Some((3, 4))),
        (r#"{"prompt_tokens":3,"completion_tokens":null}"#, Some((3, 0))),
        (r#"{"prompt_tokens":-1,"completion_tokens":1e999}"#, None),
        ("null", None),
        ("[1]", None),
    ] {
        let summary = check(&format!(r#"{{{CHOICES},"usage":{usage}}}"#)).unwrap();
        assert_eq!(summary.map(|usage| (usage.input, usage.output)), expected, "{usage}");
    }
}

#[test]
fn whatever_javascript_parses_is_an_answer() {
    for body in [
        format!("\n\n {{{CHOICES},\"error\":null}}\r\n"),
        format!(r#"{{"\ud83d":"\ud83d","id":1,"id":2,"message":"ok",{CHOICES}}}"#),
        r#"{"choices":[{"message":{"content":null},"finish_reason":"content_filter","error":null}]}"#.into(),
    ] {
        assert_eq!(check(&body), Ok(None), "{body}");
    }
}

#[test]
fn garbage_in_a_200_is_an_outage() {
    let mut bodies = vec![
        format!("{{{CHOICES}"),
        format!("{{{CHOICES}}},1"),
        format!("[{{{CHOICES}}}]"),
        format!(r#"{{{CHOICES},"choices":null}}"#),
    ];
    bodies.extend(
        ["", "<html>", "null", "{}", r#"{"choices":[]}"#, r#"{"choices":[null]}"#, r#"{"choices":[{}]}"#]
            .map(String::from),
    );
    for reason in ["error", "insufficient_system_resource", "aborted"] {
        bodies.push(format!("{{{}}}", CHOICES.replace("stop", reason)));
    }
    for body in bodies {
        let refusal = check(&body).unwrap_err();
        assert_eq!((refusal.class, refusal.error), (Class::Overloaded, None), "{body}");
    }
}

#[test]
fn an_error_in_a_200_is_classified() {
    for body in [
        r#"{"error":{"code":429,"message":"Slow"}}"#,
        r#"[{"error":{"code":429,"message":"Slow"}}]"#,
        r#"{"choices":[{"message":{"content":"Hal"},"finish_reason":"error","error":{"code":429,"message":"Slow"}}]}"#,
        r#"{"code":429,"message":"Slow"}"#,
    ] {
        let refusal = check(body).unwrap_err();
        assert_eq!(
            (refusal.class, refusal.error),
            (Class::RateLimit, Some(json!({ "code": 429, "message": "Slow" }))),
            "{body}"
        );
    }
}

#[test]
fn empty_answers_and_broken_json_are_not_usable() {
    let call = |arguments: &str| json!({ "content": null, "tool_calls": [{ "function": { "arguments": arguments } }] });
    let is_usable = |answer: &str, wants_json| {
        let format = if wants_json { "json_object" } else { "text" };
        request(json!({ "response_format": { "type": format } })).is_usable(answer).unwrap()
    };
    let usable =
        |message: Value, wants_json| is_usable(&json!({ "choices": [{ "message": message }] }).to_string(), wants_json);
    assert!(usable(json!({ "content": "Hi", "tool_calls": [] }), false));
    assert!(usable(json!({ "content": [{ "type": "text", "text": "Hi" }] }), false));
    assert!(usable(json!({ "content": null, "audio": { "id": "a" } }), false));
    assert!(usable(json!({ "content": "{\"a\": \"b\\n\"}\n" }), true));
    assert!(usable(call("{\"a\":1}"), true) && usable(call(""), false));
    assert!(!usable(json!({ "content": " \n" }), false));
    assert!(!usable(json!({ "content": null, "refusal": "No" }), false));
    assert!(!usable(json!({ "content": "Hi" }), true));
    assert!(!usable(call("{\"a\":"), false));
    assert!(!is_usable("{}", false));
}

#[test]
fn a_filtered_answer_with_no_message_is_filtered() {
    assert_eq!(check(r#"{"choices":[{"finish_reason":"content_filter"}]}"#).unwrap_err().class, Class::Filtered);
}

#[test]
fn an_answer_that_was_cut_short_is_not_cached() {
    for (reason, is_cached) in [("stop", true), ("eos", true), ("length", false), ("content_filter", false)] {
        assert_eq!(request(json!({})).may_cache(&format!("{{{}}}", CHOICES.replace("stop", reason))), is_cached);
    }
}
