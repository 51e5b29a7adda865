//! The parts of an error's text that are too short for a window, and still may be the caller's.

use std::ops::Range;

use crate::wire::quotes::quotation_at;

/// This many bytes in common are an echo. Shorter text is one only if it is a suspect, or a whole string of the request.
pub const WINDOW: usize = 16;
const MIN_UNQUOTED: usize = 4;
/// A bare number with fewer digits is more likely a limit than a phone or account number.
const MIN_DIGITS: usize = 7;

pub fn is_whole_word(text: &str, span: &Range<usize>) -> bool {
    is_word_edge(text, span.start) && is_word_edge(text, span.end)
}

fn is_word_edge(text: &str, at: usize) -> bool {
    let is_inner =
        |at: usize| text.as_bytes().get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    text.is_char_boundary(at) && !(is_inner(at) && is_inner(at.wrapping_sub(1)))
}

/// Every run of whole words that is too short for a window.
pub fn short_phrases(text: &str) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..text.len()).filter(|at| is_word_edge(text, *at) && text.as_bytes()[*at] != b' ');
    starts.flat_map(|start| {
        (start + MIN_UNQUOTED..start + WINDOW).filter(|end| is_word_edge(text, *end)).map(move |end| start..end)
    })
}

/// Every run of the characters that names and ids are made of.
pub fn names(text: &str) -> impl Iterator<Item = Range<usize>> {
    let split_at =
        |marks: &'static str| runs(text, move |character| character.is_alphanumeric() || marks.contains(character));
    split_at("_$-").chain(split_at("_$-./:"))
}

/// Short text that is set apart as a quotation is, or that looks like someone's data.
pub fn suspects(text: &str) -> impl Iterator<Item = Range<usize>> {
    let unquoted = set_apart(text).chain(data(text)).chain(full_names(text)).filter(|span| span.len() >= MIN_UNQUOTED);
    let is_short = |span: &Range<usize>| (2..WINDOW).contains(&span.len());
    quotations(text).chain(unquoted).filter(is_short).filter(|span| text[span.clone()].contains(char::is_alphanumeric))
}

/// pydantic shortens a quotation to `'start...end'`: both parts count.
fn quotations(text: &str) -> impl Iterator<Item = Range<usize>> {
    let insides = text.char_indices().filter_map(|(at, _)| quotation_at(text, at, WINDOW * 4));
    insides.flat_map(|inside| text[inside].split("...").map(|part| span_of(text, part)))
}

/// What stands in brackets, or between a colon and the end of its clause.
fn set_apart(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(['(', '[', '<', ':', '=', '：']).map(|(at, mark)| {
        let clause =
            text[at + mark.len()..].split([')', ']', '>', '(', '[', '<', ':', '=', '：', ',', ';', '\n']).next();
        let sentence = clause.and_then(|clause| clause.split(". ").next()).unwrap_or(&text[at..at]);
        span_of(text, sentence.trim().trim_end_matches('.'))
    })
}

/// Words such as passwords, addresses and phone numbers, and those of other scripts than the message's.
fn data(text: &str) -> impl Iterator<Item = Range<usize>> {
    let words = runs(text, |character| character.is_alphanumeric() || "_@+-.".contains(character));
    words.filter(|span| {
        let word = &text[span.clone()];
        if word.bytes().all(|byte| byte.is_ascii_digit()) {
            return word.len() >= MIN_DIGITS;
        }
        word.contains(|character: char| character.is_ascii_digit() || character == '@' || !character.is_ascii())
    })
}

/// Two capitalised words in a row.
fn full_names(text: &str) -> impl Iterator<Item = Range<usize>> {
    let capitalised =
        || runs(text, char::is_alphabetic).filter(|span| text[span.clone()].starts_with(char::is_uppercase));
    let pairs = capitalised().zip(capitalised().skip(1)).filter(|(first, last)| &text[first.end..last.start] == " ");
    pairs.map(|(first, last)| first.start..last.end)
}

/// Without the punctuation that ends a clause.
fn runs(text: &str, is_inside: impl Fn(char) -> bool) -> impl Iterator<Item = Range<usize>> {
    let words = text.split(move |character| !is_inside(character)).map(|word| word.trim_end_matches(['.', ':']));
    words.filter(|word| !word.is_empty()).map(|word| span_of(text, word))
}

/// `part` is a slice of `text`.
pub fn span_of(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
