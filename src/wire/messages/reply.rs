//! What a message says.

use serde_json::{Value, json};

use crate::wire::classify::Refusal;
use crate::wire::format::Outline;
use crate::wire::json::Raw;
use crate::wire::reply;
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

pub fn check(text: &str) -> Result<Option<TokenUsage>, Box<Refusal>> {
    let message = reply::open(text)?;
    Stop::check("stop_reason", message.at("stop_reason").word())?;
    if message.at("content").listed().is_none() {
        return Err(reply::lacks(&message, text, "content"));
    }
    Ok(read_usage(message.at("usage"), None))
}

pub fn outline(answer: &str) -> Outline<'_> {
    let message = Raw(answer).object();
    let stop_reasons = vec![message.at("stop_reason").word()];
    let mut outline =
        Outline { id: message.at("id").word(), model: message.at("model").word(), stop_reasons, ..Outline::default() };
    for block in message.at("content").items().into_iter().map(Raw::object) {
        outline.text.push_str(block.at("text").word());
        outline.calls.extend((block.at("type").word() == "tool_use").then_some(true));
    }
    outline
}

/// A stream's counts are running totals, and a later event may leave some out. `input_tokens` is without the cache's.
pub fn read_usage(usage: Raw, earlier: Option<TokenUsage>) -> Option<TokenUsage> {
    if !usage.is_object() {
        return earlier;
    }
    let (usage, earlier) = (usage.object(), earlier.unwrap_or_default());
    let count = |name| usage.at(name).count();
    let cached_input = count("cache_read_input_tokens").unwrap_or(earlier.cached_input);
    let cache_write = count("cache_creation_input_tokens").unwrap_or(earlier.cache_write);
    let long_cache_write = usage.at("cache_creation").at("ephemeral_1h_input_tokens").count();
    let uncached = count("input_tokens").unwrap_or(uncached(earlier));
    Some(TokenUsage {
        input: uncached.saturating_add(cached_input).saturating_add(cache_write),
        output: count("output_tokens").unwrap_or(earlier.output),
        cached_input,
        cache_write,
        long_cache_write: long_cache_write.unwrap_or(earlier.long_cache_write),
        reasoning: usage.at("output_tokens_details").at("thinking_tokens").count().unwrap_or(earlier.reasoning),
    })
}

pub fn write_usage(usage: TokenUsage) -> Value {
    let mut json = json!({
        "input_tokens": uncached(usage),
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cached_input,
        "output_tokens": usage.output,
    });
    if usage.reasoning > 0 {
        json["output_tokens_details"] = json!({ "thinking_tokens": usage.reasoning });
    }
    json
}

fn uncached(usage: TokenUsage) -> u64 {
    usage.input.saturating_sub(usage.cached_input).saturating_sub(usage.cache_write)
}
