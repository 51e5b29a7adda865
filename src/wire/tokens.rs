//! Estimates the tokens in any part of a request, in any format, without a tokenizer.
//!
//! A photo's base64 says nothing of its price, and counted as text would fill a minute's limit by itself.

#[cfg(test)]
mod tests;

use super::json::{strings, unescape};

#[derive(Clone, Copy)]
pub enum Bound {
    /// As providers charge their rate limits: by size. Costs next to nothing.
    Likely,
    /// For truncation. Four bytes to a token holds for English only, and trusting it for German, Chinese or code
    /// would send a "truncated" conversation that is still too long.
    High,
}

/// Whatever these hold is read as text.
const TEXT_FIELDS: [&str; 7] = ["", "content", "text", "input", "output", "arguments", "description"];
const WRITTEN_FIELDS: [&str; 9] =
    ["content", "text", "delta", "arguments", "partial_json", "refusal", "thinking", "reasoning", "reasoning_content"];
const LINK_FIELDS: [&str; 5] = ["url", "image_url", "document_url", "file_url", "fileUri"];
/// About what OpenAI charges for a photo.
const LIKELY_ATTACHMENT_TOKENS: u64 = 800;
/// Providers scale images down, so their price has a ceiling.
const MOST_IMAGE_TOKENS: u64 = 2500;
/// For documents and sound, size is the only guide.
const BASE64_BYTES_PER_TOKEN: u64 = 100;

pub fn estimate(json: &str, bound: Bound) -> u64 {
    let (mut tenths, mut punctuation) = (0, json.len() as u64);
    for (name, text) in strings(json) {
        let bytes = text.len() as u64;
        punctuation -= bytes + 2;
        tenths += match (is_attachment(name, text), bound) {
            // A signature is base64 too, but short.
            (true, Bound::Likely) if is_base64(text) => TOKEN * LIKELY_ATTACHMENT_TOKENS.min(bytes / 4),
            (true, Bound::Likely) => TOKEN * LIKELY_ATTACHMENT_TOKENS,
            (true, Bound::High) if text.starts_with("data:image") => TOKEN * MOST_IMAGE_TOKENS,
            (true, Bound::High) => TOKEN * MOST_IMAGE_TOKENS.max(bytes / BASE64_BYTES_PER_TOKEN),
            (false, Bound::Likely) => size_price(text),
            (false, Bound::High) => text_price(&unescape(text)),
        };
    }
    // The rest is names, numbers and brackets.
    tenths += match bound {
        Bound::Likely => punctuation * TOKEN / 4,
        Bound::High => punctuation * TOKEN / 2,
    };
    tenths.div_ceil(TOKEN)
}

/// The size of a text that would cost as much as this string.
pub fn likely_bytes(name: &str, text: &str) -> usize {
    const ATTACHMENT: usize = 4 * LIKELY_ATTACHMENT_TOKENS as usize;
    if text.len() > ATTACHMENT && is_attachment(name, text) { ATTACHMENT } else { text.len() }
}

/// Rather too many than too few.
pub fn most(json: &str) -> u64 {
    estimate(json, Bound::High)
}

/// What a model wrote in an answer, or in one event of a stream.
pub fn written(json: &str) -> f64 {
    let mut tenths = 0;
    for (name, text) in strings(json) {
        // The other events of a Responses stream repeat what its deltas held.
        if name == "type" && text.starts_with("response.") && !text.ends_with(".delta") {
            return 0.0;
        }
        if WRITTEN_FIELDS.contains(&name) {
            tenths += size_price(text);
        }
    }
    tenths as f64 / TOKEN as f64
}

fn is_attachment(name: &str, text: &str) -> bool {
    LINK_FIELDS.contains(&name) || ((text.starts_with("data:") || is_base64(text)) && !TEXT_FIELDS.contains(&name))
}

fn is_base64(text: &str) -> bool {
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
    text.as_bytes().get(..256).is_some_and(|start| start.iter().all(is_digit))
}

/// Four ASCII characters make a token, and so does one Chinese character, of three bytes.
fn size_price(text: &str) -> u64 {
    let characters = text.chars().count() as u64;
    (2 * characters + 3 * (text.len() as u64 - characters)) * TOKEN / 8
}

/// Prices are in tenths of a token. `docs/truncation.md` compares them with real tokenizers.
const TOKEN: u64 = 10;
/// Words that other languages lack. Vocabularies are mostly English, so the words after one of these are cheap.
const ENGLISH: [&str; 14] =
    ["the", "and", "you", "your", "that", "this", "with", "are", "have", "from", "not", "it", "const", "return"];
const ENGLISH_REACH: u32 = 16;
/// A longer run of letters and digits is a hash, a key or base64, which no vocabulary holds.
const LONGEST_WORD: usize = 32;

fn text_price(text: &str) -> u64 {
    let (mut tenths, mut english_words_left, mut previous) = (0, 0, '\n');
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let (word, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_alphanumeric).count());
        if word.is_empty() {
            tenths += symbol_price(next, previous);
            rest = &rest[next.len_utf8()..];
        } else {
            let is_english = word.len() <= 6 && ENGLISH.iter().any(|english| english.eq_ignore_ascii_case(word));
            english_words_left = if is_english { ENGLISH_REACH } else { english_words_left.saturating_sub(1) };
            // A space joins the word after it, but not a number.
            tenths +=
                word_price(word, english_words_left > 0) + TOKEN * u64::from(previous == ' ' && next.is_numeric());
            rest = after;
        }
        previous = next;
    }
    tenths
}

fn word_price(word: &str, in_english: bool) -> u64 {
    if word.len() > LONGEST_WORD {
        return word.len() as u64 * TOKEN;
    }
    let (mut tenths, mut place, mut previous) = (0, 0, b'0');
    for byte in word.bytes() {
        // Many tokenizers take digits one by one, and start anew at each hump of camelCase.
        let is_hump = byte.is_ascii_uppercase() && previous.is_ascii_lowercase();
        place = if byte.is_ascii_digit() || previous.is_ascii_digit() || is_hump { 1 } else { place + 1 };
        tenths += match (place, in_english) {
            (1, _) => TOKEN,
            _ if byte.is_ascii_uppercase() => 5,
            (2..=4, true) => 0,
            (5..=8, true) | (2..=3, false) => 2,
            _ => 5,
        };
        previous = byte;
    }
    tenths
}

fn symbol_price(symbol: char, previous: char) -> u64 {
    match symbol {
        ' ' if previous != ' ' => 0,
        // Indentation and rules are merged into few tokens.
        ' ' | '-' | '=' if symbol == previous => 2,
        '\0'..='\u{7f}' => TOKEN,
        // Cyrillic
        '\u{400}'..='\u{4ff}' => 9,
        // Greek, Hebrew and Arabic
        '\u{370}'..='\u{3ff}' | '\u{590}'..='\u{6ff}' => 13,
        // Accented Latin, Devanagari, Thai, typographic punctuation and kana
        '\u{80}'..='\u{24f}' | '\u{900}'..='\u{97f}' | '\u{e00}'..='\u{e7f}' | '\u{2010}'..='\u{2027}' => 16,
        '\u{3000}'..='\u{30ff}' => 17,
        // Chinese characters
        '\u{4e00}'..='\u{9fff}' => 22,
        // The worst case: a token for each byte.
        _ => symbol.len_utf8() as u64 * TOKEN,
    }
}
