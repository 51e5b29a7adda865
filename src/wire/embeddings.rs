//! OpenAI's embeddings, which every provider that has any has copied.

use std::borrow::Cow;

use super::body::Body;
use super::chat::fit::{omit_refused, rename};
use super::classify::Refusal;
use super::edits::Edits;
use super::format::{Format, Target};
use super::neutral::Untranslatable;
use super::reply;
use super::usage::TokenUsage;

pub const FIELDS: [&str; 4] = ["dimensions", "encoding_format", "input_type", "output_dimension"];

pub struct Embeddings;

impl Format for Embeddings {
    fn name(&self) -> &'static str {
        "embeddings"
    }

    fn path(&self, _: &str, _: bool) -> Cow<'static, str> {
        "/embeddings".into()
    }

    fn probe(&self) -> &'static str {
        r#"{"input":"hi"}"#
    }

    fn check(&self, request: &Body) -> Result<(), String> {
        request.field("input").map(drop).ok_or_else(|| "an embeddings request needs an input".into())
    }

    fn fit(&self, request: &mut Edits, target: &Target) -> Result<(), Untranslatable> {
        request.set_model(target.model_name);
        omit_refused(request, target);
        for &names in target.profile.embedding_renames {
            rename(request, target, names);
        }
        Ok(())
    }

    fn read_reply(&self, text: &str, request: &Body) -> Result<Option<TokenUsage>, Box<Refusal>> {
        let list = reply::open(text)?;
        let given = list.at("data").items().iter().filter(|item| item.is_object()).count();
        // A list of numbers is one text, as tokens.
        let asked = request.at("input").items().iter().filter(|input| input.0.starts_with(['"', '[', '{'])).count();
        if given == 0 {
            return Err(reply::lacks(&list, text, "embeddings"));
        }
        if given < asked {
            return Err(reply::broken(format!("the reply had {given} embeddings for {asked} inputs")));
        }
        Ok(TokenUsage::read(list.at("usage")))
    }
}
