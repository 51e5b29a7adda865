use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::*;
use crate::wire::classify::classify;

fn repairs(message: &str, sent: &Value) -> Vec<Repair> {
    diagnose(&classify(400, &json!({ "error": { "message": message } }).to_string()), &sent.to_string())
}

/// The request to send next, and what is omitted from it.
#[track_caller]
fn mended(message: &str, sent: &Value) -> (Value, Vec<&'static str>) {
    let mended = mend(&sent.to_string(), &repairs(message, sent)).unwrap_or_else(|| panic!("no repair: {message}"));
    (serde_json::from_str(&mended.json).unwrap(), mended.omitted)
}

fn tuned() -> Value {
    json!({
        "model": "m", "messages": [{ "role": "user", "content": "Hi" }], "max_tokens": 9000, "stop": ["END"], "n": 2,
        "temperature": 0.2, "top_p": 0.9, "presence_penalty": 1, "reasoning_effort": "xhigh", "user": "u", "store": false,
        "stream_options": { "include_usage": true }, "parallel_tool_calls": false, "tool_choice": "required",
        "tools": [{ "function": { "name": "f", "parameters": { "properties": { "temperature": { "$ref": "#/t" } } } } }],
    })
}

#[test]
fn a_tuning_field_goes_however_it_is_named() {
    for (message, omitted) in [
        ("Unsupported parameter: 'temperature' is not supported with this model.", &["temperature"][..]),
        ("Unsupported value: 'temperature' does not support 0.2 with this model.", &["temperature"]),
        ("deepseek-reasoner does not support the parameter `temperature`", &["temperature"]),
        ("gpt-5 models don't support temperature=0.2. Only temperature=1 is supported.", &["temperature"]),
        ("`temperature` and `top_p` cannot both be specified for this model.", &["top_p"]),
        ("Model m does not support parameter presencePenalty.", &["presence_penalty"]),
        ("This model does not support effort level 'xhigh'. Supported levels: high, low.", &["reasoning_effort"]),
        ("Function tools with reasoning_effort are not supported for m.", &["reasoning_effort"]),
        ("Invalid JSON payload received. Unknown name \"store\": Cannot find field.", &["store"]),
        ("body.user: Extra inputs are not permitted; body.store: Extra inputs are not permitted", &["store", "user"]),
        ("Unknown parameter: 'stream_options.include_usage'.", &["stream_options"]),
    ] {
        let mut expected = tuned();
        expected.as_object_mut().unwrap().retain(|name, _| !omitted.contains(&name.as_str()));
        assert_eq!(mended(message, &tuned()), (expected, omitted.to_vec()), "{message}");
    }
}

#[test]
fn a_nested_tuning_field_goes_alone() {
    let responses = json!({ "input": "Hi", "reasoning": { "effort": "low", "summary": "auto" } });
    assert_eq!(
        mended("Unsupported parameter: 'reasoning.summary'", &responses).0["reasoning"],
        json!({ "effort": "low" })
    );
    let messages = json!({ "output_config": { "effort": "xhigh" } });
    assert_eq!(mended("This model does not support effort level 'xhigh'.", &messages).0, json!({}));
    let gemini = json!({ "generationConfig": { "topK": 9, "stopSequences": ["END"] } });
    assert_eq!(mended("top_k is out of range", &gemini).0, json!({ "generationConfig": { "stopSequences": ["END"] } }));
}

#[test]
fn what_shapes_the_answer_never_goes() {
    for message in [
        "Unsupported parameter: 'stop' is not supported with this model.",
        "This model does not support tools",
        "tool_choice 'required' is not supported",
        "'n' must be 1",
        "Unknown parameter: 'parallel_tool_calls'",
        "response_format json_schema is unavailable",
        "Invalid schema for function 'f': In context=('properties', 'temperature'), $ref is not permitted",
        "The last message must be from the user",
        "Unsupported role: user",
        "temperature is not allowed by your policy",
        "max_tokens is not supported",
        "No.",
    ] {
        assert_eq!(repairs(message, &tuned()), [], "{message}");
    }
}

