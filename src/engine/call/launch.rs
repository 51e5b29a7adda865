//! Turns an admission into an attempt in flight.

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::admission::Admitted;
use super::bill::Bill;
use super::budget;
use super::formats;
use super::marks;
use super::record::AttemptRecord;
use super::repair;
use super::state::Call;
use crate::engine::attempt::{Attempt, AttemptError, Response};
use crate::engine::event::{Event, Purpose};
use crate::engine::failure::{Code, Failure};
use crate::engine::lane::Permit;
use crate::engine::provider::CircuitGuard;
use crate::engine::runtime::{now, offload};
use crate::policy::timeout::Timeouts;
use crate::wire::{Prepared, Untranslatable};

/// Dropping it closes the connection, and frees the slot and any trial.
pub struct InFlight {
    pub sent: Sent,
    pub response: BoxFuture<'static, Result<Response, AttemptError>>,
}

/// Those who must hear how an attempt has ended.
pub struct Sent {
    pub candidate: usize,
    pub at: Instant,
    pub permit: Permit,
    pub circuit: CircuitGuard,
    pub record: AttemptRecord,
    pub bill: Bill,
    pub prepared: Prepared,
}

/// None if the provider cannot take this request, which rules it out, or a budget holds it back.
pub async fn launch(call: &mut Call, admitted: Admitted, is_hedge: bool) -> Option<InFlight> {
    let Admitted { candidate: index, permit, circuit } = admitted;
    let holds = match call.budgeting {
        Some(_) => Box::pin(budget::reserve(call, index, is_hedge)).await,
        None => Some(Vec::new()),
    };
    let Some(holds) = holds else {
        permit.give_back();
        return None;
    };
    let prepared = match prepare(call, index).await {
        Ok(prepared) => prepared,
        Err(Untranslatable(why)) => {
            let name = call.candidates[index].provider.name();
            call.rule_out(index, Failure::at(name, Code::Invalid, format!("cannot take this request: {why}")));
            return None;
        }
    };

    let Call { context, plan, candidates, prompt, .. } = call;
    let candidate = &candidates[index];
    if let Some(prompt) = prompt {
        prompt.sent(context, candidate, index, &prepared, now());
    }
    let purpose = match plan.has_tried_pool_of(index) {
        _ if is_hedge => Purpose::Hedge,
        true => Purpose::Retry,
        false if plan.is_preferred(index) => Purpose::First,
        false => Purpose::Failover,
    };
    plan.sent(index);
    let model = candidate.model(&context.given.request);
    let record = AttemptRecord::begin(context, &candidate.provider, model, plan.attempts, purpose);
    let attempt = Attempt {
        provider: candidate.provider.clone(),
        request: candidate.request(context).clone(),
        prepared: prepared.clone(),
        options: context.given.options.clone(),
        receipt: permit.receipt(),
        sent_at: now(),
        timeouts: Timeouts::new(context.timeout(), plan.has_timed_out_at(index)),
        deadline: context.deadline,
    };
    let bill = Bill::open(context, candidate, holds);
    let sent = Sent { candidate: index, at: attempt.sent_at, permit, circuit, record, bill, prepared };
    if !is_hedge {
        move_to(call, index, purpose, sent.at);
    }
    Some(InFlight { sent, response: attempt.run().boxed() })
}

/// Writes the request for a candidate: once for a call, unless it has changed since.
async fn prepare(call: &Call, index: usize) -> Result<Prepared, Untranslatable> {
    let (context, candidate) = (&call.context, &call.candidates[index]);
    if let Some(prepared) = candidate.history().and_then(|history| history.prepared.clone()) {
        return Ok(prepared);
    }
    let size = candidate.request(context).size() + context.recall.as_ref().map_or(0, |recall| recall.size());
    let mut prepared = offload(size, formats::writer(context, candidate)).await?;
    if marks::are_wanted(call, &prepared) {
        prepared = Box::pin(marks::add(call, index, prepared)).await;
    }
    Ok(repair::apply(call, index, prepared).await)
}

fn move_to(call: &mut Call, index: usize, purpose: Purpose, now: Instant) {
    let Call { context, plan, candidates, record, .. } = call;
    let left = std::mem::replace(&mut plan.current, index);
    if left == index {
        return;
    }
    record.provider = candidates[index].provider.index;
    candidates[left].leave(context, now, false);
    if purpose == Purpose::Failover {
        let (from, to) = (candidates[left].provider.name(), candidates[index].provider.name());
        let (error, held_by) = (candidates[left].failure.as_deref(), candidates[left].held_by);
        context.emit(Event::Failover { from, to, error, held_by });
    }
}
