use serde_json::json;

use super::*;
use crate::wire::embeddings::Embeddings;
use crate::wire::{catalog, request::tests::request};

fn dialect(provider: &str, defaults: Value) -> Dialect {
    let profile = catalog::by_name(provider).unwrap_or_else(|| catalog::by_host(provider));
    Dialect::new(None, profile, serde_json::from_value(defaults).unwrap())
}

fn request_in(format: &'static dyn Format, body: Value) -> Request {
    Request::new(format, Body::parse(body.to_string()).unwrap(), None)
}

fn sent_by(dialect: &Dialect, format: &'static dyn Format, model: Option<&str>, body: Value) -> Value {
    serde_json::from_slice(&dialect.prepare(&request_in(format, body), model).unwrap().body).unwrap()
}

fn sent(provider: &str, body: Value) -> Value {
    sent_by(&dialect(provider, json!({})), &Chat, None, body)
}

fn refusal(provider: &str, format: &'static dyn Format, body: Value) -> String {
    dialect(provider, json!({})).prepare(&request_in(format, body), None).err().unwrap().0
}

/// One turn in which every id in `ids` is called and answered.
fn tool_turn(ids: &[&str]) -> Vec<Value> {
    let call = |id| json!({ "id": id, "type": "function", "function": { "name": "find", "arguments": "{}" } });
    let mut messages = vec![
        json!({ "role": "user", "content": "Where is it?" }),
        json!({ "role": "assistant", "content": null, "tool_calls": ids.iter().map(call).collect::<Value>() }),
    ];
    messages.extend(ids.iter().map(|id| json!({ "role": "tool", "tool_call_id": id, "content": "Hamburg" })));
    messages
}

#[test]
fn a_request_that_needs_no_change_is_not_copied() {
    let dialogue = ["user", "assistant", "user"].map(|role| json!({ "role": role, "content": "a \"developer\"" }));
    let plain = request(json!({ "model": "m", "messages": dialogue }));
    let odd =
        request(json!({ "model": "m", "messages": tool_turn(&[""]), "max_tokens": 1, "stream": true, "store": true }));
    let with_tools = request(json!({ "model": "m", "messages": tool_turn(&["call_1"]) }));
    let compatible = catalog::names().filter(|&name| name != "anthropic").map(|name| (name, &plain));
    for (provider, request) in compatible.chain([("localhost", &odd), ("openai", &with_tools)]) {
        let body = dialect(provider, json!({})).prepare(request, Some("m")).unwrap().body;
        assert_eq!(body.as_ptr(), request.json().as_ptr(), "{provider}");
    }
}

#[test]
fn defaults_fill_gaps_and_null_removes() {
    let defaults = json!({ "temperature": 0, "top_p": 0.5, "seed": null, "odd \"name": [1], "stream": true });
    let body = json!({ "model": "a", "temperature": 1, "top_p": null, "seed": 7 });
    assert_eq!(
        sent_by(&dialect("localhost", defaults), &Chat, Some("b\""), body),
        json!({ "model": "b\"", "temperature": 1, "top_p": 0.5, "odd \"name": [1] })
    );
}

#[test]
fn a_default_never_makes_a_request_invalid() {
    let defaults = json!({ "max_tokens": 500, "stream_options": {}, "parallel_tool_calls": false, "dimensions": 64 });
    let local = dialect("localhost", defaults);
    let capped = json!({ "max_completion_tokens": 9 });
    assert_eq!(sent_by(&local, &Chat, None, capped.clone()), capped);
    assert_eq!(sent_by(&local, &Chat, None, json!({})), json!({ "max_tokens": 500 }));
    assert_eq!(sent_by(&local, &Embeddings, None, json!({})), json!({ "dimensions": 64 }));
}

#[test]
fn other_paths_only_have_their_model_replaced() {
    let openai = dialect("openai", json!({ "top_p": 1, "store": null }));
    let body = json!({ "model": "a", "max_tokens": 1, "stream": true, "store": true });
    let expected = json!({ "model": "b", "max_tokens": 1, "stream": true, "store": true });
    assert_eq!(sent_by(&openai, &Responses, Some("b"), body), expected);
}

#[test]
fn the_token_cap_goes_under_the_one_name_that_works() {
    assert_eq!(sent("openai", json!({ "max_tokens": 5 })), json!({ "max_completion_tokens": 5 }));
    for provider in ["deepseek", "mistral"] {
        assert_eq!(sent(provider, json!({ "max_completion_tokens": 5 })), json!({ "max_tokens": 5 }));
    }
    for provider in ["openai", "deepseek", "mistral", "gemini", "groq", "shop.openai.azure.com"] {
        let body = sent(provider, json!({ "max_tokens": 9, "max_completion_tokens": 5 }));
        assert_eq!(body.as_object().unwrap().values().collect::<Vec<_>>(), [5], "{provider}");
    }
}

