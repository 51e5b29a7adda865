//! Gemini's native API. It is passed on between providers that speak it, and not translated.

mod assemble;
mod encode;
mod reply;

use std::borrow::Cow;

use http::HeaderName;
use serde_json::{Value, json};

use super::body::Body;
use super::classify::Refusal;
use super::edits::Edits;
use super::format::*;
use super::json::strings;
use super::neutral::{Encoder, Untranslatable};
use super::usage::TokenUsage;

pub struct Gemini;

impl Format for Gemini {
    fn name(&self) -> &'static str {
        "Gemini's native API"
    }

    fn path(&self, model: &str, is_stream: bool) -> Cow<'static, str> {
        let method = if is_stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("/models/{}:{method}", model.trim_start_matches("models/")).into()
    }

    /// Without `alt=sse` a stream is one long array, which is passed on as any other path's reply is.
    fn read_path(&self, path: &str, query: &str) -> Option<InUrl> {
        let (model, method) = path.rsplit_once("/models/")?.1.rsplit_once(':')?;
        let is_stream = method == "streamGenerateContent" && query.split('&').any(|pair| pair == "alt=sse");
        (is_stream || method == "generateContent").then(|| InUrl { model: Some(model.into()), is_stream })
    }

    fn probe(&self) -> &'static str {
        r#"{"contents":[{"role":"user","parts":[{"text":"hi"}]}],"generationConfig":{"maxOutputTokens":1}}"#
    }

    fn foreign_base_ending(&self) -> &'static str {
        "/openai"
    }

    fn key_header(&self) -> KeyHeader {
        KeyHeader { name: HeaderName::from_static("x-goog-api-key"), scheme: "" }
    }

    fn max_output(&self, request: &Body) -> Option<f64> {
        request.at("generationConfig").at("maxOutputTokens").0.parse().ok()
    }

    fn prompt_fields(&self) -> Option<[&'static str; 2]> {
        Some(["systemInstruction", "contents"])
    }

    fn demand(&self, request: &Body) -> Demand {
        match request.at("toolConfig").at("functionCallingConfig").at("mode").word() {
            _ if request.at("generationConfig").at("responseMimeType").word().contains("json") => Demand::Json,
            "ANY" => Demand::Call,
            _ => Demand::Prose,
        }
    }

    /// A cache or an uploaded file belongs to one project.
    fn is_pinned(&self, request: &Body) -> bool {
        let is_uploaded = |(name, uri): (&str, &str)| name == "fileUri" && uri.contains("googleapis.com/");
        !request.at("cachedContent").is_blank() || strings(request.at("contents").0).any(is_uploaded)
    }

    /// The model is in the path.
    fn fit(&self, _: &mut Edits, _: &Target) -> Result<(), Untranslatable> {
        Ok(())
    }

    fn read_reply(&self, text: &str, _: &Body) -> Result<Option<TokenUsage>, Box<Refusal>> {
        reply::check(text)
    }

    /// Its SDK knows an error by a number in `code`.
    fn write_error(&self, error: &ErrorReport) -> Value {
        let mut fields = error.fields();
        fields["code"] = error.status.into();
        if !fields["status"].is_string() {
            fields["status"] = Value::from(match error.status {
                401 => "UNAUTHENTICATED",
                403 => "PERMISSION_DENIED",
                404 => "NOT_FOUND",
                402 | 429 => "RESOURCE_EXHAUSTED",
                400..500 => "INVALID_ARGUMENT",
                504 => "DEADLINE_EXCEEDED",
                _ => "UNAVAILABLE",
            });
        }
        json!({ "error": fields })
    }

    fn answers(&self) -> Option<&dyn Answers> {
        Some(self)
    }
}

impl Answers for Gemini {
    fn outline<'a>(&self, answer: &'a str) -> Outline<'a> {
        reply::outline(answer)
    }

    fn event_reader(&self) -> Box<dyn EventReader> {
        Box::<reply::Events>::default()
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<assemble::ReplyAssembler>::default()
    }

    fn events_of(&self, answer: &str) -> Vec<String> {
        vec![answer.into()]
    }

    fn encoder(&self, _: &Body) -> Box<dyn Encoder> {
        Box::<encode::TextEncoder>::default()
    }
}
