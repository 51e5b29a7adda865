//! Writes a request that names stored items for a provider that does not have them all.

use std::collections::HashMap;
use std::sync::Arc;

use crate::wire::body::Body;
use crate::wire::edits::Edits;
use crate::wire::json::{Object, Raw, array, rewrite};
use crate::wire::neutral::Untranslatable;
use crate::wire::request::Request;
use crate::wire::responses::state::{FALLBACK, is_made_here};

#[derive(Default)]
pub struct Recall {
    /// The provider that gave the latest turn, and has its reasoning.
    pub holder: Option<usize>,
    /// It names something that this client has not seen. Another process may have, at any provider.
    pub names_unknown: bool,
    pub(super) items: HashMap<String, Item>,
    /// What `previous_response_id` stands for, oldest first.
    pub(super) history: Vec<Arc<Exchange>>,
    /// The response that came before `history`, if that is not all.
    pub(super) unknown_start: Option<String>,
}

#[derive(Clone)]
pub struct Item {
    pub holder: Option<usize>,
    pub said: Said,
}

pub struct Exchange {
    pub holder: Option<usize>,
    /// These two are the request's, as raw JSON.
    pub previous_id: String,
    pub input: String,
    pub output: Vec<Said>,
}

impl Exchange {
    pub fn new(holder: Option<usize>, request: &Body, output: Vec<Said>) -> Self {
        let [previous_id, input] = ["previous_response_id", "input"].map(|name| request.at(name).0.to_owned());
        Self { holder, previous_id, input, output }
    }

    pub fn size(&self) -> usize {
        self.previous_id.len() + self.input.len() + self.output.iter().map(Said::len).sum::<usize>()
    }
}

/// An item as another provider may get it.
#[derive(Clone)]
pub enum Said {
    Movable(Arc<str>),
    /// It belongs to one organisation, and is left out anywhere else.
    Reasoning,
    Immovable,
}

impl Said {
    pub fn of(item: Raw) -> Self {
        match item.at("type").word() {
            "reasoning" => Self::Reasoning,
            // With its id, a provider would look for the reasoning that led to it.
            "" | "message" | "function_call" | "custom_tool_call" => {
                Self::Movable(rewrite(item, &["id", "status"], &[]).into())
            }
            _ => Self::Immovable,
        }
    }

    pub fn len(&self) -> usize {
        if let Self::Movable(json) = self { json.len() } else { 0 }
    }

    fn write(&self, input: &mut Vec<String>) -> Result<(), Untranslatable> {
        match self {
            Self::Movable(json) => input.push(json.to_string()),
            Self::Reasoning => {}
            Self::Immovable => return Err(Untranslatable("it names an item that only another provider has".into())),
        }
        Ok(())
    }
}

/// Whether only the provider's own copy says what this item is.
pub fn is_reference(item: &Object) -> bool {
    match item.at("type").word() {
        "item_reference" => true,
        "reasoning" => !item.has("encrypted_content"),
        "" => item.has("id") && !item.has("role"),
        _ => false,
    }
}

impl Recall {
    /// About the bytes that it may add to a request.
    pub fn size(&self) -> usize {
        let history = self.history.iter().map(|exchange| exchange.size());
        history.chain(self.items.values().map(|item| item.said.len())).sum()
    }

    /// The earlier turns' JSON, back to back. An error may quote them, though the request only names them.
    pub fn to_json(&self) -> String {
        let requests = self.history.iter().flat_map(|exchange| ["{\"input\":", &exchange.input, "}"]);
        let said =
            self.history.iter().flat_map(|exchange| &exchange.output).chain(self.items.values().map(|it| &it.said));
        let items = said.filter_map(|said| if let Said::Movable(item) = said { Some(&**item) } else { None });
        // Redaction reads one object after another, each as a request of its own.
        requests.chain(items).collect()
    }

    /// `provider` is `None` for one that does not speak Responses, and so has no item at all.
    pub fn request_for(&self, request: &Request, provider: Option<usize>) -> Result<Request, Untranslatable> {
        if request.verbatim().is_some() {
            return Ok(request.clone());
        }
        // The provider has all up to its own latest response, whoever gave the ones before.
        let latest_own = self.history.iter().rposition(|exchange| provider.is_some() && exchange.holder == provider);
        let missing = &self.history[latest_own.map_or(0, |at| at + 1)..];
        let mut edits = Edits::of(request.body());
        if let Some(first) = missing.first() {
            match Raw(&first.previous_id) {
                id if is_made_here(id.word()) => {
                    return Err(Untranslatable("the client no longer holds the start of this conversation".into()));
                }
                id if latest_own.is_some() || self.unknown_start.is_some() => edits.set("previous_response_id", id.0),
                _ => edits.remove("previous_response_id"),
            }
        }
        let mut input = Vec::new();
        for exchange in missing {
            self.write_input(Raw(&exchange.input), provider, &mut input)?;
            exchange.output.iter().try_for_each(|said| said.write(&mut input))?;
        }
        if !self.write_input(request.body().at("input"), provider, &mut input)? && missing.is_empty() {
            return Ok(request.clone());
        }
        edits.set("input", array(input));
        request.with_body(edits.to_json()).map_err(Untranslatable)
    }

    /// Whether anything had to change.
    fn write_input(
        &self,
        given: Raw,
        provider: Option<usize>,
        input: &mut Vec<String>,
    ) -> Result<bool, Untranslatable> {
        if given.escaped().is_some() {
            input.push(format!(r#"{{"role":"user","content":{}}}"#, given.0));
        }
        let mut is_changed = false;
        for raw in given.items() {
            let item = raw.object();
            let id = item.at("id").word();
            let known = self.items.get(id);
            if !known.map_or(is_made_here(id), |known| provider.is_none() || known.holder != provider) {
                input.push(raw.0.into());
                continue;
            }
            is_changed = true;
            match known {
                _ if !is_reference(&item) || item.at("type").word() == "reasoning" => Said::of(raw).write(input)?,
                Some(known) => known.said.write(input)?,
                None if id.contains(FALLBACK) => {}
                None => Said::Immovable.write(input)?,
            }
        }
        Ok(is_changed)
    }
}