#[test]
fn reasoning_models_get_no_sampling_settings() {
    for (model, reasons) in [("o3", true), ("gpt-5-mini", true), ("gpt-5-chat", false), ("gpt-35-turbo", false)] {
        let body = json!({ "model": model, "temperature": 0.2, "top_p": 0.9, "max_tokens": 5 });
        let expected = if reasons { json!({ "model": model, "max_completion_tokens": 5 }) } else { body.clone() };
        assert_eq!(sent("shop.openai.azure.com", body), expected);
    }
    let unreasoning = json!({ "model": "gpt-5.1", "temperature": 0.2, "reasoning_effort": "none" });
    assert_eq!(sent("openai", unreasoning.clone()), unreasoning);
}

#[test]
fn fields_are_renamed_clamped_or_omitted_as_the_provider_needs() {
    let body = json!({ "seed": 7, "temperature": 2, "store": true, "user": "u" });
    assert_eq!(sent("mistral", body.clone()), json!({ "random_seed": 7, "temperature": 1.5 }));
    assert_eq!(sent("gemini", body), json!({ "temperature": 2 }));
    let embeddings = sent_by(&dialect("mistral", json!({})), &Embeddings, None, json!({ "dimensions": 64 }));
    assert_eq!(embeddings, json!({ "output_dimension": 64 }));
}

#[test]
fn strict_providers_get_nothing_that_only_openai_knows_or_that_asks_for_nothing() {
    let body = json!({
        "messages": [{ "role": "user", "content": "Hi" }], "service_tier": "priority", "verbosity": "low", "store": false,
        "prompt_cache_options": { "mode": "explicit" }, "safety_identifier": "u", "frequency_penalty": 0,
        "logprobs": false, "logit_bias": null,
    });
    for provider in ["gemini", "groq", "mistral", "anthropic"] {
        let sent = sent(provider, body.clone());
        let mut kept = sent.as_object().unwrap().keys().filter(|name| body.get(name).is_some());
        assert_eq!((kept.next().unwrap().as_str(), kept.next()), ("messages", None), "{provider}");
    }
    assert_eq!(sent("openai", body.clone()), body);
    assert_eq!(sent("groq", json!({ "prompt_cache_key": "k" })), json!({}));
    let meant = json!({ "service_tier": "flex", "frequency_penalty": 0.5 });
    assert_eq!(sent("groq", meant.clone()), meant);
}

#[test]
fn mistral_gets_names_as_text_and_no_cache_marks() {
    let messages = |messages| sent("mistral", json!({ "messages": messages }))["messages"].take();
    assert_eq!(
        messages(
            json!([{ "role": "system", "name": "Shop", "content": "A" }, { "role": "user", "name": "Ann", "content": "B" }])
        ),
        json!([{ "role": "system", "content": "A" }, { "role": "user", "content": "Ann: B" }])
    );
    assert_eq!(
        messages(json!([{ "role": "user", "content": [{ "type": "text", "text": "B", "cache_control": {} }] }])),
        json!([{ "role": "user", "content": [{ "type": "text", "text": "B" }] }])
    );
}

#[test]
fn streams_ask_for_usage_only_where_that_is_known_to_work_and_nobody_said_otherwise() {
    let stream = json!({ "stream": true });
    assert_eq!(sent("openai", stream.clone())["stream_options"], json!({ "include_usage": true }));
    assert_eq!(sent("mistral", stream.clone()), stream);
    assert_eq!(sent_by(&dialect("openai", json!({ "stream_options": null })), &Chat, None, stream.clone()), stream);
    let declined = json!({ "stream": true, "stream_options": { "include_usage": false } });
    assert_eq!(sent("openai", declined.clone()), declined);
}

#[test]
fn tool_ids_are_rewritten_in_pairs_and_stay_the_same_as_the_conversation_grows() {
    let long = "x".repeat(41);
    let first = tool_turn(&[&long, "", "", "abcDEF123"]);
    for provider in ["openai", "mistral"] {
        let messages = &sent(provider, json!({ "messages": first }))["messages"];
        let calls: Vec<_> = (0..4).map(|at| messages[1]["tool_calls"][at]["id"].as_str().unwrap()).collect();
        let results: Vec<_> = (2..6).map(|at| messages[at]["tool_call_id"].as_str().unwrap()).collect();
        assert_eq!(calls, results);
        assert!(calls.iter().all(|id| catalog::ToolIds::NineAlphanumerics.accepts(id)));
        assert!(calls[1] != calls[2] && calls[3] == "abcDEF123");
        let longer = [first.clone(), tool_turn(&[&long])].concat();
        assert_eq!(sent(provider, json!({ "messages": longer }))["messages"][1], messages[1]);
    }
}

