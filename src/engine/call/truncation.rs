//! What a call does about a conversation that is too long for a provider.

use super::state::Call;
use crate::engine::runtime::offload;
use crate::wire::classify::ContextSize;
use crate::wire::truncate::{Truncated, estimate_tokens, truncate};

const DEFAULT_RESERVE: u32 = 2000;
const MOST_TRUNCATIONS: u8 = 3;
/// What is kept when the provider does not say by how much the prompt was too long.
const BLIND_SHARE: f64 = 0.7;
/// The provider's count and our estimate do not shrink in exact step.
const MARGIN: f64 = 0.95;
/// Weighing a prompt takes about this many times as long as parsing it.
const EFFORT: usize = 8;

/// Shortens the request for each provider whose window is known to be too small.
pub async fn fit_known_windows(call: &mut Call) {
    for index in 0..call.candidates.len() {
        let window = call.candidates[index].provider.config().context_window;
        let Some(room) = window.and_then(|window| room(call, index, window)) else { continue };
        let request = call.context.given.request.clone();
        if let Some(shortened) = offload(request.size() * EFFORT, move || truncate(&request, room)).await {
            call.candidates[index].history_mut().shortened = Some(shortened);
        }
    }
}

/// After a provider's "too long": shortens the request for another try there, or else rules out the providers that
/// are known to be no larger.
pub async fn overflowed(call: &mut Call, index: usize, size: Option<ContextSize>) {
    if let Some(shorter) = shorten(call, index, size).await {
        let history = call.candidates[index].history_mut();
        history.truncations += 1;
        history.shortened = Some(shorter);
        history.prepared = None;
        return call.plan.resend(index);
    }
    let window_of = |index: usize| call.candidates[index].provider.config().context_window;
    let Some(window) = size.map(|size| size.window).or(window_of(index)) else { return };
    for other in (0..call.candidates.len()).filter(|&other| window_of(other).is_some_and(|other| other <= window)) {
        call.plan.rule_out(other);
    }
}

async fn shorten(call: &Call, index: usize, size: Option<ContextSize>) -> Option<Truncated> {
    let room = f64::from(room(call, index, size.map_or(0, |size| size.window))?);
    let history = call.candidates[index].history();
    if history.is_some_and(|history| history.truncations >= MOST_TRUNCATIONS) {
        return None;
    }
    let dropped = history.and_then(|history| history.shortened.as_ref()).map_or(0, |shortened| shortened.dropped);
    let (whole, refused) = (call.context.given.request.clone(), call.candidates[index].request(&call.context).clone());
    let shorter = offload(whole.size() * EFFORT, move || {
        let sent = f64::from(estimate_tokens(&refused));
        let budget = match size {
            Some(ContextSize { prompt: Some(prompt), .. }) if f64::from(prompt) > room => {
                sent * MARGIN * room / f64::from(prompt)
            }
            Some(_) => room.min(sent * BLIND_SHARE),
            None => sent * BLIND_SHARE,
        };
        truncate(&whole, budget as u32)
    });
    shorter.await.filter(|shorter| shorter.dropped > dropped)
}

/// The tokens that a window leaves for the prompt. None if this call may not be truncated.
fn room(call: &Call, index: usize, window: u32) -> Option<u32> {
    let request = &call.context.given.request;
    let config = call.context.config().truncate.filter(|_| request.can_truncate())?;
    let max_output = call.candidates[index].provider.config().dialect.max_output(request);
    // A cap of the whole window means "no cap", and must not cost a short conversation its history.
    let reserve = config.reserve.or(max_output).filter(|&reserve| reserve < window);
    Some(window - reserve.unwrap_or(DEFAULT_RESERVE.min(window / 2)))
}
