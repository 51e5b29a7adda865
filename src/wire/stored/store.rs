//! The responses and items that one client has passed on.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::memory::Memory;
use super::recall::{Exchange, Item, Recall, Said, is_reference};
use crate::wire::digest::{Digest, digest};
use crate::wire::json::{Raw, strings};
use crate::wire::request::Request;
use crate::wire::responses::Responses;
use crate::wire::responses::state::{FALLBACK, fallback_id, is_made_here};

/// `owner`, in each method, stands for a credential and a tenant. Nothing of one owner's is found for another.
#[derive(Default)]
pub struct Store {
    /// What no provider has is kept apart, so that the traffic of a healthy day cannot push it out.
    made_here: Memories,
    at_providers: Memories,
}

/// Apart, since an exchange holds all its input and most callers never name one.
#[derive(Default)]
struct Memories {
    items: Memory<Item>,
    exchanges: Memory<Arc<Exchange>>,
}

impl Store {
    pub fn concerns(request: &Request) -> bool {
        request.verbatim().map_or_else(|| request.is_in(&Responses), |it| it.path.starts_with("/responses/"))
    }

    /// Whether a provider's error says that it has no such response or item.
    pub fn is_not_found(error: &Value) -> bool {
        let message = error["message"].as_str().unwrap_or_default();
        error["code"] == "previous_response_not_found" || (message.contains("with id") && message.contains("not found"))
    }

    /// `holder` is the provider that answered, unless its answer was translated.
    pub fn note(&mut self, owner: &Digest, request: &Request, answer: &str, holder: Option<usize>, now: Instant) {
        let response = Raw(answer).object();
        let is_stored = request.field("store") != Some("false");
        let items = response.at("output").items();
        let has_reasoning = items.iter().any(|item| item.at("type").word() == "reasoning");
        let mut output = Vec::new();
        // Unless it is stored the caller hands every item back whole, and only reasoning ties it to a provider.
        for item in items.into_iter().filter(|_| is_stored || has_reasoning) {
            let (id, said) = (item.at("id").word(), Said::of(item));
            let kept = if is_stored { said.clone() } else { Said::Immovable };
            let bytes = kept.len();
            self.memories(id).items.put(key(owner, id), Item { holder, said: kept }, bytes, now);
            output.push(said);
        }
        if is_stored {
            self.put_exchange(owner, response.at("id").word(), Exchange::new(holder, request.body(), output), now);
        }
    }

    /// The conversation can go on from a fallback's answer, without its words.
    pub fn note_fallback(&mut self, owner: &Digest, request: &Request, now: Instant) {
        if request.field("store") != Some("false") {
            let exchange = Exchange::new(None, request.body(), Vec::new());
            self.put_exchange(owner, &fallback_id("resp", request.body()), exchange, now);
        }
    }

    /// `None` if the request names no id. An error if it names one that was made here and is gone.
    pub fn recall(&mut self, owner: &Digest, request: &Request, now: Instant) -> Result<Option<Recall>, String> {
        let looked_up = request.verbatim().and_then(|it| it.path.split(['/', '?']).nth(2));
        let previous = looked_up.or(request.body().at("previous_response_id").escaped());
        let input = request.body().at("input");
        if previous.is_none() && ids_in(input).next().is_none() {
            return Ok(None);
        }
        if looked_up.is_some_and(is_made_here) {
            return Err("this response was translated from another format, so no provider has it".into());
        }
        let mut recall = Recall::default();
        if let Some(id) = previous {
            self.recall_history(owner, id, &mut recall, now)?;
        }
        let earlier = recall.history.clone();
        for id in earlier.iter().flat_map(|it| ids_in(Raw(&it.input))).chain(ids_in(input)) {
            recall.items.extend(self.memories(id).items.get(&key(owner, id), now).map(|item| (id.into(), item)));
        }
        for item in input.items().into_iter().map(Raw::object) {
            let id = item.at("id").word();
            match recall.items.get(id) {
                Some(known) => recall.holder = known.holder,
                None if !is_made_here(id) => recall.names_unknown |= is_reference(&item),
                None if is_reference(&item) && !id.contains(FALLBACK) => return Err(lost(id)),
                None => recall.holder = None,
            }
        }
        Ok(Some(recall))
    }

    fn recall_history(&mut self, owner: &Digest, last: &str, recall: &mut Recall, now: Instant) -> Result<(), String> {
        let (mut next, mut seen) = (Some(last.to_owned()), HashSet::new());
        while let Some(id) = next.take().filter(|id| seen.insert(id.clone())) {
            let Some(exchange) = self.memories(&id).exchanges.get(&key(owner, &id), now) else {
                if recall.history.is_empty() && is_made_here(&id) {
                    return Err(lost(&id));
                }
                recall.names_unknown = recall.history.iter().all(|exchange| exchange.holder.is_none());
                recall.unknown_start = Some(id);
                break;
            };
            next = Raw(&exchange.previous_id).escaped().map(String::from);
            recall.history.push(exchange);
        }
        recall.holder = recall.history.first().and_then(|latest| latest.holder);
        recall.history.reverse();
        Ok(())
    }

    fn put_exchange(&mut self, owner: &Digest, id: &str, exchange: Exchange, now: Instant) {
        let bytes = exchange.size();
        self.memories(id).exchanges.put(key(owner, id), Arc::new(exchange), bytes, now);
    }

    fn memories(&mut self, id: &str) -> &mut Memories {
        if is_made_here(id) { &mut self.made_here } else { &mut self.at_providers }
    }
}

fn key(owner: &Digest, id: &str) -> Digest {
    digest([&owner[..], id.as_bytes()])
}

fn ids_in(input: Raw<'_>) -> impl Iterator<Item = &str> {
    strings(input.0).filter(|(name, _)| *name == "id").map(|(_, id)| id)
}

fn lost(id: &str) -> String {
    let id: String = id.chars().take(64).collect();
    format!(
        "{id} was made by a client for an answer in another format, and this client no longer holds it, or never did: \
         send the conversation's items themselves, as SDKs do with store: false"
    )
}
