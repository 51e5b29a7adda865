//! Which of its formats a candidate gets. Many OpenAI-compatible hosts lack /responses, and only a 404 shows it.

use super::candidate::Candidate;
use super::context::Context;
use super::state::Call;
use super::stored;
use crate::engine::failure::Failure;
use crate::engine::runtime::now;
use crate::wire::{Prepared, Untranslatable};

/// Writes the request for a candidate. It may be run on another thread.
pub fn writer(context: &Context, candidate: &Candidate) -> impl FnOnce() -> Result<Prepared, Untranslatable> + use<> {
    let (provider, route) = (candidate.provider.clone(), candidate.route(context).clone());
    let (request, recall) = (candidate.request(context).clone(), context.recall.clone());
    let avoids_responses = has_refused_responses(candidate) || provider.endpoint.lacks_responses(now());
    move || {
        let dialect = &*provider.config().dialect.for_model(route.model.as_deref(), &request);
        let as_chat = avoids_responses.then(|| dialect.without_responses()).flatten();
        let dialect = as_chat.as_ref().unwrap_or(dialect);
        let holder = dialect.takes_as_written(&request).then_some(provider.index);
        let moved = recall.map(|recall| recall.request_for(&request, holder)).transpose()?;
        dialect.prepare(moved.as_ref().unwrap_or(&request), route.model.as_deref())
    }
}

/// True if the request goes to the same provider again, as chat.
pub fn resend_as_chat(call: &mut Call, index: usize, failure: &Failure) -> bool {
    let candidate = &mut call.candidates[index];
    let was_responses = candidate.history().and_then(|it| it.prepared.as_ref()).is_some_and(Prepared::is_for_responses);
    let lacks_path = was_responses && matches!(failure.status, Some(404 | 405)) && !stored::lacks_item(failure);
    if !lacks_path || candidate.provider.config().dialect.without_responses().is_none() {
        return false;
    }
    let history = candidate.history_mut();
    history.has_refused_responses = true;
    history.prepared = None;
    call.plan.resend(index);
    true
}

/// A 404 may also mean a wrong model or base URL. Only an answer to the same request as chat shows that it did not.
pub fn answered(candidate: &Candidate) {
    if has_refused_responses(candidate) {
        candidate.provider.endpoint.note_lack_of_responses(now());
    }
}

fn has_refused_responses(candidate: &Candidate) -> bool {
    candidate.history().is_some_and(|history| history.has_refused_responses)
}
