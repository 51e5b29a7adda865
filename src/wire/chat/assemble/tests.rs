use serde_json::{Value, json};

use super::*;
use crate::wire::chat::events::Events;
use crate::wire::format::EventKind;
use crate::wire::format::EventReader;

fn assemble(chunks: impl IntoIterator<Item = impl ToString>) -> Value {
    let mut assembler = ChunkAssembler::default();
    chunks.into_iter().for_each(|chunk| assembler.push(&chunk.to_string()));
    serde_json::from_str(&assembler.finish()).unwrap()
}

fn message(deltas: impl IntoIterator<Item = impl std::fmt::Display>) -> Value {
    assemble(deltas.into_iter().map(|delta| format!(r#"{{"choices":[{{"delta":{delta}}}]}}"#)))["choices"][0]["message"]
        .take()
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
}

#[test]
fn choices_logprobs_usage_and_unknown_fields_come_together() {
    let completion = assemble([
        json!({ "id": "", "created": 0, "choices": [], "prompt_filter_results": [1] }),
        json!({ "id": "c", "created": 7, "object": "chat.completion.chunk", "obfuscation": "zz", "usage": null, "choices": [
            { "delta": { "content": "B" }, "index": 1 },
            { "index": 0, "delta": { "role": "assistant", "content": "A", "mood": "calm" }, "logprobs": { "content": [1] } },
        ] }),
        json!({ "choices": [{ "index": 0, "delta": { "role": "assistant", "content": "a" }, "logprobs": { "content": [2] } }] }),
        json!({ "choices": [{ "index": 0, "delta": { "content": null }, "logprobs": null, "finish_reason": "stop" }] }),
        json!({ "id": "", "created": 0, "choices": [{ "index": 0, "finish_reason": null }], "usage": { "total_tokens": 3 } }),
    ]);
    let first = json!({ "role": "assistant", "content": "Aa", "mood": "calm" });
    assert_eq!(
        completion,
        json!({
            "id": "c", "created": 7, "object": "chat.completion", "prompt_filter_results": [1], "usage": { "total_tokens": 3 },
            "choices": [
                { "index": 0, "message": first, "logprobs": { "content": [1, 2] }, "finish_reason": "stop" },
                { "index": 1, "message": { "role": "assistant", "content": "B" }, "finish_reason": null },
            ],
        })
    );
}

#[test]
fn groqs_usage_becomes_the_completions() {
    let completion =
        assemble([json!({ "x_groq": { "id": "r" } }), json!({ "x_groq": { "usage": { "total_tokens": 3 } } })]);
    assert_eq!((&completion["usage"]["total_tokens"], &completion["x_groq"]["id"]), (&json!(3), &json!("r")));
}

#[test]
fn an_emoji_split_across_chunks_comes_out_whole() {
    assert_eq!(message([r#"{"content":"\"\ud83d"}"#, r#"{"content":"\ude00\n"}"#])["content"], "\"😀\n");
}

#[test]
fn reasoning_refusals_and_audio_are_joined() {
    let delta = json!({ "reasoning_content": "a", "reasoning": "b", "refusal": "c", "audio": { "id": "i", "transcript": "d" } });
    assert_eq!(
        message([&delta, &delta]),
        json!({
            "role": "assistant", "content": null, "reasoning_content": "aa", "reasoning": "bb", "refusal": "cc",
            "audio": { "id": "i", "transcript": "dd" },
        })
    );
    let parts =
        message([json!({ "content": "" }), json!({ "content": [{ "type": "thinking" }] }), json!({ "content": "Hi" })]);
    assert_eq!(parts["content"], json!([{ "type": "thinking" }, { "type": "text", "text": "Hi" }]));
}

#[test]
fn interleaved_tool_calls_are_joined_by_index() {
    let deltas = [
        json!({ "index": 0, "id": "a", "function": { "name": "f", "arguments": "" } }),
        json!({ "index": 4_000_000_000u64, "id": "b", "type": "function", "function": { "name": "g", "arguments": "[" } }),
        json!({ "index": 0, "id": "a", "function": { "name": "f", "arguments": "{}" } }),
        json!({ "index": 4_000_000_000u64, "id": "", "type": null, "function": { "name": "", "arguments": "]" } }),
    ];
    assert_eq!(
        message(deltas.map(|call| json!({ "tool_calls": [call] })))["tool_calls"],
        json!([call("a", "f", "{}"), call("b", "g", "[]")])
    );
}

#[test]
fn tool_calls_without_an_index_of_their_own_stay_apart() {
    for (ids, index) in [(["a", "b"], json!(null)), (["", ""], json!(null)), (["a", "b"], json!(0))] {
        let deltas = [call(ids[0], "f", "{}"), call(ids[1], "f", "["), json!({ "function": { "arguments": "]" } })]
            .map(|mut call| {
                if !index.is_null() {
                    call["index"] = index.clone();
                }
                json!({ "tool_calls": [call] })
            });
        assert_eq!(
            message(deltas)["tool_calls"],
            json!([call(ids[0], "f", "{}"), call(ids[1], "f", "[]")]),
            "{ids:?} {index}"
        );
    }
}

#[test]
fn a_completion_survives_the_trip_through_chunks() {
    let mut signed = call("b", "g", "{\"a\":\n1}");
    signed["extra_content"] = json!({ "google": { "thought_signature": "s" } });
    let text = json!({ "role": "assistant", "content": "Hi\n", "refusal": null, "annotations": [], "tool_calls": [] });
    let calls = json!({ "role": "assistant", "content": null, "tool_calls": [call("a", "f", "{}"), signed] });
    let completion = json!({
        "id": "c", "object": "chat.completion", "created": 7, "usage": { "prompt_tokens": 1 }, "extra": [{}], "nothing": null,
        "choices": [
            { "index": 0, "message": text, "logprobs": { "content": [{ "token": "Hi" }], "refusal": null }, "finish_reason": "length" },
            { "index": 1, "message": calls, "logprobs": null, "finish_reason": "tool_calls" },
        ],
    });
    let chunks = chunks_from_completion(&format!("{completion:#}"));
    let mut reader = Events::default();
    for chunk in &chunks {
        assert_eq!(reader.judge(chunk), EventKind::Content);
        assert!(chunk.contains("chat.completion.chunk") && !chunk.contains('\n'));
    }
    assert!(reader.is_complete());
    assert_eq!(assemble(chunks), completion);
}

#[test]
fn reasoning_that_came_in_pieces_is_joined_with_its_signature() {
    let details = [
        json!({ "type": "reasoning.text", "index": 0, "text": "Let me " }),
        json!({ "type": "reasoning.text", "index": 0, "text": "see" }),
        json!({ "type": "reasoning.text", "index": 0, "signature": "s" }),
        json!({ "type": "reasoning.encrypted", "index": 0, "data": "a" }),
        json!({ "type": "reasoning.encrypted", "index": 0, "data": "b" }),
    ];
    let whole = json!({ "type": "reasoning.text", "index": 0, "text": "Let me see", "signature": "s" });
    let joined = message(details.iter().map(|piece| json!({ "reasoning_details": [piece] })));
    assert_eq!(joined["reasoning_details"], json!([whole, details[3], details[4]]));

    let thinking = |text| json!({ "type": "thinking", "thinking": [{ "type": "text", "text": text }] });
    let joined =
        message([json!([thinking("A")]), json!([thinking("B")]), json!("Hi")].map(|it| json!({ "content": it })));
    assert_eq!(joined["content"], json!([thinking("AB"), { "type": "text", "text": "Hi" }]));
}
