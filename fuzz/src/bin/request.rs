//! A request stays the same through assembly, and stays JSON through truncation and every provider's adaptation.
#![no_main]

use llm_breakwater::wire::adapt::{Dialect, Operation};
use llm_breakwater::wire::catalog;
use llm_breakwater::wire::request::Request;
use llm_breakwater::wire::truncate::{estimate_tokens, truncate};
use llm_breakwater_fuzz::assert_object;
use serde_json::{Value, json};

const MARKER: &str = "lifted-8f3a61c0d2b94e57";

/// As JavaScript does with long strings.
fn lift(value: &mut Value, lifted: &mut Vec<String>) {
    match value {
        Value::String(text) if text.len() > 12 => lifted.push(std::mem::replace(text, MARKER.into())),
        Value::Array(items) => items.iter_mut().for_each(|item| lift(item, lifted)),
        Value::Object(fields) => fields.values_mut().for_each(|field| lift(field, lifted)),
        _ => {}
    }
}

fn check_adaptation(request: &Request, choice: usize) {
    let named = catalog::names().filter_map(catalog::by_name);
    let profiles: Vec<_> = named.chain(["localhost", "a.openai.azure.com"].map(catalog::by_host)).collect();
    let profile = profiles[choice % profiles.len()];
    let defaults = serde_json::from_value(json!({ "max_tokens": 9, "store": null })).unwrap();
    let dialect = Dialect { api: profile.api, profile, defaults };
    for operation in [Operation::Chat, Operation::Embeddings, Operation::Other] {
        if let Ok(body) = dialect.body(request, operation, choice.is_multiple_of(3).then_some("gpt-5")) {
            assert_object(str::from_utf8(&body).unwrap());
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, text @ ..] = input else { return };
    let text = String::from_utf8_lossy(text);
    // Text that is not JSON may be passed on for the provider to refuse, but must not panic.
    if let Ok(request) = Request::assemble(&text, "", &[]) {
        let _ = (request.model(), request.max_output(), request.demands_structure(), truncate(&request, 60));
    }

    let Ok(value @ Value::Object(_)) = serde_json::from_str(&text) else { return };
    let (mut skeleton, mut lifted) = (value.clone(), Vec::new());
    lift(&mut skeleton, &mut lifted);
    let Ok(request) = Request::assemble(&skeleton.to_string(), MARKER, &lifted) else { return };
    assert_eq!(request.json(), value.to_string());
    for name in ["model", "messages", "stream"] {
        assert_eq!(request.field(name), value.get(name).map(Value::to_string).as_deref());
    }
    check_adaptation(&request, usize::from(*choice));
    if let Some(shorter) = truncate(&request, estimate_tokens(&request) / 2) {
        assert!(shorter.dropped > 0);
        assert_object(shorter.request.json());
        check_adaptation(&shorter.request, usize::from(*choice));
    }
});
