//! The end of a call: one message to JavaScript.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::count::count_failure;
use super::flight::Sent;
use super::route::{Blame, Next};
use super::{Call, Kind};
use crate::engine::attempt::{Content, Reply};
use crate::engine::client::Client;
use crate::engine::event::{Meta, Source};
use crate::engine::failure::{Code, Failure, Outcome};
use crate::engine::options::Quality;
use crate::node::message::Message;
use crate::wire::Operation;
use crate::wire::TokenUsage;
use crate::wire::endpoint::{Digest, digest};
use crate::wire::lift_vectors;
use crate::wire::{NoText, answer_text};

pub struct Answer {
    stop: usize,
    json: String,
    request_id: Option<String>,
    quality: Option<f64>,
}

impl Call {
    /// Continues if the answer is too poor, or lacks the text that was asked for: another provider may do better.
    pub(super) async fn answered(&mut self, sent: Sent, reply: Reply) -> Outcome<ControlFlow<()>> {
        let (stop, now, request_id) = (sent.stop, Instant::now(), reply.request_id);
        self.leave_others(&sent, now);
        let (json, usage) = match reply.content {
            Content::Whole { json, usage } => (json, usage),
            Content::Stream(stream) => {
                Box::pin(self.relay(sent, stream, request_id)).await;
                return Ok(ControlFlow::Break(()));
            }
        };
        sent.gate.succeeded(now, now - sent.at);
        sent.record.succeeded(now - sent.at, usage.as_ref(), Some(&json));
        self.pay(stop, usage.as_ref());
        self.note_keeper(stop, &json);
        let quality = if self.client.options.quality.is_some() { Box::pin(self.score(&json)).await } else { None };
        let answer = Answer { stop, json, request_id, quality };
        if quality.is_none_or(|score| score >= self.upstream(stop).options.min_quality) {
            self.remember(&answer.json);
            return match self.deliver(answer) {
                Err(no_text) if no_text.code == Code::Upstream => {
                    self.stops[stop].rule_out(no_text);
                    Ok(ControlFlow::Continue(()))
                }
                delivered => delivered.map(ControlFlow::Break),
            };
        }
        if self.best.as_ref().is_none_or(|best| quality > best.quality) {
            self.best = Some(Box::new(answer));
        }
        let (provider, has_own_list) = (self.stops[stop].provider, self.options.providers.is_some());
        for (index, other) in self.stops.iter_mut().enumerate() {
            let is_later = if has_own_list { index > stop } else { other.provider > provider };
            if !is_later {
                other.next = Next::Never;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn leave_others(&mut self, sent: &Sent, now: Instant) {
        self.hold_against(sent.stop, Blame::None);
        for stop in 0..self.stops.len() {
            if let Blame::IfAnsweredElsewhere(pass) = self.stops[stop].blame {
                self.client.update(self.stops[stop].provider, self.id, now, None, |state| state.health.failed(now));
                self.stops[stop].blame = Blame::Pending(pass);
            }
            self.count_against(stop);
        }
        if self.client.options.hedge.is_some() {
            self.upstream(sent.stop).state.lock().hedge_delay.record(now - sent.at);
        }
        if let Some(batch) = &self.batch {
            batch.outage.lock().succeeded(sent.in_batch);
            batch.answered();
        }
    }

    pub(super) fn pay(&mut self, stop: usize, usage: Option<&TokenUsage>) {
        if let Some(cost) = self.upstream(stop).bill(usage) {
            *self.cost.get_or_insert(0.0) += cost;
        }
    }

    /// None if there is no score, or none in time: an answer that is paid for is not lost to a broken scorer.
    async fn score(&self, json: &str) -> Option<f64> {
        let is_usable = self.request.is_usable(json)?;
        match self.client.options.quality? {
            Quality::BuiltIn => Some(f64::from(u8::from(is_usable))),
            Quality::Asked => {
                let mut replies = self.client.port.replies(self.id);
                self.client.port.post(self.id, Message::Score { json });
                let score = tokio::time::timeout_at(self.deadline.into(), replies.recv()).await.ok()?;
                score.filter(|score| score.is_finite())
            }
        }
    }

    fn deliver(&self, answer: Answer) -> Outcome<()> {
        let lifts_vectors = self.operation == Operation::Embeddings && self.kind != Kind::Sdk;
        let meta = Meta { quality: answer.quality, ..self.meta(answer.stop, answer.request_id.as_deref()) };
        let (json, vectors) = match lifts_vectors.then(|| lift_vectors(&answer.json)).flatten() {
            Some(vectors) => (vectors.json.into(), Some(vectors.numbers)),
            None => (self.result(&answer.json).map_err(|why| self.no_text(answer.stop, why))?, None),
        };
        self.count_success(answer.stop);
        let message = match self.kind {
            Kind::Sdk => Message::UnparsedAnswer { meta, is_stream: self.request.is_stream(), text: json.to_string() },
            _ => Message::Answer { meta, json: &json, vectors },
        };
        self.client.port.post(self.id, message);
        Ok(())
    }

    fn result<'a>(&self, json: &'a str) -> Result<Cow<'a, str>, NoText> {
        if self.kind == Kind::Text { answer_text(json) } else { Ok(json.into()) }
    }

    fn no_text(&self, stop: usize, why: NoText) -> Box<Failure> {
        let (code, what) = match why {
            NoText::Filtered => (Code::Filtered, "withheld its answer"),
            NoText::Empty => (Code::Upstream, "answered without text; chatCompletion(request) gives the whole answer"),
        };
        Failure::at(&self.upstream(stop).name, code, what)
    }

    pub(super) fn meta<'a>(&'a self, stop: usize, request_id: Option<&'a str>) -> Meta<'a> {
        Meta {
            provider: Some(&self.upstream(stop).name),
            model: self.model(stop),
            request_id,
            truncated: self.stops[stop].shortened.as_ref().map(|shortened| shortened.dropped),
            ..self.bare_meta(Source::Provider)
        }
    }

    pub(super) fn bare_meta(&self, source: Source) -> Meta<'static> {
        let (latency, queued) = (self.started.elapsed(), self.queued);
        Meta { source, attempts: self.attempts, latency, queued, cost: self.cost, ..Meta::default() }
    }