#[test]
fn a_repair_spares_the_next_request_what_was_not_refused() {
    let changes = |message: &str, next: Value| mend(&next.to_string(), &repairs(message, &tuned())).is_some();
    assert!(changes("Unsupported parameter: 'temperature'", json!({ "temperature": 0.7 })));
    assert!(changes("temperature: must be at least 0.5", json!({ "temperature": 0.2 })));
    assert!(!changes("temperature: must be at least 0.5", json!({ "temperature": 0.7 })));
    assert!(!changes("reasoning_effort does not support 'xhigh'", json!({ "reasoning_effort": "low" })));
    assert!(!changes("temperature and top_p cannot both be specified", json!({ "top_p": 0.9 })));
    assert!(changes("temperature and top_p cannot both be specified", json!({ "top_p": 0.5, "temperature": 1 })));
    assert!(!changes("Function tools with reasoning_effort are not supported", json!({ "reasoning_effort": "xhigh" })));
}

#[test]
fn a_token_cap_is_renamed_or_lowered() {
    let (sent, omitted) = mended("'max_tokens' is not supported. Use 'max_completion_tokens' instead.", &tuned());
    assert_eq!((sent.get("max_tokens"), &sent["max_completion_tokens"], omitted), (None, &json!(9000), vec![]));
    assert_eq!(mended("max_completion_tokens: Extra inputs are not permitted", &sent).0, tuned());
    for message in [
        "max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens for claude-3-5-haiku-20241022",
        "<400> Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "The maximum tokens you requested exceed the model limit of 8192.",
    ] {
        assert_eq!(mended(message, &tuned()).0["max_tokens"], 8192, "{message}");
    }
}

#[test]
fn a_field_that_another_provider_left_in_the_history_goes() {
    let call = json!({ "id": "c", "function": { "name": "f", "arguments": "{\"reasoning_content\":1}" } });
    let sent = json!({ "messages": [{ "role": "assistant", "reasoning_content": "Hm", "tool_calls": [call] }] });
    for message in [
        "messages.1.assistant.reasoning_content: property 'messages.1.assistant.reasoning_content' is unsupported",
        "'messages.1' : for 'role:assistant' the following must be satisfied[('messages.1' : property 'reasoning_content' is unsupported)]",
        "Extra inputs are not permitted, field: 'messages[1].reasoning_content'",
    ] {
        let expected = json!({ "messages": [{ "role": "assistant", "tool_calls": [call] }] });
        assert_eq!(mended(message, &sent), (expected, vec!["reasoning_content"]), "{message}");
    }
    assert_eq!(repairs("The reasoning_content in the thinking mode must be passed back to the API.", &sent), []);
    let refusals = json!({ "messages": [{ "refusal": null }, { "refusal": "No" }] });
    assert_eq!(mended("messages.0.refusal: unknown", &refusals).0, json!({ "messages": [{}, { "refusal": "No" }] }));
}

#[test]
fn refused_reasoning_goes_in_every_format_and_is_not_held_against_the_model() {
    let thinking = json!({ "type": "thinking", "thinking": "Hm", "signature": "s" });
    let call = json!({ "type": "tool_use", "id": "c", "name": "f", "input": { "type": "thinking" } });
    let said = |content: Value| json!({ "role": "assistant", "content": content });
    let messages = (
        json!({ "thinking": {}, "messages": [said(json!([thinking])), said(json!([thinking, call]))] }),
        json!({ "thinking": {}, "messages": [said(json!([call]))] }),
    );
    let responses = (
        json!({ "input": [
            { "type": "reasoning", "encrypted_content": "e" }, { "type": "item_reference", "id": "rs_1" },
            { "type": "function_call", "id": "fc_1", "call_id": "c" }, { "type": "compaction", "encrypted_content": "e" },
        ] }),
        json!({ "input": [{ "type": "function_call", "call_id": "c" }, { "type": "compaction", "encrypted_content": "e" }] }),
    );
    let parts = |parts: Value| json!({ "contents": [{ "role": "model", "parts": parts }] });
    let gemini = (
        parts(
            json!([{ "text": "Hm", "thought": true }, { "functionCall": {}, "thoughtSignature": "s" }, { "functionCall": {} }]),
        ),
        parts(
            json!([{ "functionCall": {}, "thoughtSignature": "skip_thought_signature_validator" }, { "functionCall": {} }]),
        ),
    );
    for (message, (sent, expected)) in [
        ("messages.1.content.0: Invalid `signature` in `thinking` block", &messages),
        (
            "The model returned the following errors: messages.369.content.0.thinking.signature: Field required",
            &messages,
        ),
        ("This thinking block is bound to a different conversation", &messages),
        ("Invalid value: 'thinking' at messages[1].content[0].type. Supported values are: 'text'.", &messages),
        ("The encrypted content gAAA could not be verified.", &responses),
        ("Item 'rs_1' of type 'reasoning' was provided without its required following item.", &responses),
        ("Corrupted thought signature.", &gemini),
        ("Function call is missing a thought_signature in functionCall parts.", &gemini),
    ] {
        assert_eq!(mended(message, sent), (expected.clone(), vec!["earlier reasoning"]), "{message}");
        assert!(!repairs(message, sent)[0].is_about_the_model());
        assert_eq!(repairs(message, expected), [], "a second time: {message}");
    }
    let message = "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.";
    assert_eq!(mended(message, &messages.1).1, ["thinking"]);
}

