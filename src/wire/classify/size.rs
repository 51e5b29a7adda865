//! Reads the sizes out of a "too long" error, so that one truncation is enough.

use serde_json::Value;

/// The sizes, in tokens, that a "too long" error states.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ContextSize {
    pub window: u32,
    pub prompt: Option<u32>,
}

/// The words before and after the number, most specific first.
const WINDOW_PHRASES: &[(&str, &str)] = &[
    ("maximum context length is ", ""),
    ("maximum prompt length is ", ""),
    ("maximum model length of ", ""),
    ("model with ", " maximum context length"),
    ("tokens allowed (", ""),
    ("tokens allowed ", ""),
    ("configured limit of ", ""),
    ("context size (", ""),
    ("input length should be [1, ", "]"),
    ("context length (", ""),
    ("context length of ", ""),
    ("context length of only ", ""),
    ("context size is ", ""),
    ("input length is ", ""),
    ("input length of ", ""),
    ("model token limit: ", ""),
    ("limit of ", ""),
    ("must be <= ", ""),
    ("max_seq_len (", ")"),
    ("> ", ""),
];
/// Not "you requested 9000 tokens", which includes the room for the answer, nor vLLM's "contains at least 8193",
/// which is only where it stopped counting.
const PROMPT_PHRASES: &[(&str, &str)] = &[
    ("(", " in the messages"),
    ("(", " in your prompt"),
    ("(", " of text input"),
    ("resulted in ", ""),
    ("request has ", " input tokens"),
    ("prompt contains ", " tokens"),
    ("prompt contains ", " input tokens"),
    ("request contains ", " tokens"),
    ("prompt (length ", ")"),
    ("too long: ", ""),
    ("context limit: ", ""),
    ("token count (", ""),
    ("request (", " tokens"),
    ("input (", " tokens"),
    ("input length (", ")"),
    ("input length ", " "),
    ("token count of ", ""),
    ("prompt has ", " tokens"),
    ("you supplied ", " tokens"),
    ("given: ", ""),
    ("prompt_tokens (", ")"),
];

pub fn context_size(error: &Value, said: &str) -> Option<ContextSize> {
    let size = |field: &str, phrases: &[(&str, &str)]| {
        let given = error[field].as_u64().and_then(|size| u32::try_from(size).ok());
        given
            .or_else(|| phrases.iter().find_map(|(before, after)| number_between(said, before, after)))
            .filter(|size| *size > 0)
    };
    Some(ContextSize { window: size("n_ctx", WINDOW_PHRASES)?, prompt: size("n_prompt_tokens", PROMPT_PHRASES) })
}

fn number_between(text: &str, before: &str, after: &str) -> Option<u32> {
    text.split(before).skip(1).find_map(|rest| {
        let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(rest.len()));
        digits.replace(',', "").parse().ok().filter(|_| rest.starts_with(after))
    })
}
