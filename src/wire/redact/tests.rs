use serde_json::json;

use crate::wire::classify::classify;

const KEY: &str = "sk-proj-Ab3dEf6hIj9kLm2nOp5qRs8t";

fn request(prompt: &str) -> String {
    let messages = json!([{ "role": "user", "content": prompt }]);
    json!({ "model": "small-model-2026-01-15", "max_tokens": 9, "messages": messages }).to_string()
}

fn shown(message: &str, key: &str, prompt: &str) -> String {
    let mut refusal = classify(400, &json!({ "error": { "message": message } }).to_string());
    refusal.redact(&[key.to_owned()], &request(prompt));
    assert!(message.len() > 500 || refusal.error.unwrap()["message"] == refusal.message);
    refusal.message
}

#[test]
fn a_key_is_hidden_whole_masked_or_in_part() {
    for echo in [
        KEY,
        "sk-proj-********Rs8t",
        "sk-pr***8t",
        "****Rs8t",
        "sk-proj-Ab...s8t",
        "sk-proj-Ab3…",
        "Rs8t",
        "dEf6hIj9kLm2nOp",
    ] {
        assert_eq!(shown(&format!("Wrong key: {echo} (401)"), KEY, "Hi"), "Wrong key: [redacted] (401)", "{echo}");
    }
    assert_eq!(shown("Got hunter2.", "Bearer hunter2\n", "Hi"), "Got [redacted].");
}

#[test]
fn a_stand_in_key_does_not_eat_ordinary_words() {
    assert_eq!(shown("max_tokens exceeds the maximum", "x", "Hi"), "max_tokens exceeds the maximum");
    assert_eq!(shown("A model is required.", "sk-no-key-required", "Hi"), "A model is required.");
    assert_eq!(shown("No.", "", "Hi"), "No.");
}

#[test]
fn a_prompt_is_hidden_however_it_is_quoted() {
    let prompt = "Jürgen's \"PIN\"\nis in C:\\new 😀, 密码";
    let once = json!(prompt).to_string();
    let twice = json!(once).to_string();
    let python = r#"J\u00fcrgen\'s "PIN"\nis in C:\\new \ud83d\ude00, \u5bc6\u7801"#;
    for echo in [prompt, &once[1..once.len() - 1], &twice[3..twice.len() - 3], python] {
        assert_eq!(shown(&format!("Cannot read <{echo}>"), KEY, prompt), "Cannot read <[redacted]>", "{echo}");
    }
}

#[test]
fn any_16_bytes_of_a_prompt_are_hidden_wherever_they_lie() {
    let prompt: String = (0..40).map(|number| format!("w{number}z")).collect();
    for start in 0..=prompt.len() - 16 {
        assert_eq!(shown(&format!("At <{}>", &prompt[start..start + 16]), KEY, &prompt), "At <[redacted]>", "{start}");
    }
}

#[test]
fn short_prompts_and_short_quotes_are_hidden() {
    assert_eq!(shown("Cannot answer pin 4711 today", KEY, "pin 4711"), "Cannot answer [redacted] today");
    assert_eq!(
        shown("Got {'role': 'user', 'content': 'Hi'}", KEY, "Hi"),
        "Got {'role': 'user', 'content': '[redacted]'}"
    );
    let prompt = "My password is hunter2, and do not tell Bob";
    assert_eq!(shown("Can't take \"hunter2\" or 'other'", KEY, prompt), "Can't take \"[redacted]\" or 'other'");
    assert_eq!(shown("input_value='My passw...tell Bob'", KEY, prompt), "input_value='[redacted]...[redacted]'");
}

#[test]
fn ordinary_messages_stay_readable() {
    let prompt = "Is the max_tokens limit of small-model too large for a user? I used 4096 in my messages.";
    for message in [
        "Unsupported parameter: 'max_tokens' is too large for this model. Use 'max_completion_tokens' instead.",
        "The model `small-model-2026-01-15` does not exist",
        "Invalid 'messages': the first role must be 'user'. Limit 4096, requested 5000.",
    ] {
        assert_eq!(shown(message, KEY, prompt), message);
    }
}

#[test]
fn the_error_object_is_cleaned_at_every_depth_and_keeps_its_codes() {
    let prompt = "Why do I get context_length_exceeded, and what is my diagnosis?";
    let metadata = json!({ "flagged_input": "Why", "notes": [{ "seen": "what is my diagnosis?" }], KEY: 1 });
    let mut refusal =
        classify(400, &json!({ "error": { "code": "context_length_exceeded", "metadata": metadata } }).to_string());
    refusal.redact(&[KEY.into()], &request(prompt));
    let metadata = json!({ "notes": [{ "seen": "[redacted]" }], "[redacted]": 1 });
    assert_eq!(refusal.error, Some(json!({ "code": "context_length_exceeded", "metadata": metadata })));
}

