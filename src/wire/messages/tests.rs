use serde_json::{Value, json};

use crate::wire::classify::Class;
use crate::wire::{Dialect, Prepared, Request, StreamError, StreamReader, Untranslatable, catalog};

fn prepare(fields: Value) -> Result<Prepared, Untranslatable> {
    let mut body = json!({ "model": "claude-haiku-4-5", "messages": [{ "role": "user", "content": "Hi" }] });
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let dialect = Dialect::new(None, catalog::by_name("anthropic").unwrap(), Default::default());
    dialect.prepare(&Request::chat(body.to_string()).unwrap(), None)
}

fn translate(fields: Value) -> Result<Value, Untranslatable> {
    prepare(fields).map(|prepared| serde_json::from_slice(&prepared.body).unwrap())
}

fn completion(reply: &str) -> Option<String> {
    prepare(json!({})).unwrap().reader.answer(reply.into()).ok().map(|answer| answer.json)
}

fn sent(fields: Value) -> Value {
    translate(fields).unwrap()
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn call(id: &str, arguments: &str) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": "find", "arguments": arguments } })
}

fn asking(part: Value) -> Value {
    json!({ "messages": [{ "role": "user", "content": [part] }] })
}

fn with_schema(schema: Value) -> Value {
    json!({ "response_format": { "type": "json_schema", "json_schema": { "name": "a", "schema": schema } } })
}

#[test]
fn settings_are_mapped_and_neutral_ones_left_out() {
    let body = sent(json!({
        "messages": [{ "role": "system", "content": "A" }, { "role": "user", "content": "B", "name": "Ann" }, { "role": "developer", "content": "C" }],
        "max_completion_tokens": 50, "stop": "END", "user": "u1", "stream": true, "top_k": 5,
        "n": 1, "presence_penalty": 0, "seed": 4, "store": true, "metadata": { "a": "b" }, "stream_options": {}, "tools": [],
    }));
    let expected = json!({
        "model": "claude-haiku-4-5", "system": [text("A"), text("C")],
        "messages": [{ "role": "user", "content": [text("Ann:"), text("B")] }],
        "max_tokens": 50, "stop_sequences": ["END"], "metadata": { "user_id": "u1" }, "stream": true, "top_k": 5,
    });
    assert_eq!(body, expected);
    assert_eq!(sent(json!({}))["max_tokens"], 8192);
}

#[test]
fn sampling_and_effort_go_only_to_models_that_take_them() {
    for (model, temperature, effort) in [
        ("claude-3-7-sonnet-20250219", Some(0.2), None),
        ("claude-sonnet-4-20250514", Some(0.2), None),
        ("claude-opus-4-6", Some(0.2), Some("low")),
        ("claude-opus-4-7", None, Some("low")),
        ("claude-sonnet-5", None, Some("low")),
        ("deepseek-chat", Some(0.2), None),
    ] {
        let body = sent(json!({ "model": model, "temperature": 0.2, "top_p": 0.9, "reasoning_effort": "minimal" }));
        assert_eq!(
            (body["temperature"].as_f64(), body["output_config"]["effort"].as_str()),
            (temperature, effort),
            "{model}"
        );
        assert!(body.get("top_p").is_none());
    }
    assert_eq!(sent(json!({ "temperature": 1.7 }))["temperature"], 1);
    assert_eq!(sent(json!({ "temperature": 1, "top_p": 0.5 }))["top_p"], 0.5);
}

#[test]
fn tools_and_each_tool_choice_are_mapped() {
    let tools = json!([{ "type": "function", "function": { "name": "find", "description": "Finds" } }]);
    for (choice, expected) in [
        (json!(null), json!({ "type": "auto", "disable_parallel_tool_use": true })),
        (json!("none"), json!({ "type": "none" })),
        (json!("required"), json!({ "type": "any", "disable_parallel_tool_use": true })),
        (tools[0].clone(), json!({ "type": "tool", "name": "find", "disable_parallel_tool_use": true })),
    ] {
        let body = sent(json!({ "tools": tools, "tool_choice": choice, "parallel_tool_calls": false }));
        assert_eq!(body["tool_choice"], expected);
        let schema = json!({ "type": "object", "properties": {} });
        assert_eq!(body["tools"], json!([{ "name": "find", "description": "Finds", "input_schema": schema }]));
    }
}

