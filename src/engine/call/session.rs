//! Puts first the candidate that has a session's prompt in its cache.

use std::time::Instant;

use super::candidate::Candidate;
use super::long_prompt::{LongPrompt, caching};
use super::state::Call;
use crate::engine::prompt_caches::{SessionKeys, lane_id};
use crate::engine::runtime::{now, offload};
use crate::policy::prompt_cache::LEAST_TOKENS;
use crate::wire::TokenUsage;
use crate::wire::prompt_cache::Fingerprint;

/// Hashing is several times as quick as the work that `offload` is measured by.
const EASE: usize = 4;
/// For comparing two providers' prices.
const USUAL_OUTPUT: u64 = 500;

/// Before the first attempt of a call whose prompt is long.
pub async fn begin(call: &mut Call) {
    let request = call.context.given.request.clone();
    let Some(fingerprint) = offload(request.size() / EASE, move || Fingerprint::of(&request)).await else { return };
    let mut prompt = Box::new(LongPrompt::new(fingerprint, call.context.position, call.candidates.len()));
    if keeps_session(call, &prompt, now()) {
        let given = &call.context.given;
        let keys = SessionKeys::new(&given.request, &given.options, &prompt.fingerprint);
        prompt.last_turn = keys.last_turn(&prompt.fingerprint, call.context.client.services.link.as_deref()).await;
        prompt.session = Some(keys);
        go_home(call, &mut prompt, now());
    }
    call.prompt = Some(prompt);
}

/// With one provider, a session still tells what its limit will count, and where a mark belongs.
fn keeps_session(call: &Call, prompt: &LongPrompt, now: Instant) -> bool {
    let (context, first) = (&call.context, &call.candidates[0]);
    let is_unrelated_item = context.given.batch.is_some() && context.given.options.session.is_none();
    let tells_cost = || {
        !caching(context, first).counts_reads()
            && prompt.warmth(context, first, now).is_some_and(|warmth| warmth.track_record.is_useful())
    };
    context.config().prompt_cache && !is_unrelated_item && (call.candidates.len() > 1 || tells_cost())
}

/// What the next best candidate holds too, such as a system prompt that all share, is no reason to stay.
fn go_home(call: &mut Call, prompt: &mut LongPrompt, now: Instant) {
    let (context, candidates) = (&call.context, &call.candidates);
    let Some(last_turn) = prompt.last_turn.filter(|_| candidates.len() > 1) else { return };
    let Some(index) = candidates.iter().position(|it| lane_id(&it.lane(context).key) == last_turn.lane) else { return };
    let (home, other) = (&candidates[index], &candidates[usize::from(index == 0)]);
    let read = |candidate| prompt.warmth(context, candidate, now).map_or(0, |warmth| warmth.read());
    let (read_at_home, read_at_other) = (read(home), read(other));
    let lost = read_at_home.saturating_sub(read_at_other);

    let is_worth_it = match index == 0 || home.provider.is_peer_of(&other.provider) {
        true => lost > 0,
        // With `quality`, a later entry is only for the calls that an earlier one answers poorly.
        false => lost >= LEAST_TOKENS && context.config().quality.is_none(),
    };
    let is_bound_to_first = context.recall.as_ref().is_some_and(|recall| recall.holder.is_some());
    let may_go = !home.provider.fails_probes(now) && (index == 0 || !is_bound_to_first);
    let prices = price(call, home, read_at_home).zip(price(call, other, read_at_other));
    if !is_worth_it || !may_go || prices.is_some_and(|(at_home, at_other)| at_other < at_home) {
        return;
    }
    prompt.only_at_home = lost;
    if index > 0 {
        call.prefer(index);
    }
}

fn price(call: &Call, candidate: &Candidate, read: u32) -> Option<f64> {
    let input = call.context.given.request.prompt_tokens().into();
    let usage = TokenUsage { input, cached_input: read.into(), output: USUAL_OUTPUT, ..TokenUsage::default() };
    Some(candidate.provider.config().prices.of(candidate.model(&call.context.given.request))?.of(&usage))
}
