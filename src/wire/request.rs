//! A request as its caller wrote it, and all that the engine may ask of it without knowing its format.

#[cfg(test)]
pub(super) mod tests;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method};

use super::body::Body;
use super::chat::Chat;
use super::embeddings::Embeddings;
use super::format::{Demand, Format, InUrl, Outline};
use super::framing::Framing;
use super::json::{self, Raw, unescape};
use super::stop::Stop;
use super::tokens::{self, Bound};

const PROMPT_FIELDS: [&str; 9] =
    ["messages", "input", "tools", "instructions", "prompt", "functions", "system", "contents", "systemInstruction"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A conversation, in any format.
    Chat,
    Embeddings,
    /// Any other path of an SDK: sent and answered byte for byte.
    Verbatim,
}

/// What an SDK said outside its body.
#[derive(Clone, Default)]
pub(super) struct FromSdk {
    pub in_url: InUrl,
    /// Those of `Format::own_headers`.
    pub headers: HeaderMap,
    pub verbatim: Option<Verbatim>,
}

#[derive(Clone)]
pub(super) struct Verbatim {
    pub method: Method,
    /// With the query.
    pub path: String,
    pub body: Bytes,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Request(Arc<Parts>);

struct Parts {
    /// For a verbatim request, that of its SDK.
    format: &'static dyn Format,
    /// Empty for a verbatim body that is not a JSON object.
    body: Body,
    sdk: Option<Box<FromSdk>>,
    model: Option<Box<str>>,
    prompt_tokens: u32,
    is_pinned: bool,
}

impl Request {
    /// `json` is from a JSON writer, here and below, so its grammar is not checked.
    pub fn chat(json: String) -> Result<Self, String> {
        Self::checked(&Chat, Body::of_valid(json)?, None)
    }

    pub fn embeddings(json: String) -> Result<Self, String> {
        Self::checked(&Embeddings, Body::of_valid(json)?, None)
    }

    /// Chat or embeddings, by what it holds.
    pub fn batch_item(json: String) -> Result<Self, String> {
        let body = Body::of_valid(json)?;
        let is_embeddings = body.field("input").is_some() && body.field("messages").is_none();
        Self::checked(if is_embeddings { &Embeddings } else { &Chat }, body, None)?.without_stream()
    }

    pub(super) fn probe_in(format: &'static dyn Format, model: Option<&str>) -> Self {
        let body = |json: &str| Body::parse(json.into()).expect("the probes are JSON objects");
        if model.is_some() {
            return Self::new(format, body(format.probe()), None);
        }
        let verbatim = Some(Verbatim { method: Method::GET, path: "/models".into(), body: Bytes::new() });
        Self::new(format, body("{}"), Some(FromSdk { verbatim, ..FromSdk::default() }))
    }

    pub(super) fn new(format: &'static dyn Format, body: Body, sdk: Option<FromSdk>) -> Self {
        let in_url = sdk.as_ref().and_then(|sdk| sdk.in_url.model.as_deref());
        let model = in_url.or(body.at("model").escaped()).filter(|model| !model.is_empty());
        let model = model.map(|model| unescape(model).into());
        let prompt = PROMPT_FIELDS.iter().filter_map(|name| body.field(name));
        let prompt_tokens = prompt.map(|json| tokens::estimate(json, Bound::Likely)).sum::<u64>();
        let prompt_tokens = prompt_tokens.try_into().unwrap_or(u32::MAX);
        let is_pinned = sdk.as_ref().is_some_and(|sdk| sdk.verbatim.is_some()) || format.is_pinned(&body);
        Self(Arc::new(Parts { format, body, sdk: sdk.map(Box::new), model, prompt_tokens, is_pinned }))
    }

    pub(super) fn checked(format: &'static dyn Format, body: Body, sdk: Option<FromSdk>) -> Result<Self, String> {
        format.check(&body)?;
        // A lenient provider would stream, and its answer would count against it as garbage.
        if !matches!(body.at("stream").0, "true" | "false" | "null") {
            return Err("stream must be true or false".into());
        }
        let request = Self::new(format, body, sdk);
        if request.operation() == Operation::Embeddings { request.without_stream() } else { Ok(request) }
    }

    pub(super) fn with_body(&self, json: String) -> Result<Self, String> {
        Ok(Self::new(self.format(), Body::parse(json)?, self.0.sdk.as_deref().cloned()))
    }