#[test]
fn tool_results_come_first_in_one_user_message_with_valid_unique_ids() {
    let body = sent(json!({ "messages": [
        { "role": "user", "content": "Hi" },
        { "role": "assistant", "content": "", "tool_calls": [call("a", "{\"n\":1}"), call("find:0", "")] },
        { "role": "tool", "tool_call_id": "a", "content": "one" },
        { "role": "user", "content": "Well?" },
        { "role": "tool", "tool_call_id": "find:0", "content": "" },
        { "role": "assistant", "tool_calls": [call("a", "{}")] },
        { "role": "tool", "tool_call_id": "a", "content": "two" },
    ] }));
    let turns = &body["messages"];
    let (second, third) = (&turns[1]["content"][1]["id"], &turns[3]["content"][0]["id"]);
    let tool_use = |id: &Value, input| json!({ "type": "tool_use", "id": id, "name": "find", "input": input });
    assert_eq!(turns[1]["content"], json!([tool_use(&json!("a"), json!({ "n": 1 })), tool_use(second, json!({}))]));
    let results = json!([
        { "type": "tool_result", "tool_use_id": "a", "content": [text("one")] },
        { "type": "tool_result", "tool_use_id": second },
        text("Well?"),
    ]);
    assert_eq!(turns[2], json!({ "role": "user", "content": results }));
    assert!(second != "find:0" && third != "a" && &turns[4]["content"][0]["tool_use_id"] == third);
}

#[test]
fn images_and_pdfs_become_sources() {
    let source = |part| sent(asking(part))["messages"][0]["content"][0]["source"].take();
    let image = |url| source(json!({ "type": "image_url", "image_url": { "url": url, "detail": "low" } }));
    assert_eq!(
        image("data:image/JPG;base64,AAAA"),
        json!({ "type": "base64", "media_type": "image/jpeg", "data": "AAAA" })
    );
    assert_eq!(image("https://shop.example/a.png"), json!({ "type": "url", "url": "https://shop.example/a.png" }));
    let pdf = source(json!({ "type": "file", "file": { "file_data": "data:application/pdf;base64,AAAA" } }));
    assert_eq!(pdf["media_type"], "application/pdf");
}

#[test]
fn a_schema_is_closed_and_what_cannot_be_enforced_is_described() {
    let body = sent(with_schema(json!({
        "$schema": "draft-07", "type": "object", "required": ["minimum"],
        "properties": { "minimum": { "type": "array", "items": { "oneOf": [{ "type": "integer", "minimum": 1 }] } } },
    })));
    let item = json!({ "anyOf": [{ "type": "integer", "description": "Must also satisfy: {\"minimum\":1}" }] });
    let schema = json!({
        "type": "object", "required": ["minimum"], "additionalProperties": false,
        "properties": { "minimum": { "type": "array", "items": item } },
    });
    assert_eq!(body["output_config"], json!({ "format": { "type": "json_schema", "schema": schema } }));
}

#[test]
fn literals_references_and_optional_lists_take_the_forms_that_anthropic_reads() {
    let described = |keywords: Value| format!("Must also satisfy: {keywords}");
    for (given, expected) in [
        (json!({ "type": ["string", "null"], "enum": ["a", null] }), json!({ "enum": ["a", null] })),
        (json!({ "type": "integer", "const": 3 }), json!({ "const": 3 })),
        (
            json!({ "type": "array", "enum": [[1]] }),
            json!({ "type": "array", "description": described(json!({ "enum": [[1]] })) }),
        ),
        (
            json!({ "$ref": "#/$defs/a", "title": "A", "description": "B" }),
            json!({ "$ref": "#/$defs/a", "description": "B" }),
        ),
        (
            json!({ "type": ["array", "null"], "items": { "type": "string" } }),
            json!({ "type": ["array", "null"], "description": described(json!({ "items": { "type": "string" } })) }),
        ),
    ] {
        assert_eq!(sent(with_schema(given))["output_config"]["format"]["schema"], expected);
    }
}

