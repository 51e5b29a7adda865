//! Turns on Claude's prompt cache for callers whose format has no marks.

use std::time::Duration;

use super::state::Call;
use crate::engine::prompt_caches::{knowledge, lane_id};
use crate::engine::runtime::{now, offload};
use crate::policy::prompt_cache::MarkRequest;
use crate::wire::Prepared;
use crate::wire::prompt_cache::Markable;

/// A batch's items arrive one by one. The first waits this long for a second, which shows what they share.
const GATHERING: Duration = Duration::from_millis(25);

pub fn are_wanted(call: &Call, prepared: &Prepared) -> bool {
    Markable::is_wanted_for(prepared)
        && call.context.config().prompt_cache
        && call.prompt.as_ref().is_none_or(|prompt| !prompt.fingerprint.has_marks)
}

pub async fn add(call: &Call, index: usize, mut prepared: Prepared) -> Prepared {
    let (context, candidate, prompt) = (&call.context, &call.candidates[index], call.prompt.as_deref());
    let body = prepared.body.clone();
    let Some(markable) = offload(body.len(), move || Markable::of(&body)).await else { return prepared };
    let held = prompt.and_then(|prompt| prompt.warmth(context, candidate, now())).map_or(0, |warmth| warmth.held);
    let sibling = sibling(call, index, held == 0 && markable.prefixes.len() > 1).await;

    let (now, lane) = (now(), lane_id(&candidate.lane(context).key));
    let request = MarkRequest {
        lane,
        call: context.position.arrival,
        prompt: &markable.prefixes,
        held,
        is_growing: prompt.is_some_and(|prompt| prompt.is_growing()),
        is_awaited: sibling.is_some(),
    };
    let marks = {
        let sightings = &mut knowledge().sightings;
        if let Some(sibling) = &sibling {
            sightings.foresee(now, lane, sibling.shared_with(&markable));
        }
        sightings.choose(now, &request)
    };
    if !marks.is_empty() {
        let body = prepared.body.clone();
        prepared.body = offload(body.len(), move || markable.mark(&body, &marks)).await;
    }
    prepared
}

/// The prompt of a call that waits for this one, written for the same provider.
async fn sibling(call: &Call, index: usize, may_share_a_part: bool) -> Option<Markable> {
    let (context, candidate) = (&call.context, &call.candidates[index]);
    let leader = call.prompt.as_ref()?.claims.as_leader(index)?;
    if may_share_a_part && context.given.batch.is_some() && leader.sibling.get().is_none() {
        tokio::time::sleep(GATHERING).await;
    }
    let request = leader.sibling.get()?.clone();
    let (provider, route) = (candidate.provider.clone(), candidate.route(context).clone());
    let write = move |request| provider.config().dialect.prepare(&request, route.model.as_deref());
    offload(request.size(), move || Markable::of(&write(request).ok()?.body)).await
}
