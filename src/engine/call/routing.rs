//! Which providers a call may use, and in which order.

use super::candidate::Candidate;
use super::context::Context;
use crate::wire::Operation;

/// Returns them in the order of trying, and the one that the call would use if all were well.
pub fn candidates(context: &Context) -> Result<(Box<[Candidate]>, usize), String> {
    let client = &context.client;
    let mut order = if context.given.request.operation() == Operation::Verbatim { vec![0] } else { eligible(context)? };
    if context.is_single_file() {
        order[0] = holder_of_stored_ids(context).unwrap_or(order[0]);
        order.truncate(1);
    }
    let preferred = order[0];
    if order.len() > 1 {
        if context.has_own_credential() {
            return Err("a credential in a call's headers would reach several providers: name one in providers".into());
        }
        order.sort_by_key(|&index| client.providers[index].fails_probes(context.given.started));
    }
    let preferred = order.iter().position(|&index| index == preferred).unwrap_or(0);
    Ok((order.into_iter().map(|index| Candidate::new(client.providers[index].clone())).collect(), preferred))
}

/// Call it before the caller sees `json`, which is all or part of an answer.
pub fn note_stored_ids(context: &Context, candidate: &Candidate, json: &str) {
    let (request, provider) = (&context.given.request, candidate.provider.index);
    let holder = (provider != 0 || candidate.model(request) != request.model()).then_some(provider);
    if holder.is_some() || context.client.stored_ids.get().is_some() {
        for id in request.stored_ids(json) {
            context.client.stored_ids.get_or_init(Default::default).lock().note(id, holder);
        }
    }
}

/// The provider that gave out what the request refers to, if that is not the usual one.
fn holder_of_stored_ids(context: &Context) -> Option<usize> {
    let mut stored_ids = context.client.stored_ids.get()?.lock();
    context.given.request.references().into_iter().find_map(|id| stored_ids.find(id))
}

fn eligible(context: &Context) -> Result<Vec<usize>, String> {
    let (client, request) = (&context.client, &context.given.request);
    let mut order: Vec<usize> = match &context.given.options.providers {
        Some(names) if names.is_empty() => return Err("providers must name at least one".into()),
        Some(names) => {
            let first_mentions = names.iter().enumerate().filter(|(index, name)| !names[..*index].contains(name));
            first_mentions.map(|(_, name)| client.index_of(name)).collect::<Result<_, _>>()?
        }
        None if context.is_single_file() => (0..client.providers.len()).collect(),
        None => client.preferred_order(),
    };
    if request.has_bad_model() {
        let usage = if context.given.wants_text { ": chatCompletion(messages, model, options)" } else { "" };
        return Err(format!("model must be a string that is not empty{usage}"));
    }
    let (requested, is_embeddings) = (request.model(), request.operation() == Operation::Embeddings);
    let model = |index: usize| client.providers[index].config().model_for(requested);
    order.retain(|&index| model(index).is_some());
    let first = order.iter().position(|&index| requested.is_none() || model(index) == requested);
    let first = first.ok_or(match requested {
        None => "no model is named: give one in the call, or as the client's model option",
        Some(_) if is_embeddings => "no provider would send the call's model: add an entry that has it or none",
        Some(_) => "no provider would send the call's model: leave the model out, or add an entry that has it or none",
    })?;
    order[..=first].rotate_right(1);
    if is_embeddings {
        // Vectors of two models do not mix.
        let wanted = model(order[0]);
        order.retain(|&index| model(index) == wanted);
    }
    Ok(order)
}
