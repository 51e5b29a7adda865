//! Which providers a call may use, and in which order.

use super::candidate::Candidate;
use super::context::Context;
use super::pool;
use crate::wire::Operation;

/// Returns them in the order of trying, and the one that the call would use if all were well.
pub fn candidates(context: &Context) -> Result<(Box<[Candidate]>, usize), String> {
    let client = &context.client;
    let (request, recall) = (&context.given.request, context.recall.as_deref());
    let is_verbatim = request.operation() == Operation::Verbatim;
    let mut order =
        if is_verbatim { serving(context, (0..client.providers.len()).collect()) } else { eligible(context)? };
    // A conversation stays where its reasoning is, while that provider is well.
    if let Some(at) = order.iter().position(|&index| recall.is_some_and(|recall| recall.holder == Some(index))) {
        order[..=at].rotate_right(1);
    }
    let is_searching = recall.is_some_and(|recall| recall.names_unknown) && !context.has_own_credential();
    let first_pool = pool::gather(context, &mut order);
    if context.is_single_file() && !is_searching {
        order.truncate(if request.is_pinned() { 1 } else { first_pool });
    }
    let preferred = order[0];
    if order.len() > 1 {
        if context.has_own_credential() {
            return Err("a credential in a call's headers would reach several providers: name one in providers".into());
        }
        order.sort_by_key(|&index| client.providers[index].fails_probes(context.given.started));
    }
    let preferred = order.iter().position(|&index| index == preferred).unwrap_or(0);
    let mut candidates: Box<[_]> = order.iter().map(|&index| Candidate::new(client.providers[index].clone())).collect();
    if recall.is_none_or(|recall| recall.holder.is_none()) {
        pool::spread(context, &mut candidates);
    }
    Ok((candidates, preferred))
}

/// Those that have a format for the request. With none, the first gets to say why.
fn serving(context: &Context, mut order: Vec<usize>) -> Vec<usize> {
    let request = &context.given.request;
    let serves = |&index: &usize| {
        let config = context.client.providers[index].config();
        config.dialect.for_model(config.model_for(request.model()), request).can_serve(request)
    };
    if order.iter().any(serves) {
        order.retain(serves);
    }
    order
}

fn eligible(context: &Context) -> Result<Vec<usize>, String> {
    let (client, request) = (&context.client, &context.given.request);
    let order: Vec<usize> = match &context.given.options.providers {
        Some(names) if names.is_empty() => return Err("providers must name at least one".into()),
        Some(names) => client.named(names)?,
        None if context.is_single_file() => (0..client.providers.len()).collect(),
        None => client.preferred_order(),
    };
    let mut order = serving(context, order);
    if request.has_bad_model() {
        let usage = if context.given.wants_text { ": chatCompletion(messages, model, options)" } else { "" };
        return Err(format!("model must be a string that is not empty{usage}"));
    }
    let (requested, is_embeddings) = (request.model(), request.operation() == Operation::Embeddings);
    let model = |index: usize| client.providers[index].config().model_for(requested);
    order.retain(|&index| model(index).is_some());
    let maps = |index: usize| requested.is_none_or(|it| client.providers[index].config().models.contains_key(it));
    let first = order.iter().position(|&index| maps(index) || model(index) == requested);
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
