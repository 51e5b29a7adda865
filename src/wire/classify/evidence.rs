//! What an error says, in one form whichever provider sent it.

use serde_json::Value;

use crate::wire::quotes::quotation_at;

/// How many bytes a `*` in a phrase stands for, at most.
const MAX_GAP: usize = 48;
const MAX_QUOTATION: usize = 2_000;

/// The status that an error inside a 200 would have come with, by a part of its code or type.
const IMPLIED_STATUS: &[(u16, &[&str])] = &[
    (
        429,
        &["rate_limit", "ratelimit", "too_many_requests", "resource_exhausted", "slow_down", "ramp_limit", "throttl"],
    ),
    (402, &["billing_error", "payment_required"]),
    (401, &["authentication", "invalid_api_key", "unauthenticated"]),
    (403, &["permission"]),
    (404, &["not_found"]),
    (400, &["invalid_request", "invalid_argument", "invalid_prompt", "badrequest", "request_too_large"]),
];
/// The same for the numbers in MiniMax's `base_resp`.
const MINIMAX_STATUS: &[(u16, &[u64])] =
    &[(429, &[1002, 1039, 1041, 2045]), (402, &[1008, 2056]), (401, &[1004, 2049]), (400, &[1026, 1027, 1042, 2013])];

pub struct Evidence<'a> {
    /// The HTTP status of an error, or else the status that its body gives.
    pub stated_status: Option<u16>,
    /// That, or the status that its code implies.
    pub status: Option<u16>,
    pub error: &'a Value,
    /// In lower case.
    codes: Vec<String>,
    /// The provider's own words, in lower case.
    said: String,
}

impl<'a> Evidence<'a> {
    pub fn gather(http_status: u16, error: &'a Value, words: &str) -> Self {
        let codes = codes_of(error);
        let stated_status = if http_status >= 400 { Some(http_status) } else { numeric_code(error) };
        let status = stated_status.or_else(|| implied_status(&codes)).or_else(|| minimax_status(error));
        Self { stated_status, status, error, codes, said: without_quotations(&words.to_lowercase().replace('\\', "")) }
    }

    pub fn has_code_ending(&self, ending: &str) -> bool {
        self.codes.iter().any(|code| code.ends_with(ending))
    }

    pub fn has_code_with(&self, part: &str) -> bool {
        self.codes.iter().any(|code| code.contains(part))
    }

    /// A `*` parts the phrase, and stands for a few words of the same sentence. A part may list alternatives: `a|b*c`.
    pub fn says(&self, phrase: &str) -> bool {
        holds_phrase(&self.said, phrase, self.said.len())
    }

    /// Not as a part of a name, as `safety` is of `safety_identifier`.
    pub fn says_word(&self, wanted: &str) -> bool {
        self.said.split(|character: char| !character.is_alphanumeric() && character != '_').any(|word| word == wanted)
    }
}

/// Whether `phrase` starts within the first `reach` bytes of `text`.
fn holds_phrase(text: &str, phrase: &str, reach: usize) -> bool {
    let (first, rest) = phrase.split_once('*').unwrap_or((phrase, ""));
    first.split('|').any(|part| {
        // A tool called `get_balance` is not a balance.
        let is_in_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
        let starts_a_word = |at: usize| !(part.starts_with(is_in_name) && text[..at].ends_with(is_in_name));
        let mut places =
            text.match_indices(part).take_while(|(at, _)| *at <= reach).filter(|(at, _)| starts_a_word(*at));
        places.any(|(at, _)| rest.is_empty() || holds_phrase(same_sentence(&text[at + part.len()..]), rest, MAX_GAP))
    })
}

fn same_sentence(text: &str) -> &str {
    let end = (0..=text.len().min(MAX_GAP * 4)).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0);
    text[..end].split(". ").next().unwrap_or_default()
}

/// Otherwise a caller who sends "insufficient balance" as a value, and has it quoted back, would open the circuit for
/// all. A gateway's quotation of the provider's message stays.
fn without_quotations(text: &str) -> String {
    let mut kept = String::new();
    let mut quoted_until = 0;
    for (at, character) in text.char_indices() {
        if at < quoted_until {
            continue;
        }
        kept.push(character);
        let before = text[..at].trim_end_matches(' ').strip_suffix(':').and_then(|name| name.strip_suffix(['"', '\'']));
        let is_relayed =
            before.is_some_and(|name| ["message", "msg", "error", "detail"].iter().any(|it| name.ends_with(it)));
        let is_closing = at == quoted_until && at > 0;
        if !is_relayed
            && !is_closing
            && let Some(inside) = quotation_at(text, at, MAX_QUOTATION)
        {
            quoted_until = inside.end;
        }
    }
    kept
}

fn codes_of(error: &Value) -> Vec<String> {
    let metadata = &error["metadata"];
    [
        &error["code"],
        &error["type"],
        &error["status"],
        &error["error_type"],
        &error["details"]["error_code"],
        &error["details"][0]["reason"],
        &error["innererror"]["code"],
        &error["inner_error"]["code"],
        &error["availability"]["code"],
        &metadata["error_type"],
        &metadata["limit_source"],
    ]
    .into_iter()
    .filter_map(|code| Some(code.as_str()?.to_lowercase()))
    .collect()
}

fn numeric_code(error: &Value) -> Option<u16> {
    ["code", "status", "status_code"].iter().find_map(|name| {
        let code = error[name].as_u64().or_else(|| error[name].as_str()?.parse().ok())?;
        u16::try_from(code).ok().filter(|code| (400..600).contains(code))
    })
}

fn implied_status(codes: &[String]) -> Option<u16> {
    let row =
        IMPLIED_STATUS.iter().find(|(_, parts)| codes.iter().any(|code| parts.iter().any(|part| code.contains(part))));
    row.map(|(status, _)| *status)
}

fn minimax_status(error: &Value) -> Option<u16> {
    let code = error["status_code"].as_u64()?;
    MINIMAX_STATUS.iter().find(|(_, codes)| codes.contains(&code)).map(|(status, _)| *status)
}
