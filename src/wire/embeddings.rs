//! OpenAI's embeddings, which every provider that has any has copied.

use bytes::Bytes;

use super::body::Body;
use super::chat::fit::{omit_refused, rename};
use super::classify::Refusal;
use super::edits::Edits;
use super::format::{Format, Target, Untranslatable};
use super::reply::{self, Answer};
use super::usage::TokenUsage;

pub const FIELDS: [&str; 4] = ["dimensions", "encoding_format", "input_type", "output_dimension"];

pub struct Embeddings;

impl Format for Embeddings {
    fn path(&self) -> &'static str {
        "/embeddings"
    }

    fn write_request(&self, mut edits: Edits, target: &Target) -> Result<Bytes, Untranslatable> {
        omit_refused(&mut edits, target);
        for &names in target.profile.embedding_renames {
            rename(&mut edits, target, names);
        }
        Ok(edits.into_bytes())
    }

    fn read_reply(&self, text: String, _: &Body) -> Result<Answer, Box<Refusal>> {
        let object = reply::open(&text)?;
        if !object.at("data").listed().is_some_and(|items| items.starts_with('{')) {
            return Err(
                reply::complaint(&object, &text).unwrap_or_else(|| reply::broken("the reply had no embeddings"))
            );
        }
        let usage = TokenUsage::read(object.at("usage"));
        Ok(Answer { json: text, usage })
    }
}
