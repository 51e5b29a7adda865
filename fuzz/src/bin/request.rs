//! A request, read as each format, stays JSON through truncation, translation and every provider's adaptation.
#![no_main]

use llm_breakwater::wire::truncate::{estimate_tokens, truncate};
use llm_breakwater_fuzz::{URLS, assert_object, dialects, sdk_request};
use serde_json::json;

const MODELS: [Option<&str>; 4] = [None, Some("gpt-5.6"), Some("claude-sonnet-5-5"), Some("claude-haiku-4-5")];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for request in URLS.iter().filter_map(|url| sdk_request(url, input)) {
        let _ = (request.max_output(), request.takes_prose());
        let shorter = request.can_truncate().then(|| truncate(&request, estimate_tokens(&request) / 2)).flatten();
        let shorter = shorter.inspect(|shorter| assert!(shorter.dropped > 0)).map(|shorter| shorter.request);
        for request in [request].into_iter().chain(shorter) {
            for mut dialect in dialects() {
                dialect.defaults = serde_json::from_value(json!({ "max_tokens": 9, "store": null })).unwrap();
                if let Ok(prepared) = dialect.prepare(&request, MODELS[input.len() % MODELS.len()]) {
                    assert_object(str::from_utf8(&prepared.body).unwrap());
                }
            }
        }
    }
});
