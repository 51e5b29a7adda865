//! Unpacks the calls that left JavaScript together, as `js/bridge/outgoing.js` packs them.

use std::ops::Range;
use std::sync::Arc;

use crate::wire::MAX_REQUEST_BYTES;

/// The escaper reserves six bytes for each one that it reads, so it is given a piece at a time.
const PIECE_BYTES: usize = 8 << 10;

/// Text as JavaScript holds it. Copying that out takes its thread a tenth of the time that UTF-8 would.
pub type Utf16 = Box<dyn std::ops::Deref<Target = [u16]> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Chat,
    /// The short form: the answer's text alone.
    Text,
    Embeddings,
}

/// A call as its caller made it. Nothing in it has been checked.
pub struct Submission {
    pub id: u32,
    pub form: Form,
    /// JSON.
    pub options: Option<String>,
    pub request: RequestText,
}

/// A request that is still UTF-16, so that a large one can be decoded on another thread.
pub struct RequestText {
    packed: Arc<Packed>,
    template: Span,
    strings: Vec<Span>,
}

struct Span {
    part: usize,
    range: Range<usize>,
}

pub struct Packed {
    /// For each call: its id, its form, how many long strings it has, and the lengths of its options, its template
    /// and those strings. The template is the request's JSON, with a placeholder for each long string.
    pub numbers: Vec<u32>,
    /// Those texts in a row. None spans two parts.
    pub parts: Vec<Utf16>,
    pub placeholder: Arc<str>,
}

impl Packed {
    pub fn unpack(self: &Arc<Self>) -> impl Iterator<Item = Submission> {
        let mut reader = Reader { numbers: self.numbers.iter(), parts: &self.parts, part: 0, at: 0 };
        std::iter::from_fn(move || {
            let id = reader.number()?;
            let form = *[Form::Chat, Form::Text, Form::Embeddings].get(reader.number()? as usize)?;
            let count = reader.number()?;
            let options = Some(self.text(&reader.span()?)).filter(|json| !json.is_empty());
            let template = reader.span()?;
            let strings = (0..count).map(|_| reader.span()).collect::<Option<_>>()?;
            Some(Submission { id, form, options, request: RequestText { packed: self.clone(), template, strings } })
        })
    }

    fn text(&self, span: &Span) -> String {
        to_utf8(&self.parts[span.part][span.range.clone()])
    }
}

impl RequestText {
    /// In UTF-16 units, which for most text is about its bytes as JSON.
    pub fn size(&self) -> usize {
        self.template.range.len() + self.strings.iter().map(|string| string.range.len()).sum::<usize>()
    }

    pub fn into_json(self) -> Result<String, String> {
        let strings: Vec<String> = self.strings.iter().map(|string| self.packed.text(string)).collect();
        fill(self.packed.text(&self.template), &self.packed.placeholder, &strings)
    }
}

fn fill(template: String, placeholder: &str, strings: &[String]) -> Result<String, String> {
    if strings.is_empty() {
        return Ok(template);
    }
    let bytes: usize = strings.iter().map(String::len).sum();
    // Room for one escape in 16 bytes, which covers prose and most code.
    let mut json = String::with_capacity((template.len() + bytes + bytes / 16).min(MAX_REQUEST_BYTES));
    let mut escaper = Escaper::default();
    let mut rest = template.as_str();
    for string in strings {
        // A getter can give the request another shape each time that it is read.
        let (before, after) =
            rest.split_once(placeholder).ok_or("the request changed while it was being serialized")?;
        json.push_str(before);
        rest = after;
        let mut text = string.as_str();
        // Past the limit the request will be refused, and escaping more of it would only take time and memory.
        while !text.is_empty() && json.len() <= MAX_REQUEST_BYTES {
            text = escaper.piece(text, &mut json);
        }
    }
    json.push_str(rest);
    Ok(json)
}

#[derive(Default)]
struct Escaper {
    quoted: Vec<u8>,
}

impl Escaper {
    /// Appends the start of `text`, escaped and without quotes, and returns the rest.
    fn piece<'a>(&mut self, text: &'a str, json: &mut String) -> &'a str {
        let end = (0..=PIECE_BYTES.min(text.len())).rfind(|&end| text.is_char_boundary(end));
        let (piece, rest) = text.split_at(end.unwrap_or(text.len()));
        self.quoted.clear();
        json_escape_simd::escape_into(piece, &mut self.quoted);
        // SAFETY: the escaper writes `piece`, which is whole characters, between two ASCII quotes, and replaces
        // only ASCII bytes, by ASCII. Checking that again would cost more than the escaping.
        json.push_str(unsafe { str::from_utf8_unchecked(&self.quoted[1..self.quoted.len() - 1]) });
        rest
    }
}

struct Reader<'a> {
    numbers: std::slice::Iter<'a, u32>,
    parts: &'a [Utf16],
    /// Where the next text starts.
    part: usize,
    at: usize,
}

impl Reader<'_> {
    fn number(&mut self) -> Option<u32> {
        self.numbers.next().copied()
    }

    fn span(&mut self) -> Option<Span> {
        let length = self.number()? as usize;
        while self.at + length > self.parts.get(self.part)?.len() {
            self.part += 1;
            self.at = 0;
        }
        self.at += length;
        Some(Span { part: self.part, range: self.at - length..self.at })
    }
}

/// Half an emoji becomes U+FFFD.
fn to_utf8(text: &[u16]) -> String {
    // Most text is ASCII, so room for the worst case is made only for what is left after a first pass.
    let mut utf8 = "\0".repeat(text.len());
    let (read, written) = encoding_rs::mem::convert_utf16_to_str_partial(text, &mut utf8);
    utf8.truncate(written);
    if read == text.len() {
        return utf8;
    }
    let mut rest = "\0".repeat((text.len() - read) * 3);
    let written = encoding_rs::mem::convert_utf16_to_str(&text[read..], &mut rest);
    utf8 + &rest[..written]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(numbers: &[u32], parts: &[&str]) -> Vec<Submission> {
        let parts = parts.iter().map(|part| Box::new(part.encode_utf16().collect::<Vec<_>>()) as Utf16).collect();
        Arc::new(Packed { numbers: numbers.to_vec(), parts, placeholder: "@".into() }).unpack().collect()
    }

    #[test]
    fn long_strings_go_back_in_order_and_escaped() {
        let calls = unpacked(&[4, 1, 2, 2, 9, 3, 2, 5, 2, 0, 0, 2], &[r#"{}["@","@"]"#, "a\"\n💡[]"]);
        let read = calls.into_iter().map(|call| (call.id, call.form, call.options, call.request.into_json().unwrap()));
        let first = (4, Form::Text, Some("{}".into()), r#"["a\"\n","💡"]"#.into());
        assert_eq!(read.collect::<Vec<_>>(), [first, (5, Form::Embeddings, None, "[]".into())]);
    }

    #[test]
    fn a_string_with_no_placeholder_fails_only_its_own_call() {
        let calls = unpacked(&[1, 0, 1, 0, 2, 1, 2, 0, 0, 0, 2], &["{}a{}"]);
        assert_eq!(calls.into_iter().map(|call| call.request.into_json().is_ok()).collect::<Vec<_>>(), [false, true]);
    }
}
