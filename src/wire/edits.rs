//! Changes to a request's top-level fields, spliced into its text.
//!
//! Changing the model must not cost a parse of the prompt, and changing nothing must not cost a copy.

use std::borrow::Cow;

use bytes::Bytes;

use super::body::{Body, place};
use super::json::{self, NULL, Raw};

/// Names are as they stand between quotes in JSON; values are raw JSON.
pub struct Edits<'a> {
    body: &'a Body,
    /// One entry per name. `None` removes the field.
    edits: Vec<(Cow<'a, str>, Option<Cow<'a, str>>)>,
    omitted: Vec<String>,
}

impl<'a> Edits<'a> {
    pub fn of(body: &'a Body) -> Self {
        Edits { body, edits: Vec::new(), omitted: Vec::new() }
    }

    /// To providers a null field is an absent one, and so it is here.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.edit(name).unwrap_or_else(|| self.body.field(name)).filter(|raw| *raw != "null")
    }

    /// A field, or null.
    pub fn at(&self, name: &str) -> Raw<'_> {
        self.get(name).map_or(NULL, Raw)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.parse().ok()
    }

    pub fn set(&mut self, name: impl Into<Cow<'a, str>>, raw: impl Into<Cow<'a, str>>) {
        self.record(name.into(), Some(raw.into()));
    }

    pub fn remove(&mut self, name: impl Into<Cow<'a, str>>) {
        let name = name.into();
        if self.edit(&name).is_some() || self.body.field(&name).is_some() {
            self.record(name, None);
        }
    }

    /// Removes a field that the caller meant, and so should hear of.
    pub fn omit(&mut self, name: &'a str) {
        if self.get(name).is_some() {
            self.omitted.push(name.into());
        }
        self.remove(name);
    }

    pub fn take_omitted(&mut self) -> Vec<String> {
        std::mem::take(&mut self.omitted)
    }

    pub fn set_model(&mut self, model: Option<&str>) {
        if let Some(model) = model.filter(|&model| json::unescape(self.at("model").word()) != model) {
            self.set("model", json::quote(model));
        }
    }

    /// Where both names are present, `to` keeps its value.
    pub fn rename(&mut self, from: &'a str, to: &'a str) {
        if let (Some(raw), None) = (self.get(from), self.get(to)) {
            self.set(to, raw.to_owned());
        }
        self.remove(from);
    }

    pub fn into_bytes(self) -> Bytes {
        if self.edits.is_empty() { self.body.bytes() } else { self.to_json().into() }
    }

    pub fn to_json(&self) -> String {
        // With only its model changed, a request stays as it was written, white space and all.
        if let [(name, Some(new))] = &self.edits[..]
            && let Some(old) = self.body.field(name)
        {
            let (json, place) = (self.body.json(), place(self.body.json(), old));
            return [&json[..place.start], new, &json[place.end..]].concat();
        }
        let kept = self.body.fields().filter(|(name, _)| self.edit(name).is_none());
        json::object(kept.chain(self.edits.iter().filter_map(|(name, raw)| Some((name.as_ref(), raw.as_deref()?)))))
    }

    fn edit(&self, name: &str) -> Option<Option<&str>> {
        self.edits.iter().find(|(edited, _)| edited == name).map(|(_, raw)| raw.as_deref())
    }

    fn record(&mut self, name: Cow<'a, str>, raw: Option<Cow<'a, str>>) {
        self.edits.retain(|(edited, _)| *edited != name);
        self.edits.push((name, raw));
    }
}

/// A name from outside, as `Edits` takes it.
pub fn escaped(name: &str) -> Cow<'_, str> {
    if name.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        return name.into();
    }
    json::escape(name).into()
}
