//! Keeps a good answer from failing over a detail that no decision needs, and a bad one from reaching `JSON.parse`.
//!
//! serde_json refuses text that JavaScript accepts (half an emoji as an escape, `1e999`, a repeated field) and fails
//! a whole reply over one field of an odd type. This scanner checks the grammar alone and lends values as written.

use std::borrow::Cow;

/// Deeper text counts as malformed, which bounds the stack.
pub const MAX_DEPTH: u32 = 256;

/// The text of one valid JSON value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raw<'a>(pub &'a str);

impl<'a> Raw<'a> {
    /// A string's inside, with its escapes as written.
    pub fn escaped(self) -> Option<&'a str> {
        self.0.strip_prefix('"')?.strip_suffix('"')
    }

    /// An array's items with the commas between them.
    pub fn listed(self) -> Option<&'a str> {
        Some(self.0.strip_prefix('[')?.strip_suffix(']')?.trim_ascii())
    }

    /// Whether this is one of the ways in which providers write "nothing here".
    pub fn is_blank(self) -> bool {
        match self.0.as_bytes() {
            b"null" | b"false" | b"0" | b"\"\"" => true,
            [b'[' | b'{', inside @ .., _] => inside.trim_ascii_start().is_empty(),
            _ => false,
        }
    }

    /// A count, however it is written: `12`, `12.0` or `"12"`.
    pub fn count(self) -> Option<u64> {
        let digits = self.escaped().unwrap_or(self.0);
        digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
    }

    /// An object's fields; none for any other value.
    pub fn fields(self) -> Vec<(&'a str, Raw<'a>)> {
        let mut fields = Vec::new();
        Scanner::new(self.0).fields(|json, name| json.value().map(|value| fields.push((name, value))));
        fields
    }

    /// An array's items; none for any other value.
    pub fn items(self) -> Vec<Raw<'a>> {
        let mut items = Vec::new();
        Scanner::new(self.0).items(|json| json.value().map(|item| items.push(item)));
        items
    }

    /// Of a repeated field, the last, as in JavaScript.
    pub fn get(self, wanted: &str) -> Option<Raw<'a>> {
        let mut found = None;
        Scanner::new(self.0)
            .fields(|json, name| json.value().map(|value| found = (name == wanted).then_some(value).or(found)));
        found
    }
}

/// The one value that `text` consists of.
pub fn parse(text: &str) -> Option<Raw<'_>> {
    let mut json = Scanner::new(text);
    json.value().filter(|_| json.is_at_end())
}