#[test]
fn what_would_change_the_answer_is_refused_by_name() {
    let answered = json!({ "role": "assistant", "content": "Hello" });
    for (fields, reason) in [
        (json!({ "n": 2 }), "body: { n: null }"),
        (json!({ "logprobs": true }), "logprobs"),
        (json!({ "moderation": { "model": "m" } }), "moderation"),
        (
            json!({ "model": "claude-opus-5-5", "tools": [{ "function": { "name": "f" } }], "tool_choice": "required" }),
            "made to call",
        ),
        (json!({ "functions": [{ "name": "f" }] }), "functions"),
        (json!({ "stop": ["\n"] }), "white space"),
        (json!({ "tool_choice": "required" }), "no tools"),
        (json!({ "tools": [{ "type": "custom" }] }), "a tool of type custom"),
        (json!({ "response_format": { "type": "json_object" } }), "use json_schema"),
        (with_schema(json!({ "type": "object", "additionalProperties": { "type": "string" } })), "not all listed"),
        (asking(json!({ "type": "input_audio" })), "messages[0]: audio cannot be translated"),
        (asking(json!({ "type": "image_url", "image_url": { "url": "data:image/bmp;base64,AA" } })), "JPEG"),
        (asking(json!({ "type": "file", "file": { "file_id": "f" } })), "stored at a provider"),
        (json!({ "messages": [{ "role": "assistant", "tool_calls": [call("a", "{\"cut")] }] }), "arguments"),
        (json!({ "messages": [{ "role": "system", "content": "A" }] }), "nothing but system"),
        (json!({ "messages": [answered, { "role": "user", "content": " " }] }), "empty last message"),
    ] {
        let Untranslatable(why) = translate(fields).unwrap_err();
        assert!(why.contains(reason), "{why}");
    }
}

fn reply(content: Value, stop_reason: &str) -> Value {
    let usage = json!({ "input_tokens": 10, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 30, "output_tokens": 5 });
    let message = json!({ "type": "message", "id": "msg_1", "model": "claude", "content": content, "stop_reason": stop_reason, "usage": usage });
    serde_json::from_str(&completion(&message.to_string()).unwrap()).unwrap()
}

fn thinking_and_calls() -> Value {
    json!([
        { "type": "thinking", "thinking": "Hmm", "signature": "sig" },
        text("One \"moment\""),
        { "type": "tool_use", "id": "t1", "name": "find", "input": { "n": 1 } },
        { "type": "tool_use", "id": "t2", "name": "find", "input": {} },
    ])
}

#[test]
fn a_reply_becomes_a_completion_whose_message_translates_back_unchanged() {
    let completion = reply(thinking_and_calls(), "tool_use");
    let message = &completion["choices"][0]["message"];
    assert_eq!([&message["content"], &message["reasoning_content"]], ["One \"moment\"", "Hmm"]);
    assert_eq!(message["tool_calls"], json!([call("t1", "{\"n\":1}"), call("t2", "{}")]));
    let usage = json!({ "prompt_tokens": 60, "completion_tokens": 5, "total_tokens": 65, "prompt_tokens_details": { "cached_tokens": 30, "cache_write_tokens": 20 } });
    assert_eq!(completion["usage"], usage);
    assert_eq!(sent(json!({ "messages": [message] }))["messages"][0]["content"], thinking_and_calls());
}

#[test]
fn each_stop_reason_is_mapped() {
    for (stop_reason, finish_reason, content) in [
        ("end_turn", "stop", "A"),
        ("stop_sequence", "stop", "A"),
        ("max_tokens", "length", "A"),
        ("model_context_window_exceeded", "length", "A"),
        ("pause_turn", "length", "A"),
        ("refusal", "content_filter", "A"),
    ] {
        let choice = &reply(json!([text("A")]), stop_reason)["choices"][0];
        assert_eq!([&choice["finish_reason"], &choice["message"]["content"]], [finish_reason, content]);
    }
}

#[test]
fn errors_and_garbage_are_no_completion() {
    for body in [
        "",
        "<html>",
        "{}",
        "[]",
        r#"{"type":"error","error":{"type":"overloaded_error"}}"#,
        r#"{"content":[{"#,
        r#"{"content":[],"stop_reason":"schema_enforcement_failed"}"#,
    ] {
        assert_eq!(completion(body), None, "{body}");
    }
}

fn events() -> Vec<String> {
    let start = |block| json!({ "type": "content_block_start", "content_block": block });
    let delta = |delta| json!({ "type": "content_block_delta", "delta": delta });
    let tool = |id| start(json!({ "type": "tool_use", "id": id, "name": "find", "input": {} }));
    let stop = json!({ "type": "content_block_stop" });
    let usage = json!({ "input_tokens": 10, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 30, "output_tokens": 1 });
    let events = [
        json!({ "type": "message_start", "message": { "id": "msg_1", "model": "claude", "content": [], "usage": usage } }),
        start(json!({ "type": "thinking", "thinking": "" })),
        delta(json!({ "thinking": "Hmm" })),
        delta(json!({ "signature": "sig" })),
        stop.clone(),
        start(text("")),
        delta(json!({ "text": "One " })),
        delta(json!({ "text": "\"moment\"" })),
        stop.clone(),
        tool("t1"),
        delta(json!({ "partial_json": "{\"n\"" })),
        delta(json!({ "partial_json": ":1}" })),
        stop.clone(),
        tool("t2"),
        delta(json!({ "partial_json": "" })),
        stop,
        json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "input_tokens": null, "output_tokens": 5 } }),
        json!({ "type": "message_stop" }),
    ];
    events.iter().map(Value::to_string).collect()
}

