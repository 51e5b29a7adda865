//! Finds the request's text in an error without letting a storm of 429s on large requests eat the CPU.
//!
//! The error is small, so it is the one indexed; the request is sampled, and never copied unless it has escapes.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use memchr::memmem::Finder;

use crate::wire::json::unescape;

/// This many bytes in common are an echo. Shorter text is one only when it is quoted, or a whole string of the request.
pub const WINDOW: usize = 16;
const GRAM: usize = 8;
/// Every window holds a gram that starts at a multiple of this.
const STRIDE: usize = WINDOW - GRAM + 1;
const MIN_UNQUOTED: usize = 4;
/// Each costs a pass over the request; quotes past this many are hidden unchecked.
const MAX_QUOTES: usize = 24;
/// Their values are the API's vocabulary, and an error about one is useless without it.
const SETTINGS: &[&str] = &[
    "model",
    "role",
    "type",
    "tool_choice",
    "reasoning_effort",
    "effort",
    "verbosity",
    "service_tier",
    "encoding_format",
    "format",
    "detail",
    "media_type",
];

#[derive(Default)]
pub struct Echoes {
    windows: HashSet<[u8; WINDOW]>,
    phrases: HashSet<String>,
}

impl Echoes {
    /// `texts` have been through [`flatten`].
    pub fn find(texts: &[String], request_json: &str) -> Self {
        let mut echoes = Self::default();
        let mut index = WindowIndex::new(texts);
        let mut words: HashSet<&str> =
            texts.iter().flat_map(|text| short_phrases(text).map(|span| &text[span])).collect();
        let mut seen = HashSet::new();
        let mut quotes = texts
            .iter()
            .flat_map(|text| short_quotes(text).map(|span| &text[span]))
            .filter(|quote| seen.insert(*quote));
        let mut sought: Vec<_> = quotes.by_ref().take(MAX_QUOTES).map(|quote| (quote, Finder::new(quote))).collect();
        echoes.phrases.extend(quotes.map(str::to_owned));

        let mut vocabulary = HashSet::new();
        let mut field = "";
        for (string, is_field) in strings(request_json) {
            let is_setting = !is_field && SETTINGS.contains(&field) && string.len() <= 128 && !string.contains(' ');
            field = if is_field { string } else { "" };
            if is_field || is_setting {
                vocabulary.extend(words.get(string).or_else(|| seen.get(string)).copied());
                continue;
            }
            let value = flatten(string);
            index.move_matches(value.as_bytes(), &mut echoes.windows);
            if value.len() < WINDOW * 2 {
                echoes.phrases.extend(words.take(value.trim()).map(str::to_owned));
            }
            let found = sought.extract_if(.., |(_, finder)| finder.find(value.as_bytes()).is_some());
            echoes.phrases.extend(found.map(|(quote, _)| quote.to_owned()));
        }
        echoes.phrases.retain(|phrase| !vocabulary.contains(phrase.as_str()));
        echoes
    }

    pub fn spans(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let windows = text.as_bytes().windows(WINDOW).enumerate().filter(|(_, window)| self.windows.contains(*window));
        let phrases =
            short_phrases(text).chain(short_quotes(text)).filter(|span| self.phrases.contains(&text[span.clone()]));
        windows.map(|(at, _)| at..at + WINDOW).chain(phrases)
    }
}

/// The same text for a string and for its JSON or Python quotation, even a quotation of a quotation.
pub fn flatten(text: &str) -> Cow<'_, str> {
    if memchr::memmem::find(text.as_bytes(), br"\\").is_none() {
        return unescape(text);
    }
    let mut single = text.to_owned();
    let mut previous = ' ';
    single.retain(|character| std::mem::replace(&mut previous, character) != '\\' || character != '\\');
    Cow::Owned(unescape(&single).into_owned())
}

pub fn is_whole_word(text: &str, span: &Range<usize>) -> bool {
    is_word_edge(text, span.start) && is_word_edge(text, span.end)
}