    /// For the calls that have no way to return a stream.
    pub fn without_stream(self) -> Result<Self, String> {
        if self.is_stream() { Err("only chatCompletion(request) can stream".into()) } else { Ok(self) }
    }

    pub(super) fn format(&self) -> &'static dyn Format {
        self.0.format
    }

    pub(super) fn is_in(&self, format: &dyn Format) -> bool {
        self.format().name() == format.name()
    }

    pub(super) fn body(&self) -> &Body {
        &self.0.body
    }

    pub(super) fn verbatim(&self) -> Option<&Verbatim> {
        self.0.sdk.as_ref()?.verbatim.as_ref()
    }

    pub(super) fn own_headers(&self) -> HeaderMap {
        self.0.sdk.as_ref().map(|sdk| sdk.headers.clone()).unwrap_or_default()
    }

    pub(super) fn framing(&self) -> Framing {
        self.format().answers().filter(|_| self.0.sdk.is_some()).map_or(Framing::List, Framing::Events)
    }

    pub fn operation(&self) -> Operation {
        match self.format().answers() {
            _ if self.verbatim().is_some() => Operation::Verbatim,
            Some(_) => Operation::Chat,
            None => Operation::Embeddings,
        }
    }

    pub fn json(&self) -> &str {
        self.0.body.json()
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.json().len() + self.verbatim().map_or(0, |verbatim| verbatim.body.len())
    }

    /// All that its answer depends on, for a cache's key.
    pub fn identity(&self) -> impl Iterator<Item = &[u8]> {
        let headers = self.0.sdk.iter().flat_map(|sdk| sdk.headers.values()).map(|value| value.as_bytes());
        [self.format().name(), self.model().unwrap_or_default(), self.json()]
            .map(str::as_bytes)
            .into_iter()
            .chain(headers)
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
        self.field("stream") == Some("true") || self.0.sdk.as_ref().is_some_and(|sdk| sdk.in_url.is_stream)
    }

    /// The cap on the answer's tokens.
    pub fn max_output(&self) -> Option<u32> {
        self.format().max_output(self.body()).filter(|&cap| cap >= 0.0).map(|cap| cap as u32)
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
        self.verbatim().map_or_else(|| self.field("background") != Some("true"), |it| it.method.is_idempotent())
    }

    pub fn is_cacheable(&self) -> bool {
        !self.is_pinned()
    }

    /// An answer that is empty, or cut by its cap or a filter, must not stand in for a good one.
    pub fn may_cache(&self, answer: &str) -> bool {
        let is_whole = |reason: &&str| matches!(Stop::of(reason), Stop::End | Stop::ToolCalls);
        let is_good = |outline: Outline| outline.stop_reasons.iter().all(is_whole) && self.is_met_by(&outline);
        self.is_cacheable() && (self.operation() == Operation::Embeddings || is_good(self.outline(answer)))
    }

    pub fn can_truncate(&self) -> bool {
        self.is_chat_completion()
    }

    /// The built-in quality check. `None` for a request whose answer is not scored.
    pub fn is_usable(&self, answer: &str) -> Option<bool> {
        (self.is_chat_completion() && !self.is_stream()).then(|| self.is_met_by(&self.outline(answer)))
    }

    /// Whether a fallback's prose can stand in for the answer.
    pub fn takes_prose(&self) -> bool {
        self.operation() == Operation::Chat && !self.is_pinned() && self.format().demand(self.body()) == Demand::Prose
    }

    pub fn outline<'a>(&self, answer: &'a str) -> Outline<'a> {
        let of_vectors = || Outline { model: Raw(answer).at("model").word(), ..Outline::default() };
        self.format().answers().map_or_else(of_vectors, |answers| answers.outline(answer))
    }

    fn is_chat_completion(&self) -> bool {
        self.is_in(&Chat) && self.verbatim().is_none()
    }

    /// Whether the answer says something, and the JSON that it owes parses.
    fn is_met_by(&self, answer: &Outline) -> bool {
        let text = unescape(&answer.text);
        match self.format().demand(self.body()) {
            _ if !answer.calls.is_empty() => answer.calls.iter().all(|&is_json| is_json),
            Demand::Json => json::parse(&text).is_some(),
            _ => !text.trim().is_empty() || answer.has_media,
        }
    }
}

/// Shows no prompt.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({} bytes)", self.size())
    }
}
