//! The list of formats, by the value of the `api` option.

use std::fmt;

use super::chat::Chat;
use super::embeddings::Embeddings;
use super::format::Format;
use super::gemini::Gemini;
use super::messages::{Messages, is_messages};
use super::responses::Responses;

pub struct Api {
    pub name: &'static str,
    /// A conversation in none of them is translated into the first.
    pub(super) formats: &'static [&'static dyn Format],
}

pub static APIS: &[Api] = &[
    Api { name: "openai", formats: &[&Chat, &Responses, &Embeddings] },
    Api { name: "responses", formats: &[&Responses, &Embeddings] },
    Api { name: "anthropic", formats: &[&Messages] },
    Api { name: "gemini", formats: &[&Gemini] },
];

impl Api {
    pub(super) fn is_messages(&self) -> bool {
        is_messages(self.formats[0])
    }
}

pub fn formats() -> impl Iterator<Item = &'static dyn Format> {
    APIS.iter().flat_map(|api| api.formats).copied()
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