#[test]
fn foreign_tool_turns_get_what_gemini_and_deepseek_demand_and_their_own_are_kept() {
    let mut messages = [tool_turn(&["a"]), tool_turn(&["b"])].concat();
    messages[4]["reasoning_content"] = "mine".into();
    messages[4]["tool_calls"][0]["extra_content"] = json!({ "google": { "thought_signature": "mine" } });
    let [gemini, deepseek] = ["gemini", "deepseek"].map(|provider| sent(provider, json!({ "messages": messages })));
    let signature =
        |at: usize| &gemini["messages"][at]["tool_calls"][0]["extra_content"]["google"]["thought_signature"];
    assert_eq!([signature(1), signature(4)], ["skip_thought_signature_validator", "mine"]);
    assert_eq!([1, 4].map(|at| &deepseek["messages"][at]["reasoning_content"]), [" ", "mine"]);
}

#[test]
fn developer_becomes_system_where_there_is_no_such_role() {
    for (provider, role) in [("deepseek", "system"), ("mistral", "system"), ("openai", "developer")] {
        assert_eq!(sent(provider, json!({ "messages": [{ "role": "developer" }] }))["messages"][0]["role"], role);
    }
}

#[test]
fn strict_providers_get_answers_without_other_providers_fields() {
    let answer =
        json!({ "role": "assistant", "content": null, "refusal": "No", "annotations": [], "reasoning_content": "r" });
    for provider in ["groq", "mistral"] {
        let body = sent(provider, json!({ "messages": [answer, { "role": "user", "content": "Why?" }] }));
        assert_eq!(body["messages"][0], json!({ "role": "assistant", "content": "No" }));
    }
}

#[test]
fn mistral_gets_an_assistant_message_between_a_result_and_a_question() {
    let body = sent("mistral", json!({ "messages": ([tool_turn(&["a"]), tool_turn(&["b"])].concat()) }));
    let roles: Vec<_> = body["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user", "assistant", "tool"]);
}

#[test]
fn what_a_provider_cannot_do_is_refused_with_the_reason() {
    assert!(refusal("groq", &Chat, json!({ "n": 2 })).contains("n must be 1"));
    let prefill = json!({ "messages": [{ "role": "assistant", "content": "It is" }] });
    assert!(refusal("mistral", &Chat, prefill).contains("ends with an assistant message"));
    assert!(refusal("anthropic", &Embeddings, json!({ "input": "a" })).contains("does not serve embeddings"));
}

/// Each node of `value` in turn, replaced by `odd`.
fn mutations(value: &Value, odd: &Value) -> Vec<Value> {
    let mut all = vec![odd.clone()];
    let steps: Vec<String> = match value {
        Value::Array(items) => (0..items.len()).map(|index| format!("/{index}")).collect(),
        Value::Object(fields) => fields.keys().map(|name| format!("/{name}")).collect(),
        _ => Vec::new(),
    };
    for step in steps {
        for child in mutations(value.pointer(&step).unwrap(), odd) {
            let mut changed = value.clone();
            *changed.pointer_mut(&step).unwrap() = child;
            all.push(changed);
        }
    }
    all
}

#[test]
fn a_wrong_type_anywhere_gives_json_or_a_refusal_that_quotes_nothing() {
    let schema = json!({ "type": "object", "properties": { "a": { "type": "array", "items": { "minimum": 1 } } } });
    let mut messages = tool_turn(&["a"]);
    messages[0]["content"] = json!([
        { "type": "text", "text": "t", "cache_control": {} },
        { "type": "image_url", "image_url": { "url": "data:image/png;base64,AA" } },
        { "type": "file", "file": { "file_data": "data:application/pdf;base64,AA" } },
    ]);
    let valid = json!({
        "model": "claude-x", "messages": messages, "stop": ["s"], "stream": true, "stream_options": {}, "output_config": {},
        "tools": [{ "function": { "name": "f", "strict": true, "parameters": schema } }], "metadata": { "user_id": "u" },
        "tool_choice": { "type": "allowed_tools", "allowed_tools": { "mode": "auto", "tools": [{ "function": { "name": "f" } }] } },
        "response_format": { "json_schema": { "description": "d", "schema": schema } }, "reasoning_effort": "low",
    });
    let dialects = ["anthropic", "mistral", "gemini", "deepseek", "openai"].map(|name| dialect(name, json!({})));
    for odd in [json!(null), json!("sécret"), json!([-1]), json!({})] {
        for request in mutations(&valid, &odd).into_iter().filter(Value::is_object).map(request) {
            for dialect in &dialects {
                match dialect.prepare(&request, None).map(|prepared| prepared.body) {
                    Ok(body) => assert!(serde_json::from_slice::<Map<String, Value>>(&body).is_ok()),
                    Err(Untranslatable(why)) => assert!(!why.contains("sécret")),
                }
            }
        }
    }
}

