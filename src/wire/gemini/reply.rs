//! What a reply says. Each event of a stream has the same shape, and the last has a `finishReason`.

use crate::wire::classify::Refusal;
use crate::wire::format::{EventKind, EventReader, Outline};
use crate::wire::json::{Object, Raw};
use crate::wire::reply;
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

struct Reply<'a> {
    fields: Object<'a>,
    candidates: Vec<Object<'a>>,
    /// The prompt was refused. That is an answer, which Google's SDK hands to the caller.
    is_blocked: bool,
    usage: Option<TokenUsage>,
}

impl<'a> Reply<'a> {
    fn read(text: &'a str) -> Result<Self, Box<Refusal>> {
        let fields = reply::open(text)?;
        let candidates: Vec<_> = fields.at("candidates").items().into_iter().map(Raw::object).collect();
        candidates.iter().try_for_each(|it| Stop::check("finishReason", it.at("finishReason").word()))?;
        let is_blocked = !fields.at("promptFeedback").at("blockReason").is_blank();
        let usage = read_usage(&fields.at("usageMetadata").object());
        Ok(Self { fields, candidates, is_blocked, usage })
    }
}

fn read_usage(usage: &Object) -> Option<TokenUsage> {
    let count = |name| usage.at(name).count().unwrap_or(0);
    Some(TokenUsage {
        input: usage.at("promptTokenCount").count()?.saturating_add(count("toolUsePromptTokenCount")),
        output: count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount")),
        cached_input: count("cachedContentTokenCount"),
        cache_write: 0,
        long_cache_write: 0,
        reasoning: count("thoughtsTokenCount"),
    })
}

pub fn check(text: &str) -> Result<Option<TokenUsage>, Box<Refusal>> {
    let reply = Reply::read(text)?;
    if reply.candidates.is_empty() && !reply.is_blocked {
        return Err(reply::lacks(&reply.fields, text, "candidates"));
    }
    Ok(reply.usage)
}

pub fn outline(answer: &str) -> Outline<'_> {
    let reply = Raw(answer).object();
    let candidates = reply.at("candidates").items();
    let stop_reasons = candidates.iter().map(|candidate| candidate.at("finishReason").word()).collect();
    let (id, model) = (reply.at("responseId").word(), reply.at("modelVersion").word());
    let mut outline = Outline { id, model, stop_reasons, ..Outline::default() };
    let parts = candidates.first().map(|first| first.at("content").at("parts").items()).unwrap_or_default();
    for part in parts.into_iter().map(Raw::object).filter(|part| !part.has("thought")) {
        outline.text.push_str(part.at("text").word());
        outline.calls.extend(part.has("functionCall").then_some(true));
        outline.has_media |= part.has("inlineData");
    }
    outline
}

#[derive(Default)]
pub struct Events {
    /// One bit for each candidate.
    seen: u64,
    finished: u64,
    is_blocked: bool,
    usage: Option<TokenUsage>,
}

impl Events {
    fn judge(&mut self, data: &str) -> Result<EventKind, Box<Refusal>> {
        let reply = Reply::read(data)?;
        self.usage = reply.usage.or(self.usage);
        self.is_blocked |= reply.is_blocked;
        let mut has_content = reply.is_blocked;
        for candidate in &reply.candidates {
            let bit = 1 << candidate.at("index").count().unwrap_or(0).min(63);
            self.seen |= bit;
            self.finished |= if candidate.has("finishReason") { bit } else { 0 };
            let mut fields = candidate.at("content").at("parts").items().into_iter().flat_map(Raw::fields);
            has_content |= candidate.has("finishReason") || fields.any(|(_, value)| !value.is_blank());
        }
        match reply::complaint(&reply.fields, data) {
            _ if has_content => Ok(EventKind::Content),
            Some(refusal) => Err(refusal),
            None => Ok(EventKind::Preamble),
        }
    }
}

impl EventReader for Events {
    fn read(&mut self, data: &str, emit: &mut dyn FnMut(&str, EventKind)) {
        emit(data, self.judge(data).unwrap_or_else(EventKind::Failed));
    }

    fn is_complete(&self) -> bool {
        self.is_blocked || (self.seen != 0 && self.seen == self.finished)
    }

    fn usage(&self) -> Option<TokenUsage> {
        self.usage
    }
}
