use serde_json::{Value, json};

use super::*;
use crate::policy::prompt_cache::{LIFETIME, Prefix};
use crate::wire::body::Body;
use crate::wire::chat::Chat;
use crate::wire::format::Format;
use crate::wire::gemini::Gemini;
use crate::wire::messages::Messages;
use crate::wire::responses::Responses;
use crate::wire::{Dialect, Request, catalog};

fn text(start: &str, tokens: usize) -> String {
    format!("{start} \"{{[{}", " word".repeat(tokens * 4 / 5))
}

fn request(format: &'static dyn Format, body: &Value) -> Request {
    Request::new(format, Body::parse(body.to_string()).unwrap(), None)
}

fn fingerprint(format: &'static dyn Format, body: &Value) -> Fingerprint {
    Fingerprint::of(&request(format, body)).unwrap()
}

fn chat(messages: &[(&str, &str)]) -> Fingerprint {
    let messages: Vec<_> = messages.iter().map(|(role, text)| json!({ "role": role, "content": text })).collect();
    fingerprint(&Chat, &json!({ "messages": messages }))
}

fn hashes(prefixes: &[Prefix]) -> Vec<u64> {
    prefixes.iter().map(|prefix| prefix.hash).collect()
}

#[test]
fn in_every_format_a_turn_knows_the_one_before_it() {
    let (long, mark) = (text("task", 2000), json!({ "type": "ephemeral" }));
    let call = json!({ "id": "a", "type": "function", "function": { "name": "f", "arguments": "{}" } });
    let formats: [(&'static dyn Format, &str, Value, Vec<Value>); 4] = [
        (
            &Chat,
            "messages",
            json!({ "role": "user", "content": long }),
            vec![json!({ "role": "assistant", "tool_calls": [call] }), json!({ "role": "tool", "content": "1" })],
        ),
        (
            &Responses,
            "input",
            json!({ "role": "user", "content": long }),
            vec![
                json!({ "type": "reasoning", "id": "rs_1" }),
                json!({ "type": "function_call", "call_id": "a", "name": "f", "arguments": "{}" }),
                json!({ "type": "function_call_output", "call_id": "a", "output": "1" }),
            ],
        ),
        (
            &Messages,
            "messages",
            json!({ "role": "user", "content": [{ "type": "text", "text": long, "cache_control": mark }] }),
            vec![json!({ "role": "assistant", "content": "Well?" }), json!({ "role": "user", "content": "Go on" })],
        ),
        (
            &Gemini,
            "contents",
            json!({ "parts": [{ "text": long }] }),
            vec![json!({ "parts": [{ "text": "Well?" }], "role": "model" }), json!({ "parts": [{ "text": "On" }] })],
        ),
    ];
    for (format, field, first, step) in formats {
        let mut items = vec![first];
        let mut before = fingerprint(format, &json!({ field: items }));
        assert!(before.earlier_turns.is_empty());
        for _ in 0..70 {
            items.extend(step.clone());
            let next = fingerprint(format, &json!({ field: items }));
            assert_eq!((next.earlier_turns[0].hash, next.opening), (before.turn.hash, before.opening), "{field}");
            assert!(hashes(&next.prefixes).contains(&before.whole().hash) && next.prefixes.len() <= 64);
            before = next;
        }
    }
}

#[test]
fn a_mark_that_moves_changes_no_hash() {
    let long = text("task", 2000);
    let mark = json!({ "type": "ephemeral", "ttl": "1h" });
    let content = json!([{ "type": "text", "cache_control": mark, "text": long }]);
    let marked = fingerprint(&Messages, &json!({ "messages": [{ "role": "user", "content": content }] }));
    let plain = chat(&[("user", &long)]);
    assert_eq!(hashes(&marked.prefixes), hashes(&plain.prefixes));
    assert_eq!((marked.has_marks, marked.lifetime.as_secs()), (true, 3600));
    assert_eq!((plain.has_marks, plain.lifetime), (false, LIFETIME));
}

#[test]
fn prompts_that_share_their_examples_are_not_turns_of_one_conversation() {
    let rules = text("rules", 2000);
    let ask = |question| chat(&[("system", &rules), ("user", "1+1"), ("assistant", "2"), ("user", question)]);
    let (one, other) = (ask("2+2"), ask("3+3"));
    assert_eq!(one.prefixes[..3], other.prefixes[..3]);
    assert_ne!(one.whole().hash, other.whole().hash);
    assert!(!hashes(&other.earlier_turns).contains(&one.turn.hash));
}

#[test]
fn context_that_only_the_last_message_has_does_not_end_a_conversation() {
    let task = text("task", 2000);
    let second = chat(&[("user", &task), ("assistant", "a"), ("user", "It is noon. b")]);
    let third = chat(&[("user", &task), ("assistant", "a"), ("user", "b"), ("assistant", "c"), ("user", "It is late")]);
    assert_eq!(third.earlier_turns[0].hash, second.turn.hash);
}

#[test]
fn a_photo_weighs_what_it_costs_and_a_short_prompt_has_no_fingerprint() {
    let photo = json!({ "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{}", "A".repeat(1 << 18)) } });
    let messages =
        json!([{ "role": "system", "content": text("rules", 8000) }, { "role": "user", "content": [photo] }]);
    let tokens = fingerprint(&Chat, &json!({ "messages": messages })).prefixes[0].tokens;
    assert!((7900..8100).contains(&tokens), "{tokens}");
    assert!(!Fingerprint::is_wanted_for(&request(&Chat, &json!({ "messages": [{ "content": text("", 900) }] }))));
}

