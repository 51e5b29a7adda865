//! What the targets share: the engine splices JSON text unparsed, so whatever it passes must really be JSON.

use llm_breakwater::wire::{Dialect, Reader, catalog};
use serde::de::IgnoredAny;

/// serde_json, when it ignores values, checks the grammar alone, as `JSON.parse` does.
pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

#[track_caller]
pub fn assert_object(text: &str) {
    assert!(is_json(text) && text.trim_start().starts_with('{'), "not a JSON object: {text}");
}

/// Every provider of the catalog, and one that is not in it.
pub fn dialects() -> impl Iterator<Item = Dialect> {
    let named = catalog::names().filter_map(catalog::by_name);
    let profiles = named.chain(["localhost", "a.openai.azure.com"].map(catalog::by_host));
    profiles.map(|profile| Dialect::new(None, profile, Default::default()))
}

/// Reads each line as one event.
pub fn check_stream(reader: &Reader, lines: &str) {
    let mut stream = reader.stream();
    for line in lines.lines() {
        stream.feed(format!("data: {line}\n\n").as_bytes());
    }
    stream.close();
    assert!(is_json(&format!("[{}]", stream.take_output())));
    stream.completion().inspect(|whole| assert_object(whole));
}
