//! Reads JSON as leniently as JavaScript does, so that a good answer never fails over a detail that no decision needs.
//!
//! Asked for typed values, serde_json refuses half an emoji, `1e999` or one field of an odd type. So it checks the
//! grammar alone, once, and [`Raw`] lends the parts of the checked text as written. [`tree`] is for changing it.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use memchr::{memchr, memchr2_iter, memchr3, memmem};
use serde::de::IgnoredAny;
use serde_json::Value;

/// Deeper text counts as malformed, which bounds the stack of whatever walks it.
pub const MAX_DEPTH: usize = 256;

/// The text of one valid JSON value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raw<'a>(pub &'a str);

pub const NULL: Raw = Raw("null");

impl<'a> Raw<'a> {
    /// A string's inside, with its escapes as written.
    pub fn escaped(self) -> Option<&'a str> {
        self.0.strip_prefix('"')?.strip_suffix('"')
    }

    /// The same, but empty for any other value. Good for comparing with a known word.
    pub fn word(self) -> &'a str {
        self.escaped().unwrap_or_default()
    }

    /// An array's items with the commas between them.
    pub fn listed(self) -> Option<&'a str> {
        Some(self.0.strip_prefix('[')?.strip_suffix(']')?.trim_ascii())
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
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

    /// An object's fields, for several look-ups; none for any other value.
    pub fn object(self) -> Object<'a> {
        Object(self.fields())
    }

    pub fn fields(self) -> Vec<(&'a str, Raw<'a>)> {
        let mut members = self.members('{');
        let mut fields = Vec::with_capacity(if self.is_object() { 8 } else { 0 });
        while let (Some(name), Some(value)) = (members.next(), members.next()) {
            fields.extend(name.escaped().map(|name| (name, value)));
        }
        fields
    }

    /// An array's items; none for any other value.
    pub fn items(self) -> Vec<Raw<'a>> {
        self.members('[').collect()
    }

    /// An array's items, or an object's names and values in turn.
    fn members(self, opening: char) -> impl Iterator<Item = Raw<'a>> {
        let mut rest = self.0.strip_prefix(opening).unwrap_or_default();
        std::iter::from_fn(move || {
            rest = &rest[rest.bytes().position(|byte| byte > b' ' && byte != b',' && byte != b':')?..];
            let member;
            (member, rest) = rest.split_at(value_length(rest).filter(|&length| length > 0)?);
            Some(Raw(member))
        })
    }

    pub fn get(self, name: &str) -> Option<Raw<'a>> {
        self.object().get(name)
    }

    /// A field, or null.
    pub fn at(self, name: &str) -> Raw<'a> {
        self.object().at(name)
    }
}

/// An object's names, still escaped, and its values.
#[derive(Default)]
pub struct Object<'a>(pub Vec<(&'a str, Raw<'a>)>);

impl<'a> Object<'a> {
    /// `None` unless `text` is exactly one JSON object.
    pub fn parse(text: &'a str) -> Option<Self> {
        parse(text).filter(|value| value.is_object()).map(Raw::object)
    }

    /// Of a repeated field, the last, as in JavaScript.
    pub fn get(&self, wanted: &str) -> Option<Raw<'a>> {
        self.0.iter().rfind(|(name, _)| *name == wanted).map(|(_, value)| *value)
    }

    /// A field, or null.
    pub fn at(&self, name: &str) -> Raw<'a> {
        self.get(name).unwrap_or(NULL)
    }

    pub fn has(&self, name: &str) -> bool {
        !self.at(name).is_blank()
    }
}

/// The one value that `text` consists of.
pub fn parse(text: &str) -> Option<Raw<'_>> {
    (is_grammatical(text) && !is_deeper_than(text, MAX_DEPTH)).then(|| Raw(text.trim_ascii()))
}

