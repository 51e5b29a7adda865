//! How one provider speaks: its formats, its quirks and the user's defaults for it.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, Method};
use serde_json::{Map, Value};

use super::apis::{APIS, Api};
use super::body::TOKEN_CAPS;
use super::catalog::Profile;
use super::edits::{Edits, escaped};
use super::embeddings;
use super::format::{Format, KeyHeader, Target, Untranslatable};
use super::json::quote;
use super::reader::Reader;
use super::request::{Operation, Request, Route};

#[derive(Clone, Debug)]
pub struct Dialect {
    pub api: &'static Api,
    pub profile: &'static Profile,
    /// The endpoint's `body` option: added where the request lacks the field; null removes it.
    pub defaults: Map<String, Value>,
}

/// A request as one provider gets it. Cheap to clone.
#[derive(Clone)]
pub struct Prepared {
    pub method: Method,
    /// Under the base URL. May hold a query.
    pub path: Cow<'static, str>,
    /// The format's own. The endpoint's and the call's replace them.
    pub headers: HeaderMap,
    pub key_header: KeyHeader,
    pub body: Bytes,
    /// The fields that were left out so that this provider would take the request.
    pub omitted: Vec<String>,
    pub reader: Reader,
}

impl Dialect {
    /// With no `api`, the profile's own.
    pub fn new(api: Option<&'static Api>, profile: &'static Profile, defaults: Map<String, Value>) -> Self {
        let api = api.or_else(|| APIS.iter().find(|api| api.name == profile.api)).unwrap_or(&APIS[0]);
        Self { api, profile, defaults }
    }

    /// Writes the request with `model` in place of its own. The body is not copied if nothing changes.
    pub fn prepare(&self, request: &Request, model: Option<&str>) -> Result<Prepared, Untranslatable> {
        let (format, method, path, body) = match request.route() {
            Route::Verbatim { method, path, body } => {
                (self.api.formats[0], method.clone(), path.clone().into(), body.clone())
            }
            Route::Format(own) => {
                let format = self.format_for(request, *own)?;
                let target = Target { profile: self.profile, defaults: &self.defaults };
                (format, Method::POST, format.path().into(), format.write_request(self.edit(request, model), &target)?)
            }
        };
        // Usage that only we asked for would surprise a caller that reads `choices[0]` of every chunk.
        let hides_usage = self.profile.usage_on_request
            && request.body().at("stream_options").get("include_usage").is_none()
            && !self.defaults.contains_key("stream_options");
        let reader = Reader { request: request.clone(), format, hides_usage };
        Ok(Prepared {
            method,
            path,
            headers: format.headers(),
            key_header: format.key_header(),
            body,
            omitted: Vec::new(),
            reader,
        })
    }

    /// The cap on the answer's tokens: the request's, else the endpoint's.
    pub fn max_output(&self, request: &Request) -> Option<u32> {
        let default = || TOKEN_CAPS.iter().find_map(|name| self.defaults.get(*name)?.as_u64()?.try_into().ok());
        request.max_output().or_else(default).filter(|_| request.is_chat_completion())
    }

    /// What has limits and outages of its own beside the model: a service tier other than the standard one, or the
    /// first part of a verbatim path, so that /images or /audio do not slow chat down.
    pub fn section<'a>(&self, request: &'a Request) -> Option<&'a str> {
        if let Route::Verbatim { path, .. } = request.route() {
            return path.split(['/', '?']).nth(1);
        }
        let own = request.body().at("service_tier").escaped();
        let tier = own.or_else(|| self.defaults.get("service_tier")?.as_str())?;
        ["flex", "priority", "scale"].into_iter().find(|known| *known == tier)
    }

    /// Whose API this is, as traces name it.
    pub fn vendor(&self) -> &'static str {
        if self.profile.is_generic() { self.api.name } else { self.profile.name }
    }

    pub fn key_header(&self) -> KeyHeader {
        self.api.formats[0].key_header()
    }

    fn format_for(&self, request: &Request, own: &dyn Format) -> Result<&'static dyn Format, Untranslatable> {
        match self.api.formats.iter().find(|format| format.path() == own.path()) {
            Some(same) => Ok(*same),
            None if request.is_chat_completion() => Ok(self.api.formats[0]),
            None => Err(Untranslatable(format!("api '{}' serves chat completions only", self.api.name))),
        }
    }

    fn edit<'a>(&'a self, request: &'a Request, model: Option<&str>) -> Edits<'a> {
        let mut edits = Edits::of(request.body());
        if let Some(model) = model.filter(|&model| request.model() != Some(model)) {
            edits.set("model", quote(model));
        }
        let takes_defaults = request.is_chat_completion() || request.operation() == Operation::Embeddings;
        // Only the call can say whether its answer is read as a stream.
        let defaults = self.defaults.iter().filter(|(name, _)| takes_defaults && *name != "stream");
        // Removals come first, so that { max_completion_tokens: null, max_tokens: 500 } always leaves a cap.
        for (name, _) in defaults.clone().filter(|(_, value)| value.is_null()) {
            edits.remove(escaped(name));
        }
        for (name, value) in defaults.filter(|(_, value)| !value.is_null()) {
            let name = escaped(name);
            if edits.get(&name).is_none() && self.default_applies(&name, &edits, request.operation()) {
                edits.set(name, value.to_string());
            }
        }
        edits
    }

    /// A default must not make a valid request invalid.
    fn default_applies(&self, name: &str, edits: &Edits, operation: Operation) -> bool {
        match name {
            "user" => true,
            _ if embeddings::FIELDS.contains(&name) => operation == Operation::Embeddings,
            _ if operation == Operation::Embeddings => false,
            _ if TOKEN_CAPS.contains(&name) => TOKEN_CAPS.iter().all(|cap| edits.get(cap).is_none()),
            "stream_options" => edits.get("stream") == Some("true"),
            "tool_choice" | "parallel_tool_calls" => {
                edits.get("tools").is_some() || self.defaults.contains_key("tools")
            }
            _ => true,
        }
    }
}
