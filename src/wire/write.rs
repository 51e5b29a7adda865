//! Writes JSON. Escaping is most of that work for a prompt or an answer, and serde_json does it a byte at a time.

use std::fmt::Write;

use serde_json::Value;

/// The escaper reserves six bytes for each one that it reads, so it is given a piece at a time.
const PIECE_BYTES: usize = 8 << 10;

/// `size` is about the length to expect.
pub fn to_json(value: &Value, size: usize) -> String {
    let mut json = String::with_capacity(size + size / 8);
    Escaper::default().value(value, &mut json);
    json
}

#[derive(Default)]
pub struct Escaper {
    quoted: Vec<u8>,
}

impl Escaper {
    /// Appends the start of `text`, escaped and without quotes, and returns the rest.
    pub fn piece<'a>(&mut self, text: &'a str, json: &mut String) -> &'a str {
        let end = (0..=PIECE_BYTES.min(text.len())).rfind(|&end| text.is_char_boundary(end));
        let (piece, rest) = text.split_at(end.unwrap_or(text.len()));
        self.quoted.clear();
        json_escape_simd::escape_into(piece, &mut self.quoted);
        // SAFETY: the escaper writes `piece`, which is whole characters, between two ASCII quotes, and replaces
        // only ASCII bytes, by ASCII. Checking that again would cost more than the escaping.
        json.push_str(unsafe { str::from_utf8_unchecked(&self.quoted[1..self.quoted.len() - 1]) });
        rest
    }

    fn string(&mut self, mut text: &str, json: &mut String) {
        json.push('"');
        while !text.is_empty() {
            text = self.piece(text, json);
        }
        json.push('"');
    }

    /// The recursion is bounded by the parser's limit on nesting.
    fn value(&mut self, value: &Value, json: &mut String) {
        let comma = |index| if index == 0 { "" } else { "," };
        match value {
            Value::String(text) => self.string(text, json),
            Value::Array(items) => {
                json.push('[');
                for (index, item) in items.iter().enumerate() {
                    json.push_str(comma(index));
                    self.value(item, json);
                }
                json.push(']');
            }
            Value::Object(fields) => {
                json.push('{');
                for (index, (name, field)) in fields.iter().enumerate() {
                    json.push_str(comma(index));
                    self.string(name, json);
                    json.push(':');
                    self.value(field, json);
                }
                json.push('}');
            }
            plain => _ = write!(json, "{plain}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_text_is_what_serde_json_writes() {
        let long = "\"订单\"\n\u{1}💡\\".repeat(PIECE_BYTES);
        let value = json!({ "": [], "a\"b": {}, "c": [null, true, -1, 0.5, 1e300, "", long, { "d": [[u64::MAX]] }] });
        assert_eq!(to_json(&value, 0), value.to_string());
    }
}
