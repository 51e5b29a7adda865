//! A request as its caller wrote it, and all that the engine may ask of it without knowing its format.

#[cfg(test)]
pub(super) mod tests;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::Method;

use super::body::{Body, TOKEN_CAPS};
use super::chat::{self, Chat};
use super::embeddings::Embeddings;
use super::format::Format;
use super::json::{Raw, unescape};
use super::responses::{Responses, state};
use super::tokens::{self, Bound};

const PROMPT_FIELDS: [&str; 6] = ["messages", "input", "tools", "instructions", "prompt", "functions"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A conversation, in any format.
    Chat,
    Embeddings,
    /// Any other path of an SDK: sent and answered byte for byte.
    Verbatim,
}

pub(super) enum Route {
    Format(&'static dyn Format),
    /// `path` includes the query.
    Verbatim {
        method: Method,
        path: String,
        body: Bytes,
    },
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Request(Arc<Parts>);

struct Parts {
    operation: Operation,
    route: Route,
    /// Empty for a verbatim body that is not a JSON object.
    body: Body,
    model: Option<Box<str>>,
    prompt_tokens: u32,
    is_pinned: bool,
}

impl Request {
    /// `json` is from a JSON writer, here and below, so its grammar is not checked.
    pub fn chat(json: String) -> Result<Self, String> {
        Self::of_chat(Body::of_valid(json)?)
    }

    pub fn embeddings(json: String) -> Result<Self, String> {
        Self::of_embeddings(Body::of_valid(json)?)
    }

    /// Chat or embeddings, by what it holds.
    pub fn batch_item(json: String) -> Result<Self, String> {
        let body = Body::of_valid(json)?;
        if body.field("input").is_some() && body.field("messages").is_none() {
            return Self::of_embeddings(body);
        }
        Self::of_chat(body)?.without_stream()
    }

    /// The smallest question that shows whether a provider answers.
    pub fn probe(model: Option<&str>) -> Self {
        let body = |json: &str| Body::parse(json.into()).expect("these constants are JSON objects");
        match model {
            Some(model) if model.contains("embed") => Self::embeddings_probe(),
            Some(_) => {
                let chat = body(r#"{"messages":[{"role":"user","content":"hi"}],"max_tokens":1}"#);
                Self::new(Operation::Chat, Route::Format(&Chat), chat)
            }
            None => {
                let route = Route::Verbatim { method: Method::GET, path: "/models".into(), body: Bytes::new() };
                Self::new(Operation::Verbatim, route, body("{}"))
            }
        }
    }

    /// The same, of this request's kind, which a model's name does not always show.
    pub fn probe_like(&self, model: Option<&str>) -> Self {
        if self.operation() == Operation::Embeddings { Self::embeddings_probe() } else { Self::probe(model) }
    }

    fn embeddings_probe() -> Self {
        Self::embeddings(r#"{"input":"hi"}"#.into()).expect("it has an input")
    }

    pub(super) fn new(operation: Operation, route: Route, body: Body) -> Self {
        let model = body.at("model").escaped().filter(|model| !model.is_empty()).map(|model| unescape(model).into());
        let prompt = PROMPT_FIELDS.iter().filter_map(|name| body.field(name));
        let prompt_tokens = prompt.map(|json| tokens::estimate(json, Bound::Likely)).sum::<u64>();
        let is_pinned = match &route {
            Route::Format(format) => format.path() == Responses.path() && state::refers_to_state(&body),
            Route::Verbatim { .. } => true,
        };
        let prompt_tokens = prompt_tokens.try_into().unwrap_or(u32::MAX);
        Self(Arc::new(Parts { operation, route, body, model, prompt_tokens, is_pinned }))
    }

    fn of_chat(body: Body) -> Result<Self, String> {
        match body.at("messages").listed() {
            None => Err("messages must be an array, such as [{ role: 'user', content: 'Hello' }]".into()),
            Some("") => Err("messages must hold at least one message".into()),
            Some(_) => Self::new(Operation::Chat, Route::Format(&Chat), body).with_valid_stream(),
        }
    }

    fn of_embeddings(body: Body) -> Result<Self, String> {
        body.field("input").ok_or("an embeddings request needs an input")?;
        Self::new(Operation::Embeddings, Route::Format(&Embeddings), body).with_valid_stream()?.without_stream()
    }

    /// A lenient provider would stream, and its answer would count against it as garbage.
    fn with_valid_stream(self) -> Result<Self, String> {
        match self.field("stream") {
            None | Some("true" | "false" | "null") => Ok(self),
            Some(_) => Err("stream must be true or false".into()),
        }
    }

    /// For the calls that have no way to return a stream.
    pub fn without_stream(self) -> Result<Self, String> {
        if self.is_stream() { Err("only chatCompletion(request) can stream".into()) } else { Ok(self) }
    }

    pub(super) fn route(&self) -> &Route {
        &self.0.route
    }

    pub(super) fn body(&self) -> &Body {
        &self.0.body
    }

    pub(super) fn is_chat_completion(&self) -> bool {
        self.is_in(&Chat)
    }

    fn is_in(&self, format: &dyn Format) -> bool {
        matches!(self.route(), Route::Format(own) if own.path() == format.path())
    }

    pub fn operation(&self) -> Operation {
        self.0.operation
    }

    pub fn json(&self) -> &str {
        self.0.body.json()
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.json().len() + if let Route::Verbatim { body, .. } = self.route() { body.len() } else { 0 }
    }

    /// A top-level field as raw JSON.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.body.field(name)
    }

    pub fn model(&self) -> Option<&str> {
        self.0.model.as_deref()
    }

    /// Whether it gives a model that is not a name.
    pub fn has_bad_model(&self) -> bool {
        self.model().is_none() && self.field("model").is_some_and(|model| model != "null")
    }

    pub fn is_stream(&self) -> bool {
        self.field("stream") == Some("true")
    }

    /// The cap on the answer's tokens, under any of its names. llama.cpp's -1 means that there is none.
    pub fn max_output(&self) -> Option<u32> {
        let cap = TOKEN_CAPS.iter().find_map(|name| self.field(name)?.parse::<f64>().ok())?;
        (cap >= 0.0).then_some(cap as u32)
    }

    /// What a provider's rate limit is likely to charge for the prompt.
    pub fn prompt_tokens(&self) -> u32 {
        self.0.prompt_tokens
    }

    /// Only one provider can answer it, and sending it twice at once could do the thing twice.
    pub fn is_pinned(&self) -> bool {
        self.0.is_pinned
    }

    /// False where a second copy could create a second job or file.
    pub fn is_repeatable(&self) -> bool {
        !matches!(self.route(), Route::Verbatim { method, .. } if !method.is_idempotent())
    }

    pub fn is_cacheable(&self) -> bool {
        self.is_chat_completion() || self.operation() == Operation::Embeddings
    }

    pub fn may_cache(&self, answer: &str) -> bool {
        self.is_cacheable() && (!self.is_chat_completion() || chat::is_usable(answer, self.wants_json()))
    }

    pub fn can_truncate(&self) -> bool {
        self.is_chat_completion()
    }

    /// The built-in quality check. `None` for a request whose answer is not scored.
    pub fn is_usable(&self, answer: &str) -> Option<bool> {
        (self.is_chat_completion() && !self.is_stream()).then(|| chat::is_usable(answer, self.wants_json()))
    }

    /// False if the caller will parse the answer, so that a fallback's prose cannot stand in for it.
    pub fn takes_prose(&self) -> bool {
        let forces_call = |choice: Raw| {
            !matches!(choice.0, "null" | "\"auto\"" | "\"none\"")
                && choice.at("allowed_tools").at("mode").word() != "auto"
        };
        let forces_call = ["tool_choice", "function_call"].iter().any(|name| forces_call(self.body().at(name)));
        self.is_chat_completion() && !self.wants_json() && !forces_call
    }

    fn wants_json(&self) -> bool {
        self.body().at("response_format").at("type").word().starts_with("json")
    }

    /// The ids of the stored responses and items that it names.
    pub fn references(&self) -> Vec<&str> {
        let response = match self.route() {
            Route::Format(_) if !self.is_in(&Responses) => return Vec::new(),
            Route::Format(_) => self.body().at("previous_response_id").escaped(),
            Route::Verbatim { path, .. } => path.strip_prefix("/responses/").and_then(|id| id.split(['/', '?']).next()),
        };
        response.into_iter().chain(state::ids_in(self.body().at("input").0)).collect()
    }

    /// The ids that a later request may name, in all or part of the answer.
    pub fn stored_ids<'a>(&self, answer: &'a str) -> Vec<&'a str> {
        if self.is_in(&Responses) { state::ids_in(answer).collect() } else { Vec::new() }
    }
}

/// Shows no prompt.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({} bytes)", self.size())
    }
}
