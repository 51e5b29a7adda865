//! What fits in a context window: a token estimate that errs high, and the choice of turns to drop.
//!
//! Four bytes to a token holds for English only. Trusting it for German, Chinese or code would send a "truncated"
//! conversation that is still too long. Dropping single messages would part a tool call from its results.

#[cfg(test)]
mod tests;

/// Prices are in tenths of a token. `docs/truncation.md` compares them with real tokenizers.
const TOKEN: u64 = 10;
/// Words that other languages lack. Vocabularies are mostly English, so the words after one of these are cheap.
const ENGLISH: [&str; 14] =
    ["the", "and", "you", "your", "that", "this", "with", "are", "have", "from", "not", "it", "const", "return"];
const ENGLISH_REACH: u32 = 16;
/// A longer run of letters and digits is a hash, a key or base64, which no vocabulary holds.
const LONGEST_WORD: usize = 32;

pub fn text_tokens(text: &str) -> u64 {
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
    tenths.div_ceil(TOKEN)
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    System,
    User,
    Assistant,
    ToolResult,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub role: Role,
    pub tokens: u64,
}

/// Where to cut so as to save `excess` tokens: every message before it goes, except system messages.
///
/// A turn runs from a user message to the next one, and the cut is always at the start of a turn: the earliest that
/// saves enough, else the last. `None` if there is nothing to drop before the last turn.
pub fn first_kept(messages: &[Message], excess: u64) -> Option<usize> {
    let (mut saved, mut dropped, mut cut) = (0, 0, None);
    // The first user message since the last answer or result at which enough is saved, else the latest.
    let mut candidate: Option<(usize, bool)> = None;
    for (index, message) in messages.iter().enumerate() {
        match message.role {
            Role::System => continue,
            Role::User if dropped > 0 && !matches!(candidate, Some((_, true))) => {
                candidate = Some((index, saved >= excess))
            }
            Role::User => {}
            // That user message stood between a call and its result.
            Role::ToolResult => candidate = None,
            Role::Assistant => match candidate.take() {
                Some((start, true)) => return Some(start),
                Some((start, false)) => cut = Some(start),
                None => {}
            },
        }
        saved += message.tokens;
        dropped += 1;
    }
    candidate.map(|(start, _)| start).or(cut)
}
