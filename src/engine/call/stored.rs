//! What a call does about the stored responses and items that its request names, or that its answer adds.

use std::sync::Arc;

use super::context::Context;
use super::state::Call;
use crate::engine::failure::{Code, Failure};
use crate::engine::runtime::now;
use crate::wire::Prepared;
use crate::wire::digest::{Digest, digest};
use crate::wire::headers::is_credential;
use crate::wire::stored::{Recall, Store};

pub fn recall(context: &Context) -> Result<Option<Arc<Recall>>, String> {
    let request = &context.given.request;
    if !Store::concerns(request) {
        return Ok(None);
    }
    Ok(context.client.store().lock().recall(&owner(context), request, now())?.map(Arc::new))
}

/// Call it before the caller can name anything in `answer`.
pub fn note(call: &Call, index: usize, prepared: &Prepared, answer: &str) {
    let (context, request) = (&call.context, &call.context.given.request);
    if Store::concerns(request) {
        let holder = prepared.reader.is_native().then_some(call.candidates[index].provider.index);
        context.client.store().lock().note(&owner(context), request, answer, holder, now());
    }
}

pub fn note_fallback(context: &Context) {
    if Store::concerns(&context.given.request) {
        context.client.store().lock().note_fallback(&owner(context), &context.given.request, now());
    }
}

/// An id that another process was given may be at any provider, so they are asked in turn. True if this one lacks it
/// and is ruled out.
pub fn look_elsewhere(call: &mut Call, index: usize, failure: &Failure) -> bool {
    let is_searching = call.context.recall.as_ref().is_some_and(|recall| recall.names_unknown);
    let may_have_it = |other: usize| call.candidates[other].failure.as_ref().is_none_or(|it| it.code != Code::Invalid);
    let has_others = (0..call.candidates.len()).any(|other| other != index && may_have_it(other));
    if !(is_searching && has_others && (failure.status == Some(404) || lacks_item(failure))) {
        return false;
    }
    // As one that cannot take the request, so that this does not hide an outage of the provider that has the id.
    call.rule_out(index, Box::new(Failure { code: Code::Invalid, ..failure.clone() }));
    true
}

pub fn lacks_item(failure: &Failure) -> bool {
    failure.error.as_ref().is_some_and(Store::is_not_found)
}

fn owner(context: &Context) -> Digest {
    let options = &context.given.options;
    let mut credentials: Vec<_> = options.headers.iter().filter(|(name, _)| is_credential(name)).collect();
    credentials.sort_by_key(|(name, _)| name.as_str());
    let credentials = credentials.into_iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
    digest([options.tenant_id().unwrap_or_default().as_bytes()].into_iter().chain(credentials))
}
