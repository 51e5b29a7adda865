//! A request stays JSON through truncation and every provider's adaptation.
#![no_main]

use llm_breakwater::wire::Request;
use llm_breakwater::wire::truncate::{estimate_tokens, truncate};
use llm_breakwater_fuzz::{assert_object, dialects, is_json};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(json) = str::from_utf8(input).ok().filter(|text| is_json(text)) else { return };
    let Ok(request) = Request::batch_item(json.into()) else { return };
    let _ = (request.max_output(), request.takes_prose());
    let shorter = truncate(&request, estimate_tokens(&request) / 2).inspect(|shorter| assert!(shorter.dropped > 0));
    for request in [request].into_iter().chain(shorter.map(|shorter| shorter.request)) {
        for mut dialect in dialects() {
            dialect.defaults = serde_json::from_value(json!({ "max_tokens": 9, "store": null })).unwrap();
            if let Ok(prepared) = dialect.prepare(&request, input.len().is_multiple_of(3).then_some("gpt-5")) {
                assert_object(str::from_utf8(&prepared.body).unwrap());
            }
        }
    }
});