#[test]
fn each_model_gets_the_settings_that_it_takes() {
    let body = json!({ "model": "gpt-5.2", "temperature": 0.2 });
    assert_eq!(sent("openai", body.clone()), body);
    assert_eq!(sent("openai", json!({ "model": "gpt-5.1", "reasoning_effort": "minimal" }))["reasoning_effort"], "low");
    for (provider, model, name) in [
        ("openai", "gpt-4o-mini", "reasoning_effort"),
        ("groq", "llama-3.3-70b-versatile", "reasoning_effort"),
        ("openai", "gpt-6-sol", "presence_penalty"),
    ] {
        let prepared =
            dialect(provider, json!({})).prepare(&request(json!({ "model": model, name: "low" })), None).unwrap();
        assert_eq!(
            (&prepared.body[..], prepared.omitted),
            (json!({ "model": model }).to_string().as_bytes(), vec![name.into()])
        );
    }
    assert!(refusal("openai", &Chat, json!({ "model": "gpt-6-sol", "stop": "END" })).contains("stop sequences"));
}

#[test]
fn openai_gets_as_responses_what_chat_completions_would_refuse() {
    let tools = json!([{ "type": "function", "function": { "name": "find" } }]);
    for (provider, model, effort, path) in [
        ("openai", "gpt-5.6", None, "/responses"),
        ("openai", "gpt-5.6", Some("none"), "/chat/completions"),
        ("openai", "gpt-6-astra", Some("none"), "/responses"),
        ("openai", "gpt-5.4", None, "/chat/completions"),
        ("openai", "gpt-5.4", Some("low"), "/responses"),
        ("openrouter", "gpt-5.6", None, "/chat/completions"),
    ] {
        let body = json!({ "messages": tool_turn(&["a"]), "tools": tools, "reasoning_effort": effort });
        assert_eq!(dialect(provider, json!({})).prepare(&request(body), Some(model)).unwrap().path, path, "{model}");
    }
}

#[test]
fn deepseek_stops_thinking_for_a_forced_call_and_is_skipped_for_a_schema() {
    assert_eq!(sent("deepseek", json!({ "tool_choice": "required" }))["thinking"]["type"], "disabled");
    let both = json!({ "tool_choice": "required", "thinking": { "type": "enabled" } });
    assert!(refusal("deepseek", &Chat, both).contains("while it thinks"));
    assert!(
        refusal("deepseek", &Chat, json!({ "response_format": { "type": "json_schema" } })).contains("json_schema")
    );
}

#[test]
fn reasoning_stays_only_with_the_provider_that_can_read_it() {
    let content = json!([{ "type": "thinking", "thinking": [] }, { "type": "text", "text": "Hi" }]);
    let answer =
        json!({ "role": "assistant", "content": content, "reasoning_details": [{ "type": "reasoning.text" }] });
    let sent = |provider| sent(provider, json!({ "messages": [answer, { "role": "user" }] }))["messages"][0].take();
    assert_eq!(sent("openai"), json!({ "role": "assistant", "content": "Hi" }));
    assert_eq!(sent("mistral"), json!({ "role": "assistant", "content": content }));
    assert_eq!(sent("openrouter"), answer);
}

#[test]
fn too_few_vectors_are_no_answer() {
    for (input, is_answer) in
        [(json!(["a", "b"]), false), (json!([[1], [2]]), false), (json!([1, 2]), true), (json!("a"), true)]
    {
        let prepared = dialect("openai", json!({})).prepare(&request_in(&Embeddings, json!({ "input": input })), None);
        assert_eq!(
            prepared.unwrap().reader.answer(r#"{"data":[{"embedding":[1]}]}"#.into()).is_ok(),
            is_answer,
            "{input}"
        );
    }
}
