//! Changes to a request's top-level fields, spliced into its text.
//!
//! Changing the model must not cost a parse of the prompt, and changing nothing must not cost a copy.

use std::borrow::Cow;

use serde_json::Value;

use super::request::Request;

/// Names are as they stand between quotes in JSON; values are raw JSON.
pub(super) struct Draft<'a> {
    request: &'a Request,
    /// One entry per name. `None` removes the field.
    edits: Vec<(Cow<'a, str>, Option<Cow<'a, str>>)>,
}

impl<'a> Draft<'a> {
    pub fn of(request: &'a Request) -> Self {
        Draft { request, edits: Vec::new() }
    }

    /// To providers a null field is an absent one, and so it is here.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.edit(name).unwrap_or_else(|| self.request.field(name)).filter(|raw| *raw != "null")
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.parse().ok()
    }

    pub fn set(&mut self, name: impl Into<Cow<'a, str>>, raw: impl Into<Cow<'a, str>>) {
        self.record(name.into(), Some(raw.into()));
    }

    pub fn remove(&mut self, name: impl Into<Cow<'a, str>>) {
        let name = name.into();
        if self.edit(&name).is_some() || self.request.field(&name).is_some() {
            self.record(name, None);
        }
    }

    /// Where both names are present, `to` keeps its value.
    pub fn rename(&mut self, from: &'a str, to: &'a str) {
        if let (Some(raw), None) = (self.get(from), self.get(to)) {
            self.set(to, raw.to_owned());
        }
        self.remove(from);
    }

    pub fn is_unchanged(&self) -> bool {
        self.edits.is_empty()
    }

    pub fn to_json(&self) -> String {
        let kept = self.request.fields().filter(|(name, _)| self.edit(name).is_none());
        let set = self.edits.iter().filter_map(|(name, raw)| Some((name.as_ref(), raw.as_deref()?)));
        let fields = kept.chain(set);
        let punctuation = "\"\":,".len();
        let size: usize = fields.clone().map(|(name, raw)| name.len() + raw.len() + punctuation).sum();
        let mut json = String::with_capacity(size + 1);
        json.push('{');
        for (index, (name, raw)) in fields.enumerate() {
            json.extend([if index == 0 { "\"" } else { ",\"" }, name, "\":", raw]);
        }
        json.push('}');
        json
    }

    fn edit(&self, name: &str) -> Option<Option<&str>> {
        self.edits.iter().find(|(edited, _)| edited == name).map(|(_, raw)| raw.as_deref())
    }

    fn record(&mut self, name: Cow<'a, str>, raw: Option<Cow<'a, str>>) {
        self.edits.retain(|(edited, _)| *edited != name);
        self.edits.push((name, raw));
    }
}

/// A name from outside, as a draft takes it.
pub(super) fn escaped(name: &str) -> Cow<'_, str> {
    if name.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        return name.into();
    }
    let quoted = Value::from(name).to_string();
    quoted[1..quoted.len() - 1].to_owned().into()
}
