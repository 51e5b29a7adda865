//! The end of a call: an answer that is good enough, else the best poor one, the cache, the fallback or the error.

use std::time::Instant;

use super::candidate::Charge;
use super::context::Context;
use super::launch::Sent;
use super::long_prompt::Responded;
use super::reply::{Answer, Failed, Meta, Source};
use super::state::Call;
use super::{errors, formats, repair, stored};
use crate::engine::attempt::Content;
use crate::engine::config::Quality;
use crate::engine::failure::{Code, Failure, Outcome};
use crate::engine::runtime::now;
use crate::wire::digest::{Digest, digest};
use crate::wire::{self, NoText, Operation, TokenUsage, answer_text};

/// A whole answer that has been paid for.
pub struct Received {
    candidate: usize,
    json: String,
    request_id: Option<String>,
    quality: Option<f64>,
}

/// A provider has answered, or begun to: the others that the call has tried are done with.
pub fn responded(call: &mut Call, sent: &Sent, content: &Content, now: Instant) {
    sent.permit.answered(now);
    if let Some(prompt) = &mut call.prompt {
        let usage = match content {
            Content::Whole(answer) => answer.usage,
            Content::Stream(stream) => stream.usage_so_far().0.filter(|usage| usage.input > 0),
        };
        let reply = Responded { index: sent.candidate, sent: &sent.prepared, sent_at: sent.at, usage: usage.as_ref() };
        prompt.responded(&call.context, &call.candidates[sent.candidate], reply, now);
    }
    repair::passed(call, sent.candidate, &sent.prepared, now);
    formats::answered(&call.candidates[sent.candidate]);
    call.candidates[sent.candidate].set_charge(Charge::None);
    for candidate in &mut call.candidates {
        candidate.leave(&call.context, now, true);
    }
    if let Some(batch) = &call.context.given.batch {
        let candidate = &call.candidates[sent.candidate];
        batch.answered(&candidate.provider, candidate.route(&call.context));
    }
}

/// None if the answer is too poor, or lacks the text that was asked for: another provider may do better.
pub async fn answered(
    call: &mut Call,
    mut sent: Sent,
    answer: wire::Answer,
    request_id: Option<String>,
    best: &mut Option<Box<Received>>,
) -> Outcome<Option<Answer>> {
    let (now, index, wire::Answer { json, usage }) = (now(), sent.candidate, answer);
    sent.permit.succeeded(now, counted(call, index, usage, &json).as_ref());
    sent.circuit.succeeded(now, Some(now - sent.at));
    sent.record.succeeded(now - sent.at, usage.as_ref(), || Some(call.context.given.request.outline(&json)));
    call.record.pay(sent.bill.answered(usage.as_ref(), &json));
    stored::note(call, index, &sent.prepared, &json);

    if let Some(recorded) = sent.bill.recorded() {
        recorded.await;
    }

    let quality = score(&call.context, &json).await;
    let received = Received { candidate: index, json, request_id, quality };
    if quality.is_some_and(|score| score < call.candidates[index].provider.config().min_quality) {
        if best.as_ref().is_none_or(|best| quality > best.quality) {
            *best = Some(Box::new(received));
        }
        escalate(call, index);
        return Ok(None);
    }
    remember(&call.context, &received.json);
    match deliver(call, received) {
        Err(no_text) if no_text.code == Code::Upstream => {
            call.rule_out(index, no_text);
            Ok(None)
        }
        delivered => delivered.map(Some),
    }
}

/// A whole answer's usage as the token limit counts it, which may be without what was read from a cache.
pub fn counted(call: &mut Call, index: usize, usage: Option<TokenUsage>, answer: &str) -> Option<TokenUsage> {
    let Some(prompt) = &mut call.prompt else { return usage };
    prompt.answered(&call.context, &call.candidates[index], index, (usage, answer), now())
}

