//! The tokens that an answer was billed for, under any provider's names.

use super::json::Raw;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenUsage {
    /// The whole prompt, with what a prompt cache read or wrote.
    pub input: u64,
    pub output: u64,
    pub cached_input: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour, and costs more.
    pub long_cache_write: u64,
    /// The part of `output` that was thinking, where the provider says.
    pub reasoning: u64,
}

impl TokenUsage {
    /// Reads a `usage` object of OpenAI's kind. A count of an odd type is a missing one.
    pub(super) fn read(usage: Raw) -> Option<Self> {
        let usage = usage.object();
        // Gateways send both spellings, one of them as zero.
        let either = |one: &str, other: &str| usage.at(one).count().max(usage.at(other).count());
        let details =
            ["prompt_tokens_details", "input_tokens_details", "completion_tokens_details", "output_tokens_details"];
        let detail = |name: &str| details.iter().filter_map(|details| usage.at(details).at(name).count()).max();
        let input = either("prompt_tokens", "input_tokens");
        // Some providers count a model's thinking, which is billed as output, only in the total.
        let rest = usage.at("total_tokens").count().zip(input).and_then(|(total, input)| total.checked_sub(input));
        let output = either("completion_tokens", "output_tokens").max(rest);
        input.or(output)?;
        Some(Self {
            input: input.unwrap_or(0),
            output: output.unwrap_or(0),
            cached_input: detail("cached_tokens").or(either("prompt_cache_hit_tokens", "cached_tokens")).unwrap_or(0),
            cache_write: detail("cache_write_tokens").unwrap_or(0),
            long_cache_write: 0,
            reasoning: detail("reasoning_tokens").unwrap_or(0),
        })
    }
}
