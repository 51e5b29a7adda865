//! Calls that left JavaScript together, as `js/outgoing.js` packs them.

use std::sync::Arc;
use std::time::Instant;

use super::batch::Batch;
use super::call::{Kind, Submission};
use super::client::Client;

/// Text as JavaScript holds it. Copying that out takes its thread a tenth of the time that UTF-8 would.
pub type Utf16 = Box<dyn std::ops::Deref<Target = [u16]> + Send>;

pub struct Lot {
    pub client: Arc<Client>,
    pub batch: Option<Arc<Batch>>,
    pub started: Instant,
    /// For each call: its id, its form, how many strings were lifted out of it, and the lengths of its options, its
    /// skeleton and those strings.
    pub numbers: Vec<u32>,
    /// Those texts in a row. None spans two parts.
    pub parts: Vec<Utf16>,
}

impl Lot {
    pub fn calls(&self) -> impl Iterator<Item = (u32, Submission)> {
        let mut reader = Reader { numbers: self.numbers.iter(), parts: self.parts.iter(), part: &[] };
        std::iter::from_fn(move || {
            let (id, form, lifted) = (reader.number()?, reader.number()?, reader.number()?);
            let kind = match form {
                _ if self.batch.is_some() => Kind::BatchItem,
                1 => Kind::Text,
                2 => Kind::Embeddings,
                _ => Kind::Chat,
            };
            let submission = Submission {
                options: Some(reader.text()?).filter(|json| !json.is_empty()),
                skeleton: reader.text()?,
                lifted: (0..lifted).map(|_| reader.text()).collect::<Option<_>>()?,
                batch: self.batch.clone(),
                ..Submission::of(self.client.clone(), kind, self.started)
            };
            Some((id, submission))
        })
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
