//! Tells the lane, the circuit and the plan of a failed attempt, and does what the plan then says.

use std::time::{Duration, Instant};

use super::candidate::Charge;
use super::launch::Sent;
use super::state::Call;
use super::{errors, formats, repair, stored, truncation};
use crate::engine::attempt::AttemptError;
use crate::engine::event::Event;
use crate::engine::failure::{Code, Failure, Outcome};
use crate::engine::lane::Permit;
use crate::engine::provider::CircuitGuard;
use crate::engine::runtime::{now, offload};
use crate::monitor::millis;
use crate::policy::access::Denial;
use crate::policy::failover::{Blame, Check, Fault, FaultKind, Step};
use crate::policy::timeout::{Expiry, Timeouts, overdue_after};

/// For the probe that tells a batch's outage from an item's own fault.
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

/// An error ends the call at once.
pub async fn judge(call: &mut Call, sent: Sent, error: AttemptError) -> Outcome<()> {
    let Sent { candidate: index, at: sent_at, permit, circuit, record, mut bill, prepared } = sent;
    if error.may_be_billed() {
        call.record.pay(bill.settle(None));
    } else {
        bill.waive();
    }
    let mut fault = tell_lane(call, index, permit, sent_at, &error);
    if let Some(prompt) = &mut call.prompt {
        let rate_limit = error.refused().filter(|_| fault.kind == FaultKind::RateLimit).map(|refused| &refused.signals);
        prompt.failed(&call.context, &call.candidates[index], index, rate_limit, now());
    }
    let repairs = repair::find(call, index, &prepared, &error).await;
    fault.is_repairable = !repairs.is_empty();
    let size = error.refused().and_then(|refused| refused.refusal.context);
    call.candidates[index].history_mut().prepared = Some(prepared);
    if fault.kind == FaultKind::NoSocket {
        record.never_sent();
        call.plan.failed(call.context.rules(), now(), index, &fault);
        return Ok(());
    }

    let failure = describe(call, index, error).await;
    let (now, code) = (now(), failure.code);
    record.failed(&failure);
    if stored::look_elsewhere(call, index, &failure) || formats::resend_as_chat(call, index, &failure) {
        circuit.refused(now);
        return Ok(());
    }
    let verdict = call.plan.failed(call.context.rules(), now, index, &fault);
    note_denial(call, index, &fault, now);
    charge(call, index, circuit, verdict.blame, failure, now - sent_at);
    report(call, index, &fault, code, now);
    if now >= call.context.deadline && code == Code::TimedOut {
        return Err(errors::cut_short(call, index, now));
    }

    let step = match verdict.step {
        Step::CheckProvider => check_provider(call, index, &fault, sent_at).await,
        step => step,
    };
    match step {
        Step::Continue | Step::CheckProvider => {}
        // With other providers to go to, it is not known yet that this one will be tried again.
        Step::Requeue(delay) if call.candidates.len() == 1 => call.announce_retry(index, delay),
        Step::Requeue(_) => {}
        Step::Shorten => truncation::overflowed(call, index, size).await,
        Step::Repair => repair::adopt(&mut call.candidates[index], repairs),
        Step::GiveUp => return Err(errors::give_up(call, now)),
        Step::StopBatch => {
            let mut failure = errors::give_up(call, now);
            if let Some(batch) = &call.context.given.batch {
                batch.stop(&mut failure);
            }
            return Err(failure);
        }
    }
    // Now and not later, as the strategy may ask whether that has opened the circuit.
    if call.plan.is_exhausted(call.context.rules(), index) {
        call.candidates[index].leave(&call.context, now, false);
    }
    Ok(())
}

/// Redaction searches the whole prompt.
pub async fn describe(call: &Call, index: usize, mut error: AttemptError) -> Box<Failure> {
    let (provider, given) = (call.candidates[index].provider.clone(), &call.context.given);
    let (options, request) = (given.options.clone(), given.request.clone());
    if let (AttemptError::Refused(refused), Some(recall)) = (&mut error, call.context.recall.clone()) {
        let mut refusal = refused.refusal.clone();
        refused.refusal = offload(recall.size(), move || {
            refusal.redact(&[], &recall.to_json());
            refusal
        })
        .await;
    }
    let bytes = if error.refused().is_some() { request.size() } else { 0 };
    let mut failure = offload(bytes, move || error.describe(&provider.endpoint, &options.headers, &request)).await;
    failure.attempts = call.plan.attempts;
    failure
}

/// Whether a timeout says nothing of the provider, after a wait of this length.
pub fn is_excused(call: &Call, index: usize, waited: Duration, was_frozen: bool) -> bool {
    let (context, config) = (&call.context, call.context.config());
    let clients_limit = Timeouts::new(config.timeout, false).silent.min(config.deadline);
    let latency = call.candidates[index].lane(context).latency(context.given.request.is_stream());
    !Expiry { waited, clients_limit, was_frozen }.is_providers_fault(latency)
}