/// Each reading method takes one value, and returns `None` if that is malformed.
#[derive(Clone)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: u32,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn is_at_end(&mut self) -> bool {
        self.peek();
        self.at == self.text.len()
    }

    /// The next byte that is not white space, or 0 at the end.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.byte() {
                byte if byte > b' ' => return byte,
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return byte,
            }
        }
    }

    #[inline]
    pub fn value(&mut self) -> Option<Raw<'a>> {
        self.peek();
        let start = self.at;
        self.skip()?;
        self.text.get(start..self.at).map(Raw)
    }

    #[inline]
    pub fn skip(&mut self) -> Option<()> {
        match self.peek() {
            b'"' => self.string(),
            b'{' | b'[' => self.skip_nested(),
            b'n' => self.word(b"null"),
            b't' => self.word(b"true"),
            b'f' => self.word(b"false"),
            _ => self.number(),
        }
    }

    /// Calls `field`, which must take the value, with each name of an object. Skips any other kind of value.
    #[inline]
    pub fn fields(&mut self, mut field: impl FnMut(&mut Self, &'a str) -> Option<()>) -> Option<()> {
        self.sequence(b'{', b'}', |json| {
            (json.peek() == b'"').then_some(())?;
            let start = json.at + 1;
            json.string()?;
            let name = json.text.get(start..json.at - 1)?;
            json.peek();
            json.eat(b':').then_some(())?;
            field(json, name)
        })
    }

    /// Calls `item`, which must take the value, for each item of an array. Skips any other kind of value.
    #[inline]
    pub fn items(&mut self, item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.sequence(b'[', b']', item)
    }

    #[inline]
    fn sequence(&mut self, open: u8, close: u8, mut member: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        if self.peek() != open {
            return self.skip();
        }
        self.at += 1;
        self.depth += 1;
        (self.depth <= MAX_DEPTH).then_some(())?;
        if self.peek() != close {
            member(self)?;
            while self.peek() == b',' {
                self.at += 1;
                member(self)?;
            }
        }
        self.depth -= 1;
        self.eat(close).then_some(())
    }

    #[inline(never)]
    fn skip_nested(&mut self) -> Option<()> {
        if self.byte() == b'{' { self.fields(|json, _| json.skip()) } else { self.items(Self::skip) }
    }

    #[inline]
    fn string(&mut self) -> Option<()> {
        let bytes = self.text.as_bytes();
        let mut at = self.at + 1;
        loop {
            at = end_of_plain_text(bytes, at);
            match bytes.get(at..)? {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => at += 2,
                [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => at += 6,
                _ => return None,
            }
        }
        self.at = at + 1;
        Some(())
    }

    fn number(&mut self) -> Option<()> {
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits()?;
        }
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _sign = self.eat(b'-') || self.eat(b'+');
            self.digits()?;
        }
        Some(())
    }

    #[inline]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        self.at = end_of_digits(self.text.as_bytes(), start);
        (self.at > start).then_some(())
    }

    #[inline]
    fn word(&mut self, word: &[u8]) -> Option<()> {
        self.text.as_bytes().get(self.at..)?.starts_with(word).then(|| self.at += word.len())
    }

    #[inline]
    fn eat(&mut self, wanted: u8) -> bool {
        let found = self.byte() == wanted;
        if found {
            self.at += 1;
        }
        found
    }

    #[inline]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }
}

const ONES: u64 = u64::MAX / 255;

/// The place of the next quote, backslash or control character.
#[inline]
pub(super) fn end_of_plain_text(bytes: &[u8], at: usize) -> usize {
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    next_stop(bytes, at, |word| below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1))
}

/// Embeddings are megabytes of digits.
#[inline]
fn end_of_digits(bytes: &[u8], at: usize) -> usize {
    next_stop(bytes, at, |word| {
        let values = word ^ (ONES * u64::from(b'0'));
        values.wrapping_add(ONES * (0x80 - 10)) | values
    })
}

/// Looks at eight bytes at a time. `stops` sets the top bit of the first byte that stops the search, as a zero must.
#[inline]
fn next_stop(bytes: &[u8], mut at: usize, stops: impl Fn(u64) -> u64) -> usize {
    loop {
        let rest = bytes.get(at..).unwrap_or_default();
        let eight =
            rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| *rest.get(at).unwrap_or(&0)));
        let found = stops(u64::from_le_bytes(eight)) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
}

/// Resolves JSON's escapes. Half a surrogate pair becomes U+FFFD, and an unknown escape loses its backslash.
pub fn unescape(escaped: &str) -> Cow<'_, str> {
    let mut text = String::new();
    let mut rest = escaped;
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        text.reserve(rest.len());
        text.push_str(&rest[..at]);
        let (character, length) = first_escape(&rest[at..]);
        text.extend(character);
        rest = &rest[at + length..];
    }
    if rest.len() == escaped.len() { Cow::Borrowed(escaped) } else { Cow::Owned(text + rest) }
}

pub(super) fn first_escape(text: &str) -> (Option<char>, usize) {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    if let Some(first) = unit(0) {
        let decoded = char::decode_utf16([first, unit(6).unwrap_or(0)]).next().and_then(Result::ok);
        let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
        return (Some(character), 6 * character.len_utf16());
    }
    let character = match text.as_bytes().get(1) {
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(b'\\') => '\\',
        _ => return (None, 1),
    };
    (Some(character), 2)
}

#[cfg(test)]
mod tests;
