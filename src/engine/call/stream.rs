//! A stream whose first content has come. From here on the call is never repeated, as the reader would see the answer
//! start twice.

use std::time::{Duration, Instant};

use super::bill::Paid;
use super::launch::Sent;
use super::reply::{Failed, Meta, Source};
use super::state::Call;
use super::{settle, stored, verdict};
use crate::engine::attempt::{AttemptError, Chunks, Finished, OpenStream};
use crate::engine::failure::{Code, Failure};
use crate::engine::report::StreamCount;
use crate::engine::runtime::now;
use crate::policy::failover::Blame;
use crate::policy::timeout::Timeouts;
use crate::wire::sdk::Head;

/// A stream that nobody reads keeps its slot for this long, and from then on only while nobody else wants one.
const UNREAD_FOR: Duration = Duration::from_secs(180);
const UNREAD_RECHECK: Duration = Duration::from_secs(5);

/// Call `next` until it gives None, and then `finish`. Dropping it aborts the call.
pub struct ReplyStream {
    call: Box<Call>,
    sent: Sent,
    stream: Box<OpenStream>,
    request_id: Option<String>,
    first_content: Instant,
    _counted: StreamCount,
}

pub struct StreamEnd {
    pub meta: Meta,
    /// The chunks put together, where the format has such a thing and they are not too many.
    pub completion: Option<String>,
}

impl ReplyStream {
    pub(super) fn new(
        call: Box<Call>,
        mut sent: Sent,
        stream: Box<OpenStream>,
        request_id: Option<String>,
    ) -> Box<Self> {
        let (now, context) = (now(), &call.context);
        sent.circuit.began_streaming(now);
        sent.bill.streamed(stream.usage_so_far());
        let provider = call.candidates[sent.candidate].provider.index;
        let _counted = StreamCount::begin(context.reporter().clone(), provider, now - context.given.started);
        Box::new(Self { call, sent, stream, request_id, first_content: now, _counted })
    }

    pub fn meta(&self) -> Meta {
        let (cost, usage) = self.paid_so_far().map_or((None, None), |paid| (paid.cost, Some(paid.usage)));
        Meta { cost, usage, ..self.call.meta(self.sent.candidate, self.request_id.clone()) }
    }

    /// What the call would cost if its stream were left now.
    pub fn paid_so_far(&self) -> Option<Paid> {
        self.call.record.paid_with(self.sent.bill.so_far())
    }

    /// Of a verbatim reply.
    pub fn head(&self) -> Option<&Head> {
        self.stream.head()
    }

    /// The provider is held back while this is not called, and that time counts towards no timeout.
    pub async fn next(&mut self) -> Option<Chunks> {
        let (context, index) = (&self.call.context, self.sent.candidate);
        loop {
            if let Some(chunks) = self.stream.take_chunks() {
                return Some(chunks);
            }
            if self.stream.has_ended() {
                return None;
            }
            let timeouts = Timeouts::new(context.timeout(), self.call.plan.has_timed_out_at(index));
            self.stream.next_content(timeouts, now()).await;
            self.sent.bill.streamed(self.stream.usage_so_far());
        }
    }

    /// Whether the provider has sent its last.
    pub fn has_ended(&self) -> bool {
        self.stream.has_ended()
    }

    /// Await it while the reader lags. If it ends, the stream is in the way of other calls: `finish` it.
    pub fn abandoned(&self) -> impl Future<Output = ()> + use<> {
        let (lane, is_trial) = (self.sent.permit.lane.clone(), self.sent.circuit.is_trial());
        async move {
            tokio::time::sleep(UNREAD_FOR - UNREAD_RECHECK).await;
            loop {
                let since = now();
                tokio::time::sleep(UNREAD_RECHECK).await;
                if is_trial || lane.was_wanted_since(since) {
                    return;
                }
            }
        }
    }

    pub async fn finish(self: Box<Self>) -> Result<StreamEnd, Box<Failed>> {
        let Self { mut call, mut sent, stream, request_id, first_content, .. } = *self;
        let (now, index) = (now(), sent.candidate);
        let end = stream.finish();
        let reported = end.as_ref().and_then(|end| end.as_ref().ok()?.usage);
        call.record.pay(sent.bill.settle(reported.as_ref()));
        let Finished { usage, completion } = match end {
            Some(Ok(whole)) => whole,
            Some(Err(error)) => return Err(Box::pin(break_off(&mut call, sent, error, request_id)).await),
            None => {
                let message =
                    format!("the stream was not read for {} s, while other calls waited", UNREAD_FOR.as_secs());
                return Err(settle::failed(&mut call, Failure::new(Code::Stream, message), Source::Provider, None));
            }
        };
        let counted = settle::counted(&mut call, index, usage, completion.as_deref().unwrap_or_default());
        sent.permit.succeeded(now, counted.as_ref());
        sent.circuit.succeeded(now, Some(first_content - sent.at));
        sent.record.succeeded(first_content - sent.at, usage.as_ref(), || {
            Some(call.context.given.request.outline(completion.as_deref()?))
        });
        if let Some(completion) = &completion {
            stored::note(&call, index, &sent.prepared, completion);
            settle::remember(&call.context, completion);
        }
        if let Some(recorded) = sent.bill.recorded() {
            recorded.await;
        }
        let meta = call.meta(index, request_id);
        call.record.succeeded(&call.context, call.candidates[index].provider.index, &meta);
        Ok(StreamEnd { meta, completion })
    }
}

async fn break_off(call: &mut Call, sent: Sent, error: AttemptError, request_id: Option<String>) -> Box<Failed> {
    let index = sent.candidate;
    let (took, is_excused) = match error {
        AttemptError::TimedOut { limit, was_frozen } => (limit, verdict::is_excused(call, index, limit, was_frozen)),
        _ => (now() - sent.at, false),
    };
    let mut failure = verdict::describe(call, index, error).await;
    failure.request_id = request_id;
    sent.record.failed(&failure);
    if !failure.code.is_callers() && !is_excused {
        if failure.code != Code::TimedOut {
            failure.code = Code::Stream;
        }
        verdict::charge(call, index, sent.circuit, Blame::Fault, failure.clone(), took);
        call.candidates[index].leave(&call.context, now(), false);
    }
    settle::failed(call, failure, Source::Provider, None)
}
