//! Unpacks the calls that left JavaScript together, as `js/bridge/outgoing.js` packs them.

use crate::wire::MAX_REQUEST_BYTES;

/// The escaper reserves six bytes for each one that it reads, so it is given a piece at a time.
const PIECE_BYTES: usize = 8 << 10;

/// Text as JavaScript holds it. Copying that out takes its thread a tenth of the time that UTF-8 would.
pub type Utf16 = Box<dyn std::ops::Deref<Target = [u16]> + Send>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Chat,
    /// The short form: the answer's text alone.
    Text,
    Embeddings,
}

/// A call as its caller made it. Nothing in it has been checked.
#[derive(Debug, PartialEq)]
pub struct Submission {
    pub id: u32,
    pub form: Form,
    /// JSON, as is `request`.
    pub options: Option<String>,
    pub request: Result<String, String>,
}

pub struct Packed {
    /// For each call: its id, its form, how many long strings it has, and the lengths of its options, its template
    /// and those strings. The template is the request's JSON, with a placeholder for each long string.
    pub numbers: Vec<u32>,
    /// Those texts in a row. None spans two parts.
    pub parts: Vec<Utf16>,
}

impl Packed {
    pub fn unpack(&self, placeholder: &str) -> impl Iterator<Item = Submission> {
        let mut reader = Reader { numbers: self.numbers.iter(), parts: self.parts.iter(), part: &[] };
        let mut escaper = Escaper::default();
        std::iter::from_fn(move || {
            let id = reader.number()?;
            let form = *[Form::Chat, Form::Text, Form::Embeddings].get(reader.number()? as usize)?;
            let count = reader.number()?;
            let options = Some(reader.text()?).filter(|json| !json.is_empty());
            let template = reader.text()?;
            let strings = (0..count).map(|_| reader.text()).collect::<Option<Vec<_>>>()?;
            Some(Submission { id, form, options, request: fill(template, placeholder, &strings, &mut escaper) })
        })
    }
}

fn fill(template: String, placeholder: &str, strings: &[String], escaper: &mut Escaper) -> Result<String, String> {
    if strings.is_empty() {
        return Ok(template);
    }
    let bytes: usize = strings.iter().map(String::len).sum();
    // Room for one escape in 16 bytes, which covers prose and most code.
    let mut json = String::with_capacity((template.len() + bytes + bytes / 16).min(MAX_REQUEST_BYTES));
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
    parts: std::slice::Iter<'a, Utf16>,
    /// What is left of the current one.
    part: &'a [u16],
}

impl Reader<'_> {
    fn number(&mut self) -> Option<u32> {
        self.numbers.next().copied()
    }

    fn text(&mut self) -> Option<String> {
        let length = self.number()? as usize;
        while self.part.len() < length {
            self.part = self.parts.next()?;
        }
        self.part.split_off(..length).map(to_utf8)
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

    fn packed(numbers: &[u32], parts: &[&str]) -> Packed {
        let parts = parts.iter().map(|part| Box::new(part.encode_utf16().collect::<Vec<_>>()) as Utf16);
        Packed { numbers: numbers.to_vec(), parts: parts.collect() }
    }

    #[test]
    fn long_strings_go_back_in_order_and_escaped() {
        let calls = packed(&[4, 1, 2, 2, 9, 3, 2, 5, 2, 0, 0, 2], &[r#"{}["@","@"]"#, "a\"\n💡[]"]);
        let first =
            Submission {
                id: 4, form: Form::Text, options: Some("{}".into()), request: Ok(r#"["a\"\n","💡"]"#.into())
            };
        let second = Submission { id: 5, form: Form::Embeddings, options: None, request: Ok("[]".into()) };
        assert_eq!(calls.unpack("@").collect::<Vec<_>>(), [first, second]);
    }

    #[test]
    fn a_string_with_no_placeholder_fails_only_its_own_call() {
        let calls = packed(&[1, 0, 1, 0, 2, 1, 2, 0, 0, 0, 2], &["{}a{}"]);
        assert_eq!(calls.unpack("@").map(|call| call.request.is_ok()).collect::<Vec<_>>(), [false, true]);
    }
}