/// At any depth, which the caller must bound.
pub fn is_grammatical(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Of the value that `json` starts with. The grammar has been checked, so quotes and brackets are all that matter.
fn value_length(json: &str) -> Option<usize> {
    let bytes = json.as_bytes();
    let (open, close) = match bytes.first()? {
        b'"' => return Some(closing_quote(json, 0)? + 1),
        b'{' => (b'{', b'}'),
        b'[' => (b'[', b']'),
        _ => return bytes.iter().position(|byte| *byte <= b' ' || b",]}".contains(byte)),
    };
    let (mut at, mut depth) = (0, 1_usize);
    while depth > 0 {
        at += 1 + memchr3(open, close, b'"', &bytes[at + 1..])?;
        match bytes[at] {
            b'"' => at = closing_quote(json, at)?,
            bracket if bracket == open => depth += 1,
            _ => depth -= 1,
        }
    }
    Some(at + 1)
}

fn closing_quote(json: &str, mut at: usize) -> Option<usize> {
    loop {
        at += 1 + memchr(b'"', &json.as_bytes()[at + 1..])?;
        if !is_escaped(json, at) {
            return Some(at);
        }
    }
}

pub fn tree(text: &str) -> Option<Value> {
    serde_json::from_str(&mend(text)).ok()
}

/// Resolves JSON's escapes. Half a surrogate pair becomes U+FFFD, and an unknown escape loses its backslash.
pub fn unescape(escaped: &str) -> Cow<'_, str> {
    let mut text = String::new();
    let mut rest = escaped;
    while let Some(at) = memchr(b'\\', rest.as_bytes()) {
        text.reserve(rest.len());
        text.push_str(&rest[..at]);
        let (character, length) = first_escape(&rest[at..]);
        text.extend(character);
        rest = &rest[at + length..];
    }
    if rest.len() == escaped.len() { Cow::Borrowed(escaped) } else { Cow::Owned(text + rest) }
}

/// The character and length of the escape that `text` starts with.
fn first_escape(text: &str) -> (Option<char>, usize) {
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

/// The inside of a string that holds `text`.
pub fn escape(text: &str) -> String {
    Raw(&quote(text)).word().into()
}

pub fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

/// Replaces each escape for half an emoji with U+FFFD. Servers answer one with a 400 or a 500.
pub fn mend(json: &str) -> Cow<'_, str> {
    let (mut mended, mut copied, mut read) = (String::new(), 0, 0);
    for at in memmem::find_iter(json.as_bytes(), "\\u") {
        if at < read || is_escaped(json, at) {
            continue;
        }
        let (character, length) = first_escape(&json[at..]);
        read = at + length;
        if character == Some(char::REPLACEMENT_CHARACTER) {
            mended.extend([&json[copied..at], "\u{fffd}"]);
            copied = read;
        }
    }
    if copied == 0 { json.into() } else { (mended + &json[copied..]).into() }
}

fn is_escaped(json: &str, at: usize) -> bool {
    json.as_bytes()[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// Each string of valid JSON, still escaped, with the name of the last field before it. It walks no structure, so it
/// is many times quicker than reading a long prompt level by level.
pub fn strings(json: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut name = "";
    split_at_strings(json).filter_map(move |(_, string, rest)| {
        if rest.trim_ascii_start().starts_with(':') {
            name = string?;
            return None;
        }
        Some((name, string?))
    })
}

pub fn is_deeper_than(json: &str, limit: usize) -> bool {
    if json.len() <= 2 * limit || memchr2_iter(b'{', b'[', json.as_bytes()).nth(limit).is_none() {
        return false;
    }
    let mut depth = 0_usize;
    split_at_strings(json).flat_map(|(before, ..)| before.bytes()).any(|byte| {
        depth += usize::from(matches!(byte, b'{' | b'['));
        depth = depth.saturating_sub(usize::from(matches!(byte, b'}' | b']')));
        depth > limit
    })
}

/// What lies before each string, its inside, and all that follows it. The last piece has no string.
pub fn split_at_strings(json: &str) -> impl Iterator<Item = (&str, Option<&str>, &str)> {
    let mut unread = Some(json);
    std::iter::from_fn(move || {
        let text = unread.take()?;
        let Some(open) = text.bytes().position(|byte| byte == b'"') else { return Some((text, None, "")) };
        let close = closing_quote(text, open)?;
        Some((&text[..open], Some(&text[open + 1..close]), *unread.insert(&text[close + 1..])))
    })
}

/// Writes an object from escaped names and raw values.
pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut pieces = vec!["{"];
    for (name, value) in fields {
        pieces.extend([if pieces.len() == 1 { "\"" } else { ",\"" }, name, "\":", value]);
    }
    pieces.push("}");
    pieces.concat()
}

pub fn array(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().collect::<Vec<_>>().join(","))
}

/// A copy of an object without some fields, and with others set.
pub fn rewrite(original: Raw, without: &[&str], with: &[(&str, &str)]) -> String {
    let mut fields = original.fields();
    fields.retain(|(name, _)| !without.contains(name) && with.iter().all(|(added, _)| added != name));
    object(fields.into_iter().map(|(name, value)| (name, value.0)).chain(with.iter().copied()))
}