fn streamed(events: &[impl AsRef<str>]) -> StreamReader {
    let mut stream = prepare(json!({})).unwrap().reader.stream();
    for event in events {
        stream.feed(format!("data: {}\n\n", event.as_ref()).as_bytes());
    }
    stream.close();
    stream
}

#[test]
fn a_stream_adds_up_to_the_same_completion_as_a_plain_reply() {
    let whole: Value = serde_json::from_str(&streamed(&events()).completion().unwrap()).unwrap();
    let plain = reply(thinking_and_calls(), "tool_use");
    for path in ["/id", "/model", "/usage", "/choices"] {
        assert_eq!(whole.pointer(path).unwrap(), plain.pointer(path).unwrap());
    }
}

#[test]
fn a_stream_cut_before_its_last_event_never_looks_finished() {
    let mut events = events();
    *events.last_mut().unwrap() = "[DONE]".into();
    let mut stream = streamed(&events);
    assert!(!stream.take_output().contains(r#""finish_reason":""#));
    assert_eq!(stream.take_end(), Some(Err(StreamError::Cut)));
}

#[test]
fn errors_and_garbage_fail_a_stream_and_pings_and_new_events_vanish() {
    for event in [r#"{"type":"error","error":{"type":"overloaded_error"}}"#, "<html>", r#"{"error":"down"}"#] {
        assert!(
            matches!(streamed(&[event]).take_end(), Some(Err(StreamError::Refused(it))) if it.class == Class::Overloaded)
        );
    }
    let unknown = [r#"{"type":"ping"}"#, r#"{"type":"new_kind"}"#, r#"{"type":"new_kind","delta":7,"message":"hi"}"#];
    assert_eq!(streamed(&unknown).take_output(), "");
}

#[test]
fn blocks_go_back_in_their_order_and_nothing_before_them_changes() {
    let [thinking, said, first, second] = serde_json::from_value::<[Value; 4]>(thinking_and_calls()).unwrap();
    let blocks = json!([text("É 😀"), thinking, first, thinking, said, second]);
    let answer = reply(blocks.clone(), "tool_use")["choices"][0]["message"].take();
    let results = ["t1", "t2"].map(|id| json!({ "role": "tool", "tool_call_id": id }));
    let messages = json!([{ "role": "user", "content": "Hi" }, answer, results[0], results[1], { "role": "system", "content": "Be brief" }]);
    let prepared = prepare(json!({ "model": "claude-sonnet-5-5", "messages": messages })).unwrap();
    let body: Value = serde_json::from_slice(&prepared.body).unwrap();
    assert_eq!(body["messages"][1]["content"], blocks);
    assert_eq!((&body["messages"][3]["role"], body.get("system")), (&json!("system"), None));
    assert_eq!(body["thinking"]["block_binding"]["prefix_mismatch_behavior"], "drop_block");
    assert!(prepared.headers["anthropic-beta"].to_str().unwrap().contains("thinking-binding"));
    assert_eq!(body["max_tokens"], 32_192);
}

#[test]
fn a_union_at_the_top_of_a_tool_becomes_one_object() {
    let variants = ["a", "b"].map(|name| json!({ "type": "object", "properties": { name: { "type": "string" } } }));
    let body = sent(json!({ "tools": [{ "function": { "name": "f", "parameters": { "oneOf": variants } } }] }));
    let schema = &body["tools"][0]["input_schema"];
    assert_eq!((schema.get("oneOf"), schema["properties"].as_object().unwrap().len()), (None, 2));
}

#[test]
fn half_an_emoji_loses_neither_a_reply_nor_a_request() {
    let body = completion(r#"{"content":[{"type":"text","text":"Hi \ud83d"}],"stop_reason":"max_tokens"}"#).unwrap();
    assert!(body.contains(r"Hi \ud83d"));
    let body = sent(json!({ "messages": [{ "role": "assistant", "tool_calls": [call("a", r#"{"q":"\ud83d"}"#)] }] }));
    assert_eq!(body["messages"][0]["content"][0]["input"]["q"], "\u{fffd}");
}