#[test]
fn empty_turns_go_but_not_an_empty_result_or_question() {
    let sent = json!({ "messages": [
        { "role": "user", "content": [{ "type": "text", "text": " " }, { "type": "text", "text": "Hi" }] },
        { "role": "assistant", "content": "", "tool_calls": [] },
        { "role": "assistant", "content": "", "tool_calls": [{ "id": "c" }] },
        { "role": "tool", "content": "" },
        { "role": "user", "content": "" },
    ] });
    let expected = json!({ "messages": [
        { "role": "user", "content": [{ "type": "text", "text": "Hi" }] },
        { "role": "assistant", "content": null, "tool_calls": [{ "id": "c" }] },
        { "role": "tool", "content": "" },
        { "role": "user", "content": "" },
    ] });
    for message in [
        "messages: text content blocks must be non-empty",
        "Assistant message must have either content or tool_calls, but not none.",
        "messages.1.content.0.text.text: Field required",
    ] {
        assert_eq!(mended(message, &sent), (expected.clone(), vec!["empty messages"]), "{message}");
    }
}

/// A tool with this schema in Chat Completions, Responses, Messages and Gemini.
fn with_tool(schema: &Value) -> [Value; 4] {
    [
        json!({ "function": { "parameters": schema } }),
        json!({ "parameters": schema }),
        json!({ "input_schema": schema }),
        json!({ "functionDeclarations": [{ "parameters": schema }] }),
    ]
    .map(|tool| json!({ "tools": [tool] }))
}

#[test]
fn a_refused_keyword_moves_into_the_description() {
    let schema = |url: Value, count: Value| json!({ "properties": { "format": { "format": "date" }, "urls": { "items": url }, "count": { "anyOf": [count] } } });
    let (url, count) = (json!({ "description": "A page", "format": "uri" }), json!({ "exclusiveMinimum": 0 }));
    let described_url = json!({ "description": "A page\n\nMust also satisfy: {\"format\":\"uri\"}" });
    let described_count = json!({ "description": "Must also satisfy: {\"exclusiveMinimum\":0}" });
    for (message, expected, name) in [
        (
            "Invalid schema for function 'f': In context=('properties', 'urls'), 'uri' is not a valid format.",
            schema(described_url, count.clone()),
            "format",
        ),
        (
            "Unknown name \"exclusiveMinimum\" at 'tools[0].function_declarations[0].parameters.properties[3].value.any_of[0]'",
            schema(url.clone(), described_count),
            "exclusiveMinimum",
        ),
    ] {
        for (sent, expected) in with_tool(&schema(url.clone(), count.clone())).iter().zip(with_tool(&expected)) {
            assert_eq!(mended(message, sent), (expected, vec![name]));
        }
    }
}

#[test]
fn a_keyword_refused_in_the_answers_schema_stays_in_the_tools() {
    let schema = json!({ "maxItems": 3, "format": "x", "additionalProperties": true });
    let sent = json!({ "tools": [{ "input_schema": schema }], "output_config": { "format": { "schema": schema } } });
    let (resent, omitted) = mended("output_config.format.schema: For 'array' type, 'maxItems' is not supported", &sent);
    assert_eq!((&resent["tools"], omitted), (&sent["tools"], vec!["maxItems"]));
    assert_eq!(
        repairs("Invalid schema: 'additionalProperties' is required to be supplied and to be false.", &sent),
        []
    );
}

