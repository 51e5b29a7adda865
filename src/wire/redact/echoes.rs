//! Finds the request's text in an error without letting a storm of 429s on large requests eat the CPU.
//!
//! The error is small, so it is the one indexed; the request is sampled, and never copied unless it has escapes.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use memchr::memmem::Finder;

use super::phrases::{WINDOW, is_whole_word, names, short_phrases, suspects};
use super::strings::{Kind, for_each_string};
use crate::wire::json::unescape;

const GRAM: usize = 8;
/// Every window holds a gram that starts at a multiple of this.
const STRIDE: usize = WINDOW - GRAM + 1;
/// Each costs a pass over the request; suspects past this many are hidden unchecked.
const MAX_SUSPECTS: usize = 64;
/// Shorter text is part of too many words: 'low' is not a quotation of "below".
const MIN_PART_OF_A_WORD: usize = 6;

#[derive(Default)]
pub struct Echoes {
    windows: HashSet<[u8; WINDOW]>,
    phrases: HashSet<String>,
    /// The request's names that the error mentions.
    names: HashSet<String>,
}

impl Echoes {
    /// `texts` have been through [`flatten`].
    pub fn find(texts: &[String], request_json: &str) -> Self {
        let mut echoes = Self::default();
        let mut index = WindowIndex::new(texts);
        let mut words: HashSet<&str> =
            texts.iter().flat_map(|text| short_phrases(text).map(|span| &text[span])).collect();
        let mut mentioned: HashSet<&str> = texts.iter().flat_map(|text| names(text).map(|span| &text[span])).collect();
        let mut seen = HashSet::new();
        let mut all_suspects = texts
            .iter()
            .flat_map(|text| suspects(text).map(|span| Suspect::new(text, span)))
            .filter(|suspect| seen.insert(suspect.text));
        let mut sought: Vec<_> = all_suspects.by_ref().take(MAX_SUSPECTS).collect();
        echoes.phrases.extend(all_suspects.map(|suspect| suspect.text.to_owned()));

        for_each_string(request_json, &mut |string, kind| {
            if kind == Kind::Name {
                echoes.names.extend(mentioned.take(string).map(str::to_owned));
                return;
            }
            let value = flatten(string);
            index.move_matches(value.as_bytes(), &mut echoes.windows);
            if value.len() < WINDOW * 2 {
                echoes.phrases.extend(words.take(value.trim()).map(str::to_owned));
            }
            let found = sought.extract_if(.., |suspect| suspect.is_in(&value));
            echoes.phrases.extend(found.map(|suspect| suspect.text.to_owned()));
        });
        echoes.phrases.retain(|phrase| !echoes.names.contains(phrase));
        echoes
    }

    /// What to hide of `text`. A prompt may well mention a tool, whose name is no secret for that.
    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let windows = text.as_bytes().windows(WINDOW).enumerate().filter(|(_, window)| self.windows.contains(*window));
        let phrases =
            short_phrases(text).chain(suspects(text)).filter(|span| self.phrases.contains(&text[span.clone()]));
        let mut hidden = vec![false; text.len()];
        for span in windows.map(|(at, _)| at..at + WINDOW).chain(phrases) {
            hidden[span].fill(true);
        }
        for name in names(text).filter(|span| self.names.contains(&text[span.clone()])) {
            // A plain word, such as `type`, may as well be one of the prompt's.
            let is_quoted =
                text[..name.start].ends_with(['\'', '"', '`']) && text[name.end..].starts_with(['\'', '"', '`']);
            if is_quoted || name.len() >= WINDOW || text[name.clone()].contains('_') {
                hidden[name].fill(false);
            }
        }
        let mut spans = Vec::new();
        let mut start = 0;
        for run in hidden.chunk_by(|one, next| one == next) {
            let span = start..start + run.len();
            start = span.end;
            let is_punctuation =
                text.as_bytes()[span.clone()].iter().all(|byte| matches!(byte, b' ' | b'!'..=b'/' | b':' | b'`'));
            if run[0] && !is_punctuation {
                spans.push(span);
            }
        }
        spans
    }
}

/// Short text that may have been taken from the prompt.
struct Suspect<'a> {
    text: &'a str,
    finder: Finder<'a>,
    may_be_part_of_a_word: bool,
}

impl<'a> Suspect<'a> {
    fn new(message: &'a str, span: Range<usize>) -> Self {
        let is_cut = message[..span.start].ends_with("...") || message[span.end..].starts_with("...");
        let text = &message[span];
        Self { text, finder: Finder::new(text), may_be_part_of_a_word: is_cut || text.len() >= MIN_PART_OF_A_WORD }
    }

    fn is_in(&self, prompt: &str) -> bool {
        let mut places = self.finder.find_iter(prompt.as_bytes());
        places.any(|at| self.may_be_part_of_a_word || is_whole_word(prompt, &(at..at + self.text.len())))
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
