//! Finds the quotations in a provider's message. They may be the caller's words, to be neither believed nor shown.

use std::ops::Range;

/// Opening and closing marks.
const MARKS: &[(char, char)] =
    &[('\'', '\''), ('"', '"'), ('`', '`'), ('‘', '’'), ('“', '”'), ('«', '»'), ('「', '」'), ('【', '】')];

/// The inside of the quotation that opens at `at`, if it closes within `max_bytes`. An apostrophe is no mark.
pub fn quotation_at(text: &str, at: usize, max_bytes: usize) -> Option<Range<usize>> {
    let is_in_word = |character: char| character.is_ascii_alphanumeric();
    let (open, close) = MARKS.iter().find(|(open, _)| text[at..].starts_with(*open))?;
    if text[..at].ends_with(is_in_word) {
        return None;
    }
    let start = at + open.len_utf8();
    let (length, _) =
        text[start..].char_indices().take_while(|(length, _)| *length <= max_bytes).find(|(length, character)| {
            character == close && !text[start + length + close.len_utf8()..].starts_with(is_in_word)
        })?;
    Some(start..start + length)
}