#[test]
fn alternatives_at_the_top_of_a_tools_schema_become_one_object() {
    let by_id =
        json!({ "type": "object", "properties": { "by": { "const": "id" }, "id": {} }, "required": ["by", "id"] });
    let by_name = json!({ "properties": { "by": { "const": "name" }, "name": {} }, "required": ["by", "name"] });
    let variants = json!([by_id, { "$ref": "#/$defs/n" }]);
    let schema = json!({ "$defs": { "n": by_name }, "oneOf": variants });
    let flat = json!({
        "$defs": { "n": by_name }, "type": "object", "required": ["by"],
        "properties": { "by": { "anyOf": [{ "const": "id" }, { "const": "name" }] }, "id": {}, "name": {} },
        "description": format!("Must also satisfy: {}", json!({ "oneOf": variants })),
    });
    for message in [
        "tools.0.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level",
        "Invalid schema for function 'f': schema must have type 'object' and not have 'oneOf'/'anyOf' at the top level.",
        "tools.0.custom.input_schema.type: Field required",
    ] {
        for (sent, expected) in with_tool(&schema).iter().zip(with_tool(&flat)) {
            assert_eq!(mended(message, sent), (expected, vec!["oneOf"]), "{message}");
        }
        assert_eq!(repairs(message, &with_tool(&json!({ "anyOf": [{ "type": "string" }] }))[2]), []);
    }
    let mut both = json!({ "allOf": [by_id, by_name] });
    assert_eq!(schema::flatten_union(&mut both), Some("allOf"));
    assert_eq!(both["required"], json!(["by", "id", "name"]));
}

#[test]
fn the_rest_of_the_request_keeps_its_bytes() {
    let sent = r#"{"seed": 12345678901234567890123, "messages": [ {"content":"\ud83d"} ], "top_k": 1}"#;
    let repair = Repair::Tuning { path: "top_k", value: None, beside: None };
    let expected = r#"{"seed":12345678901234567890123,"messages":[ {"content":"\ud83d"} ]}"#;
    assert_eq!(mend(sent, [&repair]).unwrap().json, expected);
}

#[test]
fn no_reply_costs_a_request_its_tools_or_shows_its_prompt() {
    const PROMPT: &str = "Où est le colis 📦 d'Ada Quill?";
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "'", "\"", "`", "“", "「", "」", "\\", "...", "…", ":", "(", ".", " ", " ", " ", "é", "İ", "😀", "4096", PROMPT,
        "schema", "tools", "stop", "oneOf", "top level", "format", "signature", "empty", "unsupported", "both", "messages.1.",
        "temperature", "top_p", "max_tokens", "reasoning", "thinking", "index", "type object", " is not a valid format",
    ];
    let mut sent = tuned();
    sent["messages"] = json!([{ "role": "assistant", "content": [7, null, { "text": "" }] }, 7, { "content": PROMPT }]);
    sent["tools"] =
        json!([{ "function": { "name": "f", "parameters": { "oneOf": [true, { "format": 1 }], "format": [] } } }, 7]);
    let mut rng = ChaCha8Rng::seed_from_u64(14);
    let mut mended_count = 0;
    for _ in 0..1_000 {
        let message: String = (0..rng.random_range(1..14)).map(|_| PIECES[rng.random_range(0..PIECES.len())]).collect();
        let mut refusal = classify(400, &json!({ "error": { "message": message } }).to_string());
        if let Some(mended) = mend(&sent.to_string(), &diagnose(&refusal, &sent.to_string())) {
            let resent: Value = serde_json::from_str(&mended.json).unwrap();
            assert_eq!((&resent["stop"], &resent["tools"][0]["function"]["name"]), (&sent["stop"], &json!("f")));
            assert!(mended.json.contains(PROMPT), "{message}");
            mended_count += 1;
        }
        refusal.redact(&[], &sent.to_string());
        assert!(!refusal.message.contains("Ada Quill"), "{message}");
    }
    assert!(mended_count > 50, "{mended_count}");
}
