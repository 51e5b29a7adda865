//! A request's JSON, of which only the top-level fields that a repair touches are parsed and written anew.

use std::borrow::Cow;

use serde_json::Value;

use crate::wire::json::{self, Object};

#[derive(Clone)]
pub struct Body<'a> {
    fields: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> Body<'a> {
    pub fn read(text: &'a str) -> Option<Self> {
        Some(Self { fields: Object::parse(text)?.0.into_iter().map(|(name, value)| (name, value.0.into())).collect() })
    }

    /// A top-level field's JSON.
    pub fn raw(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(field, _)| *field == name).map(|(_, raw)| raw.as_ref())
    }

    /// The value at a path such as `reasoning.effort`.
    pub fn get(&self, path: &str) -> Option<Value> {
        let mut steps = path.split('.');
        let top = json::tree(self.raw(steps.next()?)?)?;
        steps.try_fold(top, |mut value, step| value.get_mut(step).map(Value::take))
    }

    /// Keeps what `change` did to a top-level field if it returns true, and returns the same.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Value) -> bool) -> bool {
        let Some((_, raw)) = self.fields.iter_mut().find(|(field, _)| *field == name) else { return false };
        let Some(mut value) = json::tree(raw) else { return false };
        let is_changed = change(&mut value);
        if is_changed {
            *raw = value.to_string().into();
        }
        is_changed
    }

    /// Replaces a value that is there.
    pub fn set(&mut self, path: &str, new: Value) -> bool {
        let (top, rest) = path.split_once('.').unwrap_or((path, ""));
        self.edit(top, |value| descend(value, rest).map(|old| *old = new).is_some())
    }

    pub fn remove(&mut self, path: &str) -> bool {
        let Some((top, rest)) = path.split_once('.') else {
            return self.fields.extract_if(.., |(name, _)| *name == path).count() > 0;
        };
        let (between, last) = rest.rsplit_once('.').unwrap_or(("", rest));
        let was_there = self.edit(top, |value| {
            descend(value, between).and_then(|holder| holder.as_object_mut()?.shift_remove(last)).is_some()
        });
        // A model that takes no effort takes no empty `reasoning` either.
        if was_there && self.raw(top) == Some("{}") {
            self.remove(top);
        }
        was_there
    }

    /// Where both names are present, `to` keeps its value.
    pub fn rename(&mut self, from: &str, to: &'static str) -> bool {
        if self.raw(to).is_some() {
            return self.remove(from);
        }
        self.fields.iter_mut().find(|(name, _)| *name == from).map(|(name, _)| *name = to).is_some()
    }

    pub fn to_json(&self) -> String {
        json::object(self.fields.iter().map(|(name, raw)| (*name, raw.as_ref())))
    }
}

pub fn descend<'a>(value: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    path.split('.').filter(|step| !step.is_empty()).try_fold(value, |value, step| value.get_mut(step))
}

/// The items of an array; none of anything else.
pub fn items(value: Option<&mut Value>) -> &mut [Value] {
    value.and_then(Value::as_array_mut).map(Vec::as_mut_slice).unwrap_or_default()
}

/// Unlike `any`, this goes on after the first change.
pub fn each(values: &mut [Value], mut change: impl FnMut(&mut Value) -> bool) -> bool {
    values.iter_mut().fold(false, |is_changed, value| change(value) | is_changed)
}