#[test]
fn marks_fall_on_the_last_tool_and_on_blocks_but_never_on_thinking() {
    let schema = json!({ "type": "object", "properties": { "type": { "type": "string" } } });
    let body = json!({
        "system": [{ "type": "text", "text": "rules" }],
        "messages": [
            { "role": "assistant", "content": [{ "type": "thinking", "thinking": "Hm", "signature": "s" }] },
            { "role": "user", "content": [{ "type": "tool_result", "content": [{ "type": "text", "text": "1" }] }] },
        ],
        "tools": [{ "name": "f", "description": text("f", 2000) }, { "name": "g", "input_schema": schema }],
    });
    let bytes = body.to_string().into_bytes();
    let markable = Markable::of(&bytes).unwrap();
    assert_eq!(markable.prefixes.len(), 3);
    let marked = markable.mark(&bytes, &[0, 1, 2]);
    let mut expected = body;
    for pointer in ["/tools/1", "/system/0", "/messages/1/content/0"] {
        expected.pointer_mut(pointer).unwrap()["cache_control"] = json!({ "type": "ephemeral" });
    }
    assert_eq!(serde_json::from_slice::<Value>(&marked).unwrap(), expected);
    assert!(Markable::of(&marked).is_none());
}

#[test]
fn only_a_request_that_was_translated_for_claude_gets_marks() {
    let body = json!({ "max_tokens": 9, "messages": [{ "role": "user", "content": text("task", 2000) }] });
    for (host, format, caching, is_marked) in [
        ("api.anthropic.com", &Chat as &'static dyn Format, Caching::ByMark { is_translated: true }, true),
        ("api.anthropic.com", &Messages, Caching::ByMark { is_translated: false }, false),
        ("api.openai.com", &Messages, Caching::Automatic { counts_reads: true }, false),
        ("localhost", &Chat, Caching::Automatic { counts_reads: false }, false),
    ] {
        let (dialect, request) =
            (Dialect::new(None, catalog::by_host(host), Default::default()), request(format, &body));
        assert_eq!(Caching::of(&dialect, &request, Some("m")), caching, "{host}");
        assert_eq!(Markable::is_wanted_for(&dialect.prepare(&request, Some("m")).unwrap()), is_marked, "{host}");
    }
}

#[test]
fn only_the_usage_of_an_answer_can_mention_a_cache() {
    assert!(mentions_cache(r#"{"usage":{"prompt_tokens_details":{"cached_tokens":0}}}"#));
    assert!(!mentions_cache(r#"{"choices":[{"text":"a cache"}],"usage":{"prompt_tokens":1}}"#));
}