/// Ends the attempt for its circuit, and keeps the failure as the candidate's latest.
pub fn charge(
    call: &mut Call,
    index: usize,
    circuit: CircuitGuard,
    blame: Blame,
    failure: Box<Failure>,
    took: Duration,
) {
    let (now, context, candidate) = (now(), &call.context, &mut call.candidates[index]);
    let charge = match blame {
        Blame::Fault => {
            let latency = candidate.lane(context).latency(context.given.request.is_stream());
            let is_local = failure.lacks_key || (failure.code == Code::TimedOut && took < overdue_after(latency));
            circuit.faulted(now, &failure, is_local, true).map(Charge::Pending)
        }
        Blame::Throttling => circuit.refused(now).map(Charge::Pending),
        Blame::IfAnsweredElsewhere => circuit.refused(now).map(Charge::IfAnsweredElsewhere),
        Blame::None if failure.status.is_some() => circuit.refused(now).and(None),
        Blame::None => None,
    };
    candidate.set_charge(charge.unwrap_or_default());
    candidate.failure = Some(failure);
}

/// A caller's own key says nothing of the client's, and neither does a stale one that is about to be replaced.
fn note_denial(Call { context, plan, candidates, .. }: &Call, index: usize, fault: &Fault, now: Instant) {
    let is_excused = context.has_own_credential() || (fault.has_stale_key && plan.is_ready(index));
    let Some(denial) = fault.kind.denial().filter(|_| !is_excused) else { return };
    let (candidate, observer) = (&candidates[index], &*context.given.observer);
    let is_in_doubt = candidate.provider.update(candidate.route(context), observer, now, None, |state, _| {
        if denial == Denial::Key && fault.status == Some(403) {
            return state.access.doubted(now);
        }
        state.access.denied(now, denial);
        false
    });
    if is_in_doubt {
        candidate.probe(context, CHECK_TIMEOUT).run_in_background();
    }
}

fn tell_lane(call: &mut Call, index: usize, permit: Permit, sent_at: Instant, error: &AttemptError) -> Fault {
    let (now, lane, refused) = (now(), permit.lane.clone(), error.refused());
    let mut fault = Fault {
        status: refused.map(|refused| refused.refusal.status),
        retry_after: refused.and_then(|refused| refused.signals.retry_after),
        should_retry: refused.and_then(|refused| refused.refusal.should_retry),
        has_stale_key: error.blames_secret() && call.candidates[index].provider.config().credentials.changes(),
        ..Fault::of(error.kind())
    };
    // One tenant's spent key says nothing of the provider, and must not shut out the other tenants.
    fault.is_excused =
        matches!(fault.kind, FaultKind::Quota | FaultKind::RateLimit) && call.context.has_own_credential();
    if let Some(refused) = refused.filter(|_| fault.kind == FaultKind::RateLimit) {
        let streak = &mut call.candidates[index].history_mut().streak;
        let throttled = permit.refused(&refused.signals, streak, call.context.rules().backoff.max);
        fault.is_taking_calls = throttled.is_taking_calls;
        fault.suspicion = throttled.suspicion;
    } else if fault.kind == FaultKind::Timeout {
        fault.is_excused = is_excused(call, index, now - sent_at, error.was_frozen());
        if matches!(error, AttemptError::TimedOut { was_frozen: false, .. }) && permit.timed_out_in_queue(now) {
            fault.kind = FaultKind::Congestion;
        }
    }
    if matches!(fault.kind, FaultKind::Server | FaultKind::Timeout) && !fault.is_excused {
        lane.faulted();
    }
    fault
}

fn report(call: &Call, index: usize, fault: &Fault, code: Code, now: Instant) {
    let context = &call.context;
    if fault.kind == FaultKind::RateLimit {
        let (provider, retry_after) = (call.candidates[index].provider.name(), fault.retry_after.map(millis));
        context.emit(Event::RateLimit { provider, retry_after });
    }
    let is_setback = matches!(fault.kind, FaultKind::RateLimit | FaultKind::Server | FaultKind::Timeout);
    if let Some(batch) = context.given.batch.as_ref().filter(|_| is_setback) {
        batch.set_back(now, code);
    }
}

async fn check_provider(call: &mut Call, index: usize, fault: &Fault, sent_at: Instant) -> Step {
    let Call { context, plan, candidates, .. } = call;
    let (Some(batch), candidate) = (&context.given.batch, &mut candidates[index]) else { return Step::Continue };
    let timeout = context.timeout().map_or(CHECK_TIMEOUT, |timeout| timeout.min(CHECK_TIMEOUT));
    let checked = batch.check(candidate.probe(context, timeout), sent_at);
    let check = match tokio::time::timeout_at(context.deadline.into(), checked).await {
        Ok(Some(Check::Denied)) if batch.has_answers_beside(&candidate.provider, candidate.route(context)) => {
            Check::Answered
        }
        Ok(Some(check)) => check,
        // The next look finds that the batch has stopped, or that the time is up.
        Ok(None) | Err(_) => return Step::Continue,
    };
    if check == Check::Answered {
        candidate.set_charge(Charge::None);
    }
    plan.checked(context.rules(), now(), index, fault, check, &mut *context.client.rng.lock())
}
