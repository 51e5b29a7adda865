//! Keeps keys and prompts out of logs when a provider quotes them in an error, and leaves the rest readable.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use super::classify::Refusal;
use super::error_body::CUT_MARK;
use echoes::{Echoes, flatten};
use phrases::{WINDOW, is_whole_word, span_of};

mod echoes;
mod phrases;
mod strings;

const REDACTED: &str = "[redacted]";
/// This many bytes in common with a key are a piece of it. Fewer would catch "required" from "sk-no-key-required".
const KEY_PIECE: usize = 12;
/// Callers branch on these fields.
const CODE_FIELDS: &[&str] = &["code", "type", "status", "param", "error_type", "error_code"];

impl Refusal {
    /// Hides `secrets`, whole or masked, and what quotes the request's messages, in time linear in the request.
    pub fn redact(&mut self, secrets: &[String], request_json: &str) {
        let mut texts = Vec::new();
        self.for_each_text(&mut |text, is_name| texts.extend((!is_name).then(|| flatten(text).into_owned())));
        let echoes = Echoes::find(&texts, request_json);
        let keys = Keys::new(secrets);

        self.for_each_text(&mut |text, is_name| {
            let flat = flatten(text);
            let mut spans = keys.spans(&flat);
            if !is_name {
                spans.extend(echoes.spans(&flat));
            }
            // A cut may have left the start of a key or a prompt, too short to be recognised.
            spans.extend(flat.strip_suffix(CUT_MARK).map(|kept| kept.len().saturating_sub(WINDOW)..kept.len()));
            if !spans.is_empty() {
                *text = hide(&flat, spans);
            }
        });
    }

    /// Tells `visit` whether a text is the name of a field or a code, which stays even if the prompt mentions it.
    fn for_each_text(&mut self, visit: &mut impl FnMut(&mut String, bool)) {
        visit(&mut self.message, false);
        if let Some(error) = &mut self.error {
            for_each_text(error, false, visit);
        }
    }
}

fn for_each_text(value: &mut Value, holds_code: bool, visit: &mut impl FnMut(&mut String, bool)) {
    let is_name = |text: &str| text.len() <= 64 && text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    match value {
        Value::String(text) => {
            let is_code = holds_code && is_name(text);
            visit(text, is_code);
        }
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text(item, false, visit)),
        Value::Object(fields) => {
            for (mut name, mut value) in std::mem::take(fields) {
                for_each_text(&mut value, CODE_FIELDS.contains(&name.as_str()), visit);
                let is_plain = is_name(&name);
                visit(&mut name, is_plain);
                fields.insert(name, value);
            }
        }
        _ => {}
    }
}

fn hide(text: &str, spans: Vec<Range<usize>>) -> String {
    let mut hidden = vec![false; text.len()];
    spans.into_iter().for_each(|span| hidden[span].fill(true));
    let mut shown = String::new();
    for (at, character) in text.char_indices() {
        if !hidden[at..at + character.len_utf8()].contains(&true) {
            shown.push(character);
        } else if !shown.ends_with(REDACTED) {
            shown.push_str(REDACTED);
        }
    }
    shown
}

struct Keys {
    whole: Vec<String>,
    pieces: HashSet<[u8; KEY_PIECE]>,
}

impl Keys {
    fn new(secrets: &[String]) -> Self {
        // A header's value may be "Bearer <key>".
        let keys =
            secrets.iter().flat_map(|secret| [Some(secret.trim()), secret.split_whitespace().next_back()]).flatten();
        let mut whole: Vec<_> = keys.map(|key| flatten(key).into_owned()).filter(|key| !key.is_empty()).collect();
        whole.dedup();
        let pieces = whole
            .iter()
            .flat_map(|key| key.as_bytes().windows(KEY_PIECE))
            .flat_map(<[u8; KEY_PIECE]>::try_from)
            .collect();
        Self { whole, pieces }
    }

    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let windows = text.as_bytes().windows(KEY_PIECE).enumerate();
        let mut spans: Vec<_> =
            windows.filter(|(_, window)| self.pieces.contains(*window)).map(|(at, _)| at..at + KEY_PIECE).collect();
        for key in &self.whole {
            // A stand-in key such as "x" must not eat that letter out of every word.
            let found = text.match_indices(key).map(|(at, _)| at..at + key.len());
            spans.extend(found.filter(|span| key.len() >= 6 || is_whole_word(text, span)));
        }
        spans.extend(self.ends(text));
        spans
    }

    /// The ends of a key, as in `sk-ab***yz` or "the key ending in 9xQ2", with the mask between them.
    fn ends(&self, text: &str) -> Vec<Range<usize>> {
        let is_mask = |character: char| matches!(character, '*' | '.' | '…' | '•');
        let mut spans = Vec::new();
        for word in text.split(|character: char| !character.is_ascii_alphanumeric() && !matches!(character, '-' | '_'))
        {
            if word.len() < 2 || !self.whole.iter().any(|key| key.starts_with(word) || key.ends_with(word)) {
                continue;
            }
            let Range { start, end } = span_of(text, word);
            // One dot is a full stop, not a mask.
            let mask_length = |length: usize| if length > 1 { length } else { 0 };
            let before = mask_length(start - text[..start].trim_end_matches(is_mask).len());
            let after = mask_length(text.len() - end - text[end..].trim_start_matches(is_mask).len());
            if before + after > 0
                || (word.len() >= 4 && word.contains(|character: char| character.is_ascii_digit() || character == '-'))
            {
                spans.push(start - before..end + after);
            }
        }
        spans
    }
}

#[cfg(test)]
mod tests;
