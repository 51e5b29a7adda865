//! A call from its start to its reply.

use std::sync::Arc;
use std::time::Instant;

use super::admission::{Admitted, admit};
use super::budget;
use super::context::{CallRequest, Context};
use super::launch::{Sent, launch};
use super::race::race;
use super::reply::{Answer, Failed, Meta};
use super::settle::{self, Received};
use super::state::Call;
use super::stream::ReplyStream;
use super::{session, stored, truncation};
use crate::engine::attempt::{Content, OpenStream};
use crate::engine::client_state::ClientState;
use crate::engine::event::Observer;
use crate::engine::failure::{Failure, Outcome};
use crate::engine::report::CallTiming;
use crate::engine::runtime::now;
use crate::wire::prompt_cache::Fingerprint;

#[expect(clippy::large_enum_variant, reason = "most replies are answers, which a box would only cost")]
pub enum Reply {
    /// Also where a provider has answered a request for a stream whole.
    Answer(Answer),
    Stream(Box<ReplyStream>),
}

enum Ending {
    Answer(Answer),
    Stream(Box<Sent>, Box<OpenStream>, Option<String>),
}

/// The call takes its place in line at once, and the future holds nothing but its state.
pub fn run(client: Arc<ClientState>, request: CallRequest) -> impl Future<Output = Result<Reply, Box<Failed>>> {
    let call = begin(client, request);
    async move {
        let mut call = call?;
        if Fingerprint::is_wanted_for(&call.context.given.request) {
            Box::pin(session::begin(&mut call)).await;
        }
        if call.context.config().truncate.is_some() {
            Box::pin(truncation::fit_known_windows(&mut call)).await;
        }
        let mut best = None;
        let mut failure = loop {
            if call.budgeting.is_some()
                && let Err(failure) = Box::pin(budget::before_admission(&mut call)).await
            {
                break failure;
            }
            let admitted = match admit(&mut call).await {
                Ok(admitted) => admitted,
                Err(failure) => break failure,
            };
            // Boxed, so that a call that only waits stays small.
            match Box::pin(attempt(&mut call, admitted, &mut best)).await {
                Ok(Some(Ending::Answer(answer))) => return Ok(Reply::Answer(answer)),
                Ok(Some(Ending::Stream(sent, stream, request_id))) => {
                    return Ok(Reply::Stream(ReplyStream::new(call, *sent, stream, request_id)));
                }
                Ok(None) => {}
                Err(failure) => break failure,
            }
        };
        budget::stop_batch_if_spent(&call, &mut failure);
        settle::fail(&mut call, failure, best).map(Reply::Answer)
    }
}

/// Counts and ends a call that was wrong from the start.
pub fn refuse(client: &ClientState, observer: &dyn Observer, started: Instant, why: String) -> Box<Failed> {
    let (reporter, failure) = (&client.services.reporter, Failure::invalid(why));
    reporter.stats.lock().fires += 1;
    reporter.call_failed(observer, &failure, None, &CallTiming { latency: now() - started, ..CallTiming::default() });
    Box::new(Failed { failure, meta: Meta::default(), cached: None })
}

fn begin(client: Arc<ClientState>, request: CallRequest) -> Result<Box<Call>, Box<Failed>> {
    let context = Context::new(client, request);
    let call = match stored::recall(&context) {
        Ok(recall) => Call::new(Context { recall, ..context }),
        Err(why) => Err(Box::new((context, why))),
    };
    let call = call.map_err(|refused| {
        let (Context { client, given, .. }, why) = *refused;
        refuse(&client, &*given.observer, given.started, why)
    })?;
    call.context.reporter().stats.lock().fires += 1;
    if call.context.config().hedge.is_some() {
        call.context.client.hedge_budget.lock().deposit();
    }
    Ok(call)
}

/// None if the call needs another attempt.
async fn attempt(
    call: &mut Call,
    admitted: Box<Admitted>,
    best: &mut Option<Box<Received>>,
) -> Outcome<Option<Ending>> {
    let Some(first) = launch(call, *admitted, false).await else { return Ok(None) };
    let Some((sent, response)) = race(call, first).await? else { return Ok(None) };
    settle::responded(call, &sent, &response.content, now());
    match response.content {
        Content::Stream(stream) => Ok(Some(Ending::Stream(Box::new(sent), stream, response.request_id))),
        Content::Whole(answer) => {
            Ok(settle::answered(call, sent, answer, response.request_id, best).await?.map(Ending::Answer))
        }
    }
}
