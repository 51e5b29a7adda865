//! The list of formats, by the value of the `api` option.

use std::fmt;

use super::chat::Chat;
use super::embeddings::Embeddings;
use super::format::Format;
use super::messages::Messages;
use super::responses::Responses;

pub struct Api {
    pub name: &'static str,
    /// The first is the one that a chat goes in.
    pub(super) formats: &'static [&'static dyn Format],
}

pub static APIS: &[Api] = &[
    Api { name: "openai", formats: &[&Chat, &Responses, &Embeddings] },
    Api { name: "anthropic", formats: &[&Messages] },
];

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
