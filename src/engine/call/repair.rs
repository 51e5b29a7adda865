//! What a call does about a request that a provider would take, but for something that it can do without.

use std::time::Instant;

use super::candidate::Candidate;
use super::state::Call;
use crate::engine::attempt::AttemptError;
use crate::engine::runtime::{now, offload};
use crate::policy::failover::FaultKind;
use crate::wire::repair::{Repair, diagnose, mend};
use crate::wire::{Operation, Prepared};

/// The tuning fields that the client may add to a request.
const ADDED_FIELDS: [&str; 4] = ["stream_options", "store", "include", "prompt_cache_key"];
/// A repair parses and writes anew what it changes, which takes several times as long as reading it.
const EFFORT: usize = 4;

/// What the refusal names, and this call may leave out there.
pub async fn find(call: &Call, index: usize, sent: &Prepared, error: &AttemptError) -> Vec<Repair> {
    let may_be_mended =
        error.kind() == FaultKind::BadRequest && call.context.given.request.operation() != Operation::Verbatim;
    let Some(refused) = error.refused().filter(|_| may_be_mended) else { return Vec::new() };
    let (refusal, body) = (refused.refusal.clone(), sent.body.clone());
    let mut repairs =
        offload(body.len() * EFFORT, move || diagnose(&refusal, str::from_utf8(&body).unwrap_or_default())).await;
    repairs.retain(|repair| is_allowed(call, index, repair));
    repairs
}

/// Has the request written anew, with these repairs too.
pub fn adopt(candidate: &mut Candidate, repairs: Vec<Repair>) {
    let history = candidate.history_mut();
    history.repairs.extend(repairs);
    history.prepared = None;
}

/// Makes the repairs that the model is known to need, and the call's own.
pub async fn apply(call: &Call, index: usize, mut prepared: Prepared) -> Prepared {
    let candidate = &call.candidates[index];
    let mut repairs: Vec<_> =
        candidate.route(&call.context).repairs.lock().at(now(), &prepared.path).cloned().collect();
    repairs.retain(|repair| is_allowed(call, index, repair));
    repairs.extend(candidate.history().into_iter().flat_map(|history| history.repairs.iter().cloned()));
    if repairs.is_empty() {
        return prepared;
    }
    let body = prepared.body.clone();
    if let Some(mended) = offload(body.len() * EFFORT, move || mend(str::from_utf8(&body).ok()?, &repairs)).await {
        prepared.body = mended.json.into();
        prepared.omitted.extend(mended.omitted.into_iter().map(str::to_owned));
    }
    prepared
}

/// The provider has taken the request. Only now are its repairs remembered, since each was a guess.
pub fn passed(call: &mut Call, index: usize, sent: &Prepared, now: Instant) {
    let candidate = &mut call.candidates[index];
    for repair in candidate.history().into_iter().flat_map(|history| &history.repairs) {
        candidate.route(&call.context).repairs.lock().learn(now, &sent.path, repair);
    }
    if !sent.omitted.is_empty() {
        candidate.history_mut().omitted = sent.omitted.clone();
    }
}

fn is_allowed(call: &Call, index: usize, repair: &Repair) -> bool {
    let Some(field) = repair.tuned_field() else { return true };
    let (request, dialect) = (&call.context.given.request, &call.candidates[index].provider.config().dialect);
    let is_ours = match repair {
        // The Messages API demands a cap.
        Repair::LowerCap { .. } => dialect.max_output(request).is_none(),
        _ => ADDED_FIELDS.contains(&field) && request.field(field).is_none() && !dialect.defaults.contains_key(field),
    };
    is_ours || call.plan.may_omit_tuning(index)
}