    pub(super) fn remember(&self, json: &str) {
        if let Some(cache) = self.client.cache.as_ref().filter(|_| self.batch.is_none())
            && self.request.may_cache(json)
        {
            cache.lock().put(self.cache_key(), json);
        }
    }

    fn cache_key(&self) -> Digest {
        let headers = self.options.headers.iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
        let providers = self.options.providers.iter().flatten().map(String::as_bytes);
        digest([self.request.json().as_bytes()].into_iter().chain(headers).chain([&[][..]]).chain(providers))
    }

    /// No provider is left: the best poor answer, else the cache, else the fallback, else the error.
    pub(super) fn fail(&mut self, mut failure: Box<Failure>) {
        (0..self.stops.len()).for_each(|stop| self.count_against(stop));
        match self.best.take().map(|best| self.deliver(*best)) {
            Some(Ok(())) => return,
            Some(Err(no_text)) => failure = no_text,
            None => {}
        }
        failure.attempts = self.attempts;
        if let Some(batch) = self.batch.as_ref().filter(|_| matches!(failure.code, Code::Auth | Code::Quota)) {
            batch.stop(&mut failure);
        }
        let may_stand_in = self.options.fallback && self.request.is_cacheable() && !failure.code.is_callers();
        let cache = self.client.cache.as_ref().filter(|_| may_stand_in);
        let cached = cache.and_then(|cache| cache.lock().get(&self.cache_key()));
        let cached = cached.as_deref().and_then(|json| self.result(json).ok());
        let takes_prose = self.request.takes_prose();
        let source = match cached {
            Some(_) => Source::Cache,
            None if may_stand_in && takes_prose && self.client.options.has_fallback => Source::Fallback,
            None => Source::Provider,
        };
        self.count_failure(&failure, source);
        let message = Message::Failed { failure: &failure, meta: self.bare_meta(source), cached: cached.as_deref() };
        self.client.port.post(self.id, message);
    }
}

/// Ends a call that was wrong from the start.
pub fn refuse(client: &Arc<Client>, id: u32, started: Instant, failure: &Failure) {
    count_failure(client, id, started, Duration::ZERO, failure, Source::Provider);
    client.port.post(id, Message::Failed { failure, meta: Meta::default(), cached: None });
}