#[test]
fn a_cut_leaves_no_start_of_a_key() {
    let message = shown(&format!("{} {KEY}", "!".repeat(488)), KEY, "Hi");
    assert_eq!(message.trim_matches(['!', '…']), "[redacted]");
}

#[test]
fn an_echo_of_a_long_repetitive_prompt_is_hidden() {
    let prompt = "again ".repeat(100_000);
    assert_eq!(shown(&format!("Bad:{prompt}"), KEY, &prompt), "Bad:[redacted]…");
}

#[test]
fn short_quotes_are_hidden_however_they_are_set_apart() {
    let prompt =
        "I am Ada Quill (ada@q.io, 555-0142). Bob's pin is 4711, my word swordfish, my login hunter2, 我的密码是芝麻";
    for (message, expected) in [
        ("Cannot take 'Bob's pin' here", "Cannot take '[redacted]' here"),
        ("Cannot take 'my word swor' here", "Cannot take '[redacted]' here"),
        ("Cannot take «pin» or 「芝麻」", "Cannot take «[redacted]» or 「[redacted]」"),
        ("Banned term: swordfish. Remove it", "Banned term: [redacted]. Remove it"),
        ("Found a secret [4711] near hunter2 today", "Found a secret [[redacted]] near [redacted] today"),
        ("Found ada@q.io and 555-0142.", "Found [redacted] and [redacted]."),
        ("It mentions Ada Quill twice", "It mentions [redacted] twice"),
    ] {
        assert_eq!(shown(message, KEY, prompt), expected);
    }
    assert_eq!(shown("Use 'low' or 'none'", KEY, "See below, nonetheless"), "Use 'low' or 'none'");
}

#[test]
fn names_ids_and_schema_keys_stay_and_messages_go_in_every_format() {
    const TOOL: &str = "look_up_the_order_status";
    const ID: &str = "call_Zq81Lm4Xw7Rb2Tn9";
    let prompt = format!("Use '{TOOL}' with the 'city' of hunter2, as {ID} did");
    let schema =
        json!({ "type": "object", "properties": { "city": { "description": "A city" } }, "required": ["zip"] });
    let arguments = json!({ "name": "Quill", "id": "A-17" });
    let requests = [
        json!({
            "messages": [
                { "role": "user", "name": "Quill", "content": prompt },
                { "tool_calls": [{ "id": ID, "function": { "name": TOOL, "arguments": arguments.to_string() } }] },
            ],
            "tools": [{ "function": { "name": TOOL, "parameters": schema } }],
        }),
        json!({
            "instructions": prompt,
            "input": [{ "type": "function_call", "call_id": ID, "name": TOOL, "arguments": arguments.to_string() }],
            "tools": [{ "name": TOOL, "parameters": schema }],
        }),
        json!({
            "system": prompt,
            "messages": [{ "content": [{ "type": "tool_use", "id": ID, "name": TOOL, "input": arguments }] }],
            "tools": [{ "name": TOOL, "input_schema": schema }],
        }),
        json!({
            "contents": [{ "parts": [{ "text": prompt }, { "functionCall": { "id": ID, "name": TOOL, "args": arguments } }] }],
            "tools": [{ "functionDeclarations": [{ "name": TOOL, "parameters": schema }] }],
        }),
    ];
    let useful =
        format!("Invalid schema for function '{TOOL}': ('properties', 'city') lacks 'zip'; no result for {ID}");
    for request in requests {
        let message = format!("{useful}; got 'hunter2', 'Quill', 'A-17'");
        let mut refusal = classify(400, &json!({ "error": { "message": message } }).to_string());
        refusal.redact(&[KEY.into()], &request.to_string());
        assert_eq!(refusal.message, format!("{useful}; got '[redacted]', '[redacted]', '[redacted]'"), "{request}");
    }
}

#[test]
fn a_request_that_is_not_json_is_all_text() {
    let mut refusal = classify(400, r#"{"error":"Cannot read 'hunter2'"}"#);
    refusal.redact(&[], "--form\r\nmy login is hunter2\r\n--form--");
    assert_eq!(refusal.message, "Cannot read '[redacted]'");
}
