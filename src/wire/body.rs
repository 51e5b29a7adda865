//! A request's body: JSON text with an index of its top-level fields.
//!
//! A tree for each request would multiply the memory that a full queue takes. Decisions read single fields instead.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::json::{self, NULL, Raw};

/// Under serde_json's own limit of 128, so that whatever is accepted here can become a tree later.
pub const MAX_DEPTH: usize = 100;
pub const MAX_REQUEST_BYTES: usize = 64 << 20;

/// The names under which a request caps its answer, the one that wins first.
pub const TOKEN_CAPS: [&str; 3] = ["max_completion_tokens", "max_tokens", "max_output_tokens"];

const NOT_AN_OBJECT: &str = "the request must be an object that has messages or an input";

/// Cheap to clone: the clones share one copy of the text.
#[derive(Clone)]
pub struct Body(Arc<Indexed>);

struct Indexed {
    json: String,
    /// The places of each name, without its quotes, and of its value.
    fields: Vec<(Range<usize>, Range<usize>)>,
}

impl Body {
    pub fn parse(json: String) -> Result<Self, String> {
        Some(Self::of_valid(json)?).filter(|body| json::is_grammatical(body.json())).ok_or(NOT_AN_OBJECT.into())
    }

    /// For text from a JSON writer. Checking a long prompt's grammar would add a quarter to the cost of its call.
    pub fn of_valid(mut json: String) -> Result<Self, String> {
        if json.len() > MAX_REQUEST_BYTES {
            return Err(format!("the request is larger than the limit of {} MiB", MAX_REQUEST_BYTES >> 20));
        }
        if json.starts_with('\u{feff}') {
            json.remove(0);
        }
        if let Cow::Owned(mended) = json::mend(&json) {
            json = mended;
        }
        if json::is_deeper_than(&json, MAX_DEPTH) {
            return Err(format!("the request is nested more than {MAX_DEPTH} levels deep"));
        }
        json.shrink_to_fit();
        let object = Some(Raw(json.trim_ascii())).filter(|value| value.is_object()).ok_or(NOT_AN_OBJECT)?.object();
        let fields = object.0.iter().map(|(name, value)| (place(&json, name), place(&json, value.0))).collect();
        Ok(Self(Arc::new(Indexed { json, fields })))
    }

    pub fn json(&self) -> &str {
        &self.0.json
    }

    /// The same text, not copied.
    pub fn bytes(&self) -> Bytes {
        Bytes::from_owner(self.clone())
    }

    /// Each field's name, still escaped, and its raw JSON.
    pub fn fields(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.fields.iter().map(|(name, value)| (&self.0.json[name.clone()], &self.0.json[value.clone()]))
    }

    /// Of two fields with one name the last counts, as in `JSON.parse`.
    pub fn field(&self, wanted: &str) -> Option<&str> {
        self.fields().rfind(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    /// A field, or null.
    pub fn at(&self, name: &str) -> Raw<'_> {
        self.field(name).map_or(NULL, Raw)
    }
}

/// Where `part`, a slice of `whole`, lies in it.
pub fn place(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        self.json().as_bytes()
    }
}
