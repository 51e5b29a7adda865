//! Hashes a prompt in one pass over its text, in any format, and finds where its blocks end.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::policy::prompt_cache::{LEAST_TOKENS, Prefix};
use crate::wire::json::split_at_strings;
use crate::wire::tokens::likely_bytes;

pub const BYTES_PER_TOKEN: usize = 4;
/// Callers move their marks from turn to turn, and write a marked text as a list of one block. Neither changes a hash.
const UNHASHED_NAMES: [&str; 2] = ["content", "text"];
const MARKS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];
/// Of a prompt's prefixes, so many of the first and of the last are kept. What prompts share ends near one end.
const KEPT: (usize, usize) = (16, 48);
/// How deep an item of a list lies, and a part of an item's content.
const ITEM: usize = 2;
const PART: usize = 4;

/// The prompt up to some point.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub hash: u64,
    pub bytes: usize,
}

impl Point {
    /// `tokens` is the estimate for the `whole` prompt.
    pub fn prefix(self, whole: Point, tokens: u32) -> Prefix {
        Prefix { hash: self.hash, tokens: (u64::from(tokens) * self.bytes as u64 / whole.bytes.max(1) as u64) as u32 }
    }
}

/// An item of a list, or a part of one's content.
pub struct Block<'a> {
    pub end: Point,
    pub is_part: bool,
    /// Its item's.
    pub role: &'a str,
    pub kind: &'a str,
    /// Its closing brace, as a slice of the text.
    pub brace: &'a str,
}

#[derive(Default)]
pub struct Walk {
    pub point: Point,
    pub has_marks: bool,
    pub has_hour_mark: bool,
}

impl Walk {
    /// Goes on through one top-level field.
    pub fn through<'a>(&mut self, json: &'a str, mut visit: impl FnMut(Block<'a>)) {
        let (mut depth, mut name, mut role, mut kinds) = (0, "", "", ["", ""]);
        let mut mark_depth = None;
        for (punctuation, string, rest) in split_at_strings(json) {
            for (at, byte) in punctuation.bytes().enumerate() {
                if byte == b'}' && (depth == ITEM || depth == PART) {
                    let is_part = depth == PART;
                    let kind = std::mem::take(&mut kinds[usize::from(is_part)]);
                    visit(Block { end: self.point, is_part, role, kind, brace: &punctuation[at..=at] });
                    role = if is_part { role } else { "" };
                }
                depth = depth + usize::from(matches!(byte, b'{' | b'[')) - usize::from(matches!(byte, b'}' | b']'));
            }
            let Some(text) = string else { return };
            mark_depth = mark_depth.filter(|&outside| depth > outside);
            let is_name = rest.trim_ascii_start().starts_with(':');
            if is_name {
                name = text;
            }
            match name {
                _ if mark_depth.is_some() => {
                    self.has_marks = true;
                    self.has_hour_mark |= text == "1h";
                }
                _ if is_name && MARKS.contains(&name) => mark_depth = Some(depth),
                "type" if !is_name && (depth == ITEM || depth == PART) => kinds[usize::from(depth == PART)] = text,
                "type" => {}
                _ if is_name && UNHASHED_NAMES.contains(&name) => {}
                _ => {
                    if name == "role" && depth == ITEM {
                        role = text;
                    }
                    self.point.hash = xxh3_64_with_seed(text.as_bytes(), self.point.hash);
                    self.point.bytes += likely_bytes(name, text);
                }
            }
        }
    }
}

/// Leaves the prefixes that are long enough to be cached, and not too many.
pub fn thin_out<T>(prefixes: &mut Vec<(Prefix, T)>) {
    prefixes.retain(|(prefix, _)| prefix.tokens >= LEAST_TOKENS);
    prefixes.dedup_by_key(|(prefix, _)| prefix.hash);
    if prefixes.len() > KEPT.0 + KEPT.1 {
        prefixes.drain(KEPT.0..prefixes.len() - KEPT.1);
    }
}
