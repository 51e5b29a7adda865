//! Wherever an error quotes the key or the prompt, neither is shown. In the input, $K and $P stand for them.
#![no_main]

use llm_breakwater::wire::classify::classify;
use serde_json::json;

const KEY: &str = "sk-test-Zq81Lm4Xw7Rb2Tn9Vc5Hd3";
const PROMPT: &str = "My name is Ada Quill and my parcel went to 14 Harbour Lane by mistake";
const STATUSES: [u16; 12] = [200, 307, 400, 401, 402, 403, 404, 413, 422, 429, 500, 529];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [status, body @ ..] = input else { return };
    let body = String::from_utf8_lossy(body).replace("$K", KEY).replace("$P", PROMPT);
    let request = json!({ "messages": [{ "role": "user", "content": PROMPT }] });
    let mut refusal = classify(STATUSES[usize::from(*status) % STATUSES.len()], &body);
    refusal.redact(&[format!("Bearer {KEY}")], &request.to_string());

    let shown = json!([refusal.message, refusal.error]).to_string();
    assert!(!shown.contains(&KEY[8..]), "the key is shown: {shown}");
    assert!(!shown.contains(&PROMPT[11..58]), "the prompt is shown: {shown}");
});
