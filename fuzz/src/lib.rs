//! What the targets share: the engine splices JSON text unparsed, so whatever it passes must really be JSON.

use llm_breakwater::wire::sdk::SdkRequest;
use llm_breakwater::wire::{APIS, Dialect, Request, catalog};
use serde::de::IgnoredAny;

/// One for each format.
pub const URLS: [&str; 5] = [
    "https://sdk.invalid/v1/chat/completions",
    "https://sdk.invalid/v1/responses",
    "https://sdk.invalid/v1/messages",
    "https://sdk.invalid/v1/models/m:generateContent",
    "https://sdk.invalid/v1/embeddings",
];

/// serde_json, when it ignores values, checks the grammar alone, as `JSON.parse` does.
pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

#[track_caller]
pub fn assert_object(text: &str) {
    assert!(is_json(text) && text.trim_start().starts_with('{'), "not a JSON object: {text}");
}

pub fn sdk_request(url: &str, body: &[u8]) -> Option<Request> {
    let request = SdkRequest { method: "POST".into(), url: url.into(), headers: String::new(), body: body.into() };
    request.read().ok().map(|(request, _)| request)
}

/// One that speaks each format alone.
pub fn plain_dialects() -> impl Iterator<Item = Dialect> {
    let dialects = APIS.iter().map(|api| Dialect::new(Some(api), catalog::by_host("localhost"), Default::default()));
    dialects.map(|dialect| dialect.without_responses().unwrap_or(dialect))
}

/// Those, and every provider of the catalog.
pub fn dialects() -> impl Iterator<Item = Dialect> {
    let profiles = catalog::names().filter_map(catalog::by_name).chain([catalog::by_host("a.openai.azure.com")]);
    plain_dialects().chain(profiles.map(|profile| Dialect::new(None, profile, Default::default())))
}