/// No provider is left.
pub fn fail(call: &mut Call, mut failure: Box<Failure>, best: Option<Box<Received>>) -> Result<Answer, Box<Failed>> {
    for candidate in &mut call.candidates {
        candidate.leave(&call.context, now(), false);
    }
    if call.plan.seeks_second_opinion() && failure.code != Code::Shutdown {
        failure = errors::give_up(call, now());
    }
    match best.map(|best| deliver(call, *best)) {
        Some(Ok(answer)) => return Ok(answer),
        Some(Err(no_text)) => failure = no_text,
        None => {}
    }
    let context = &call.context;
    let may_stand_in = context.given.options.fallback && !failure.is_callers();
    let cached = may_stand_in.then(|| recall(context)).flatten();
    let source = match cached {
        Some(_) => Source::Cache,
        None if may_stand_in && context.has_fallback() => Source::Fallback,
        None => Source::Provider,
    };
    if source == Source::Fallback {
        stored::note_fallback(context);
    }
    Err(failed(call, failure, source, cached))
}

pub fn failed(call: &mut Call, mut failure: Box<Failure>, source: Source, cached: Option<String>) -> Box<Failed> {
    let meta = Meta { source, ..call.record.meta(&call.context, call.plan.attempts) };
    failure.attempts = meta.attempts;
    failure.waited_for = failure.waited_for.or(meta.waited_for);
    call.record.failed(&call.context, &failure, &meta);
    Box::new(Failed { failure, meta, cached })
}

pub fn remember(context: &Context, json: &str) {
    let given = &context.given;
    if let Some(cache) =
        context.client.cache.as_ref().filter(|_| given.batch.is_none() && given.request.may_cache(json))
    {
        cache.lock().put(cache_key(context), json);
    }
}

fn recall(context: &Context) -> Option<String> {
    let cache = context.client.cache.as_ref().filter(|_| context.given.request.is_cacheable())?;
    let json = cache.lock().get(&cache_key(context))?;
    in_callers_form(context, json.to_string()).ok()
}

fn cache_key(context: &Context) -> Digest {
    let (request, options) = (&context.given.request, &context.given.options);
    let headers = options.headers.iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
    let providers = options.providers.iter().flatten().map(String::as_bytes);
    let tenant = options.tenant_id().unwrap_or_default().as_bytes();
    digest(request.identity().chain([tenant]).chain(headers).chain([&[][..]]).chain(providers))
}

/// None if there is no score, or none in time: an answer that is paid for is not lost to a broken scorer.
async fn score(context: &Context, json: &str) -> Option<f64> {
    let request = &context.given.request;
    match context.config().quality.filter(|_| request.operation() == Operation::Chat && !request.is_stream())? {
        Quality::BuiltIn => request.is_usable(json).map(|is_usable| f64::from(u8::from(is_usable))),
        Quality::Asked => {
            request.is_usable(json)?;
            let scored = tokio::time::timeout_at(context.deadline.into(), context.given.scorer.as_ref()?.score(json));
            Box::pin(scored).await.ok()?.filter(|score| score.is_finite())
        }
    }
}

/// After a poor answer, the call goes on only down the list.
fn escalate(call: &mut Call, index: usize) {
    call.plan.keep_poor_answer();
    let has_own_list = call.context.given.options.providers.is_some();
    let rank = |index: usize| if has_own_list { index } else { call.candidates[index].provider.index };
    for other in 0..call.candidates.len() {
        if rank(other) <= rank(index) || call.plan.are_peers(other, index) {
            call.plan.rule_out(other);
        }
    }
}

fn deliver(call: &mut Call, received: Received) -> Outcome<Answer> {
    let provider = &call.candidates[received.candidate].provider;
    let json = in_callers_form(&call.context, received.json).map_err(|why| {
        let (code, what) = match why {
            NoText::Filtered => (Code::Filtered, "withheld its answer"),
            NoText::Empty => (Code::Upstream, "answered without text; chatCompletion(request) gives the whole answer"),
        };
        Failure::at(provider.name(), code, what)
    })?;
    let meta = Meta { quality: received.quality, ..call.meta(received.candidate, received.request_id) };
    call.record.succeeded(&call.context, provider.index, &meta);
    Ok(Answer { json, meta })
}

fn in_callers_form(context: &Context, json: String) -> Result<String, NoText> {
    if context.given.wants_text { answer_text(&json).map(String::from) } else { Ok(json) }
}
