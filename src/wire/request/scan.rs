//! The one pass over a request: puts the lifted strings back, indexes the fields and weighs the prompt.
//!
//! A second pass over a long prompt would double the cost of the call. The text comes from `JSON.stringify`, so this
//! follows strings and brackets only, and leaves the rest of JSON's grammar unchecked.

use super::{Field, Indexed, MAX_DEPTH, MAX_REQUEST_BYTES};
use crate::wire::scan::{end_of_plain_text, first_escape};
use crate::wire::write::Escaper;

const PROMPT_FIELDS: [&str; 6] = ["messages", "input", "tools", "instructions", "prompt", "functions"];
/// About what OpenAI charges for a photo. An image's base64 says nothing of its price.
const ATTACHMENT_TOKENS: usize = 800;

const NOT_AN_OBJECT: &str = "the request must be an object that has messages or an input";
const LIFTED_MISMATCH: &str = "the request changed while it was being serialized";

pub(super) fn assemble(skeleton: &str, marker: &str, lifted: &[String]) -> Result<Indexed, String> {
    let skeleton = skeleton.trim_start_matches('\u{feff}').trim_ascii();
    if !skeleton.starts_with('{') {
        return Err(NOT_AN_OBJECT.into());
    }
    let lifted_bytes: usize = lifted.iter().map(String::len).sum();
    check_size((skeleton.len() + lifted_bytes).saturating_sub(marker.len() * lifted.len()))?;

    // Room for one escape in 16 bytes, which covers prose and most code. The rest is given back at the end.
    let json = String::with_capacity(skeleton.len() + lifted_bytes + lifted_bytes / 16);
    let mut scan = Scan { skeleton, copied: 0, json, fields: Vec::with_capacity(4), weight: Weight::default() };
    scan.run(marker, lifted)?;
    let Scan { mut json, copied, fields, weight, .. } = scan;
    json.push_str(&skeleton[copied..]);
    check_size(json.len())?;
    Ok(Indexed {
        json: json.into_boxed_str(),
        fields: fields[..].into(),
        unescaped_model: None,
        prompt_tokens: weight.tokens(),
    })
}

fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > MAX_REQUEST_BYTES {
        return Err(format!("the request is larger than the limit of {} MiB", MAX_REQUEST_BYTES >> 20));
    }
    Ok(())
}

struct Scan<'a> {
    skeleton: &'a str,
    /// `skeleton[..copied]` is in `json` already. The rest is copied in runs, when something must be put in.
    copied: usize,
    json: String,
    fields: Vec<Field>,
    weight: Weight,
}