fn is_word_edge(text: &str, at: usize) -> bool {
    let is_inner =
        |at: usize| text.as_bytes().get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    text.is_char_boundary(at) && !(is_inner(at) && is_inner(at.wrapping_sub(1)))
}

/// Every run of whole words that is too short for a window.
fn short_phrases(text: &str) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..text.len()).filter(|at| is_word_edge(text, *at) && text.as_bytes()[*at] != b' ');
    starts.flat_map(|start| {
        (start + MIN_UNQUOTED..start + WINDOW).filter(|end| is_word_edge(text, *end)).map(move |end| start..end)
    })
}

/// What stands in quotes and is too short for a window. pydantic shortens a quote to `'start...end'`: both parts count.
fn short_quotes(text: &str) -> impl Iterator<Item = Range<usize>> {
    const QUOTES: [char; 7] = ['\'', '"', '`', '‘', '’', '“', '”'];
    let openings =
        text.match_indices(QUOTES).filter(|(at, _)| !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric()));
    let starts = openings.chain(text.match_indices("...")).map(|(at, mark)| at + mark.len());
    starts.filter_map(|start| {
        let rest = &text[start..];
        let mut places = rest.char_indices().map(|(at, _)| at).take_while(|at| *at < WINDOW);
        let length = places.find(|at| rest[*at..].starts_with(QUOTES) || rest[*at..].starts_with("..."))?;
        (length > 1 && rest[..length].contains(char::is_alphanumeric)).then_some(start..start + length)
    })
}

/// The inside of each string of a JSON text, and whether it names a field. Long strings go by at the speed of memchr.
fn strings(json: &str) -> impl Iterator<Item = (&str, bool)> {
    let bytes = json.as_bytes();
    let is_escaped = |at: usize| bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    let mut quotes = memchr::memchr_iter(b'"', bytes).filter(move |at| !is_escaped(*at));
    std::iter::from_fn(move || {
        let (open, close) = (quotes.next()?, quotes.next()?);
        Some((&json[open + 1..close], bytes[close + 1..].trim_ascii_start().starts_with(b":")))
    })
}

/// The error's windows that have not been found in the request yet.
struct WindowIndex {
    pending: HashSet<[u8; WINDOW]>,
    /// By a gram's hash, how many pending windows hold it. Counting down keeps a repetitive prompt from matching forever.
    grams: Vec<u32>,
}

impl WindowIndex {
    fn new(texts: &[String]) -> Self {
        let windows = texts.iter().flat_map(|text| text.as_bytes().windows(WINDOW));
        let pending: HashSet<_> = windows.flat_map(<[u8; WINDOW]>::try_from).collect();
        let mut grams = vec![0; (pending.len() * 64).next_power_of_two().min(1 << 18)];
        for gram in pending.iter().flat_map(|window| window.windows(GRAM)) {
            let slot = slot(gram, grams.len());
            grams[slot] += 1;
        }
        Self { pending, grams }
    }

    fn move_matches(&mut self, text: &[u8], found: &mut HashSet<[u8; WINDOW]>) {
        let slots = self.grams.len();
        for (sample, gram) in text.chunks(STRIDE).enumerate() {
            if self.grams[slot(gram, slots)] == 0 {
                continue;
            }
            let at = sample * STRIDE;
            for window in text[at.saturating_sub(STRIDE - 1)..text.len().min(at + WINDOW)].windows(WINDOW) {
                if window.chunks(GRAM).all(|gram| self.grams[slot(gram, slots)] > 0)
                    && let Some(window) = self.pending.take(window)
                {
                    window.windows(GRAM).for_each(|gram| self.grams[slot(gram, slots)] -= 1);
                    found.insert(window);
                }
            }
        }
    }
}

/// Hashes the first gram of `bytes`; `slots` is a power of two.
fn slot(bytes: &[u8], slots: usize) -> usize {
    let gram = bytes.first_chunk::<GRAM>().map_or(0, |gram| u64::from_le_bytes(*gram));
    ((gram ^ (gram >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (slots - 1)
}