impl Scan<'_> {
    fn run(&mut self, marker: &str, lifted: &[String]) -> Result<(), String> {
        let skeleton = self.skeleton;
        let bytes = skeleton.as_bytes();
        let (mut unplaced, mut escaper) = (lifted.iter(), Escaper::default());
        let (mut at, mut depth) = (1, 1);
        // The innermost field's name, and the top-level field that is being read.
        let mut name = "";
        let mut open: Option<Field> = None;
        let mut in_prompt = false;

        while depth > 0 {
            let start = at;
            at += 1;
            match *bytes.get(start).ok_or(NOT_AN_OBJECT)? {
                b'"' => {
                    let position = self.position(start);
                    at = self.string_end(at).ok_or(NOT_AN_OBJECT)?;
                    let mut text = &skeleton[start + 1..at - 1];
                    if let [b':', value @ ..] = bytes[at..].trim_ascii_start() {
                        name = text;
                        let name_end = self.position(at - 1);
                        at = bytes.len() - value.trim_ascii_start().len();
                        if depth == 1 {
                            open = Some(Field { name: position + 1..name_end, value: self.position(at)..0 });
                            in_prompt = PROMPT_FIELDS.contains(&name);
                        }
                        continue;
                    }
                    if !lifted.is_empty() && text == marker {
                        text = unplaced.next().ok_or(LIFTED_MISMATCH)?;
                        self.cut(start + 1, at - 1);
                        self.push_escaped(text, &mut escaper)?;
                    }
                    if in_prompt {
                        self.weight.add_string(name, text);
                    }
                }
                b'{' | b'[' if depth == MAX_DEPTH => {
                    return Err(format!("the request is nested more than {MAX_DEPTH} levels deep"));
                }
                b'{' | b'[' => depth += 1,
                end @ (b',' | b'}') if depth == 1 => {
                    if let Some(mut field) = open.take() {
                        field.value.end = self.position(bytes[..start].trim_ascii_end().len());
                        self.weight.bytes += if in_prompt { field.value.len() } else { 0 };
                        self.fields.push(field);
                    }
                    depth -= usize::from(end == b'}');
                }
                b']' if depth == 1 => return Err(NOT_AN_OBJECT.into()),
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
        if at < bytes.len() {
            return Err(NOT_AN_OBJECT.into());
        }
        unplaced.next().map_or(Ok(()), |_| Err(LIFTED_MISMATCH.into()))
    }

    /// Where the skeleton's byte `at`, not yet copied, will stand. The size limit keeps it within 32 bits.
    fn position(&self, at: usize) -> u32 {
        (self.json.len() + at - self.copied) as u32
    }

    /// Copies up to `from` and skips to `to`, so that the caller can push something in its place.
    fn cut(&mut self, from: usize, to: usize) {
        self.json.push_str(&self.skeleton[self.copied..from]);
        self.copied = to;
    }

    /// The position after the closing quote. Mends half an emoji on the way: servers answer it with a 400 or a 500.
    #[inline]
    fn string_end(&mut self, mut at: usize) -> Option<usize> {
        let bytes = self.skeleton.as_bytes();
        // Most strings of a schema are a word or two, and end before memchr would have started.
        at = end_of_plain_text(bytes.get(..at + 16).unwrap_or(bytes), at);
        if bytes.get(at) == Some(&b'"') {
            return Some(at + 1);
        }
        loop {
            at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
            if bytes[at] == b'"' {
                return Some(at + 1);
            }
            let (character, length) = first_escape(&self.skeleton[at..]);
            if character == Some(char::REPLACEMENT_CHARACTER) {
                self.cut(at, at + length);
                self.json.push(char::REPLACEMENT_CHARACTER);
            }
            at += length.max(2);
        }
    }

    fn push_escaped(&mut self, mut text: &str, escaper: &mut Escaper) -> Result<(), String> {
        while !text.is_empty() {
            text = escaper.piece(text, &mut self.json);
            check_size(self.json.len())?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Weight {
    bytes: usize,
    non_ascii_bytes: usize,
    attachments: usize,
    attachment_bytes: usize,
}

impl Weight {
    fn add_string(&mut self, name: &str, text: &str) {
        if matches!(name, "url" | "image_url" | "file_data" | "data") {
            self.attachments += 1;
            self.attachment_bytes += text.len();
        } else {
            self.non_ascii_bytes += non_ascii_bytes(text.as_bytes());
        }
    }

    /// Four bytes of ASCII make a token, and so do three of anything else: one Chinese character.
    fn tokens(&self) -> u32 {
        let ascii = self.bytes.saturating_sub(self.attachment_bytes + self.non_ascii_bytes);
        let attachments = self.attachments.saturating_mul(ATTACHMENT_TOKENS);
        attachments.saturating_add(ascii.div_ceil(4) + self.non_ascii_bytes / 3).try_into().unwrap_or(u32::MAX)
    }
}

/// Exact for a short text. A long one is judged by samples spread over it.
fn non_ascii_bytes(text: &[u8]) -> usize {
    const SAMPLES: usize = 16;
    const SAMPLE: usize = 32;
    let count = |bytes: &[u8]| if bytes.is_ascii() { 0 } else { bytes.iter().filter(|byte| !byte.is_ascii()).count() };
    let stride = text.len() / SAMPLES;
    if stride <= SAMPLE {
        return count(text);
    }
    text.chunks_exact(stride).map(|part| count(&part[..SAMPLE])).sum::<usize>() * stride / SAMPLE
}
