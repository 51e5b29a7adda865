//! How one provider speaks: its formats, its quirks and the user's defaults for it.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, Method};
use serde_json::{Map, Value};
use url::Url;

use super::apis::{APIS, Api};
use super::body::Body;
use super::catalog::{Profile, VENDORS_OWN};
use super::chat::Chat;
use super::cloud::Cloud;
use super::cloud_formats;
use super::defaults;
use super::edits::Edits;
use super::embeddings::Embeddings;
use super::format::{Format, KeyHeader, Target, Translator, Written};
use super::json::tree;
use super::messages::Messages;
use super::models::Model;
use super::neutral::Untranslatable;
use super::reader::Reader;
use super::request::{Operation, Request};
use super::responses::Responses;

#[derive(Clone, Debug)]
pub struct Dialect {
    pub api: &'static Api,
    pub profile: &'static Profile,
    /// The endpoint's `body` option: added where the request lacks the field; null removes it.
    pub defaults: Map<String, Value>,
    /// The endpoint has a price, so its streams' tokens are worth some trouble.
    pub is_metered: bool,
    /// The host has answered 404 to /responses.
    lacks_responses: bool,
    /// The key is one that expires, which Azure takes in another header than its own keys.
    pub has_token: bool,
    /// A cloud with no `api` given.
    picks_by_model: bool,
}

/// A request as one provider gets it. Cheap to clone.
#[derive(Clone)]
pub struct Prepared {
    pub method: Method,
    /// Under the base URL. May hold a query.
    pub path: Cow<'static, str>,
    /// The format's own, and those that the caller's SDK sent for it.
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
        let picks_by_model = api.is_none() && profile.cloud.is_some();
        let api = api.or_else(|| APIS.iter().find(|api| api.name == profile.api)).unwrap_or(&APIS[0]);
        let lacks_responses = profile.cloud == Some(Cloud::Vertex) && api.name == profile.api;
        Self { api, profile, defaults, is_metered: false, lacks_responses, has_token: false, picks_by_model }
    }

    /// How it speaks for `model`: the clouds serve Claude as Messages only.
    pub fn for_model(&self, model: Option<&str>, request: &Request) -> Cow<'_, Self> {
        let is_claude = || match request.verbatim() {
            Some(_) => request.is_in(&Messages),
            None => model.or(request.model()).is_some_and(|model| model.to_ascii_lowercase().contains("claude")),
        };
        match APIS.iter().find(|api| self.picks_by_model && api.is_messages() && is_claude()) {
            Some(api) => Cow::Owned(Self { api, picks_by_model: false, ..self.clone() }),
            None => Cow::Borrowed(self),
        }
    }

    /// The part of the URL's path that stands before `prepared.path`.
    pub fn root<'a>(&self, base: &'a Url, prepared: &Prepared) -> Cow<'a, str> {
        let (format, given) = (prepared.reader.format, base.path().trim_end_matches('/'));
        match self.profile.cloud {
            Some(cloud) => cloud_formats::root(cloud, base, format),
            None => given.strip_suffix(format.foreign_base_ending()).unwrap_or(given).into(),
        }
    }

    /// The same provider, should it turn out to lack /responses. `None` if it has nothing else.
    pub fn without_responses(&self) -> Option<Self> {
        (self.speaks(&Responses) && self.speaks(&Chat)).then(|| Self { lacks_responses: true, ..self.clone() })
    }

    /// Whether it takes the request in the format that it was written in.
    pub fn takes_as_written(&self, request: &Request) -> bool {
        self.speaks(request.format())
            || (request.is_in(&Chat) && self.speaks(&Responses) && request.verbatim().is_some())
    }

    /// Writes the request with `model` in place of its own. The body is not copied if nothing changes.
    pub fn prepare(&self, request: &Request, model: Option<&str>) -> Result<Prepared, Untranslatable> {
        if let Cow::Owned(dialect) = self.for_model(model, request) {
            return dialect.prepare(request, model);
        }
        if let Some(verbatim) = request.verbatim() {
            let format = self.usual_format(request);
            let mut prepared = self.start(request, format, verbatim.path.clone().into());
            if self.predicts(format) && verbatim.path.starts_with("/messages/count_tokens") {
                let body = Body::parse(String::from_utf8_lossy(&verbatim.body).into()).map_err(Untranslatable)?;
                let mut edits = Edits::of(&body);
                cloud_formats::move_version(&mut prepared.headers, &mut edits);
                let path = cloud_formats::prediction_path("count-tokens", false).into();
                return Ok(Prepared { path, body: edits.into_bytes(), ..prepared });
            }
            return Ok(Prepared { method: verbatim.method.clone(), body: verbatim.body.clone(), ..prepared });
        }
        let usual = self.usual_format(request);
        let has_alternative = self.profile.serves_responses && self.speaks(&Responses) && usual.name() == Chat.name();
        match self.prepare_in(usual, request, model, has_alternative) {
            Err(Untranslatable(why)) if has_alternative => {
                let both = |Untranslatable(other)| {
                    Untranslatable(if other == why { why } else { format!("{why}, and {other}") })
                };
                self.prepare_in(&Responses, request, model, false).map_err(both)
            }
            prepared => prepared,
        }
    }

    /// Whether it has any format for the request. `prepare` may still refuse what is in it.
    pub fn can_serve(&self, request: &Request) -> bool {
        let translates = request.format().translator().is_some() && self.api.formats[0].translator().is_some();
        self.takes_as_written(request) || (translates && !request.is_pinned())
    }

    /// The smallest question that shows whether it answers: of the kind of `like`, which a model's name does not
    /// always show.
    pub fn probe_request(&self, model: Option<&str>, like: Option<&Request>) -> Request {
        let is_embeddings = like.is_some_and(|request| request.operation() == Operation::Embeddings)
            || model.is_some_and(|model| model.contains("embed"));
        Request::probe_in(if is_embeddings { &Embeddings } else { self.api.formats[0] }, model)
    }

    /// What has limits and outages of its own beside the model: a service tier other than the standard one, or the
    /// first part of a verbatim path, so that /images or /audio do not slow chat down.
    pub fn section<'a>(&self, request: &'a Request) -> Option<&'a str> {
        if let Some(verbatim) = request.verbatim() {
            return verbatim.path.split(['/', '?']).nth(1);
        }
        let own = request.body().at("service_tier").escaped();
        let tier = own.or_else(|| self.defaults.get("service_tier")?.as_str())?;
        ["flex", "priority", "scale"].into_iter().find(|known| *known == tier)
    }

    /// The cap on the answer's tokens: the request's, else the endpoint's.
    pub fn max_output(&self, request: &Request) -> Option<u32> {
        let default = || defaults::token_cap(&self.defaults)?.try_into().ok();
        request.max_output().or_else(default).filter(|_| request.operation() == Operation::Chat)
    }

    /// Whose API this is, as traces name it.
    pub fn vendor(&self) -> &'static str {
        match (self.profile.is_generic(), self.api.name) {
            (false, _) => self.profile.name,
            (true, "responses") => "openai",
            (true, api) => api,
        }
    }

    pub fn key_header(&self) -> KeyHeader {
        self.key_header_of(self.api.formats[0])
    }

    fn key_header_of(&self, format: &dyn Format) -> KeyHeader {
        self.profile
            .cloud
            .map_or_else(|| format.key_header(), |cloud| cloud_formats::key_header(cloud, format, self.has_token))
    }

    fn predicts(&self, format: &dyn Format) -> bool {
        self.profile.cloud.is_some_and(|cloud| cloud_formats::predicts(cloud, format))
    }

    pub(super) fn usual_format(&self, request: &Request) -> &'static dyn Format {
        if self.speaks(request.format()) { request.format() } else { self.api.formats[0] }
    }

    fn speaks(&self, format: &dyn Format) -> bool {
        let also = APIS.iter().filter(|api| self.profile.also_speaks.contains(&api.name) && !self.api.is_messages());
        let is_listed = also.chain([self.api]).flat_map(|api| api.formats).any(|own| own.name() == format.name());
        is_listed && !(self.lacks_responses && format.name() == Responses.name())
    }

    /// A host that refuses the question is asked again without it, which is worth risking where a cost depends on it.
    fn asks_for_usage(&self) -> bool {
        let is_refused = || self.profile.omits.iter().any(|names| names.contains(&"stream_options"));
        self.profile.usage_on_request || (self.is_metered && !is_refused())
    }

    fn start(&self, request: &Request, format: &'static dyn Format, path: Cow<'static, str>) -> Prepared {
        let mut headers = format.headers();
        if request.is_in(format) {
            headers.extend(request.own_headers().clone());
        }
        // Usage that only we asked for would surprise a caller that reads `choices[0]` of every chunk.
        let hides_usage = self.asks_for_usage()
            && request.body().at("stream_options").get("include_usage").is_none()
            && !self.defaults.contains_key("stream_options");
        Prepared {
            method: Method::POST,
            path,
            headers,
            key_header: self.key_header_of(format),
            body: Bytes::new(),
            omitted: Vec::new(),
            reader: Reader { request: request.clone(), format, hides_usage, is_metered: self.is_metered },
        }
    }

    fn prepare_in(
        &self,
        format: &'static dyn Format,
        request: &Request,
        model: Option<&str>,
        has_alternative: bool,
    ) -> Result<Prepared, Untranslatable> {
        let (model_name, is_stream, is_native) =
            (model.or(request.model()), request.is_stream(), request.is_in(format));
        // A gateway or an unknown host may serve anything under any name, so what was written for it is not touched.
        let is_known = !is_native || !(self.profile.is_generic() || self.profile.is_gateway);
        let model = model_name.filter(|_| is_known).map_or(Model::UNKNOWN, Model::named);
        let target = Target {
            profile: self.profile,
            defaults: &self.defaults,
            model_name,
            model,
            is_stream,
            has_alternative,
            asks_for_usage: self.asks_for_usage(),
        };
        let mut prepared = self.start(request, format, format.path(model_name.unwrap_or_default(), is_stream));

        let translated;
        let mut edits = match (request.format().translator(), format.translator()) {
            _ if is_native => Edits::of(request.body()),
            (Some(from), Some(to)) => {
                translated = self.translate(request, from, to, &target, &mut prepared)?;
                Edits::of(&translated)
            }
            _ => {
                return Err(Untranslatable(format!(
                    "api '{}' does not serve {}",
                    self.api.name,
                    request.format().name()
                )));
            }
        };
        // `body` is written in the terms of Chat Completions and embeddings.
        if format.name() == Chat.name() || request.operation() == Operation::Embeddings {
            defaults::apply(&self.defaults, &mut edits, request.operation());
        }
        format.fit(&mut edits, &target)?;
        if self.predicts(format) {
            edits.remove("model");
            cloud_formats::move_version(&mut prepared.headers, &mut edits);
            prepared.path = cloud_formats::prediction_path(model_name.unwrap_or_default(), is_stream).into();
        }
        prepared.omitted.extend(edits.take_omitted());
        prepared.body = edits.into_bytes();
        Ok(prepared)
    }

    fn translate(
        &self,
        request: &Request,
        from: &dyn Translator,
        to: &dyn Translator,
        target: &Target,
        prepared: &mut Prepared,
    ) -> Result<Body, Untranslatable> {
        let mut edits = Edits::of(request.body());
        if request.is_in(&Chat) {
            defaults::apply(&self.defaults, &mut edits, Operation::Chat);
        } else {
            defaults::remove(&self.defaults, &mut edits);
        }
        let given =
            tree(&edits.to_json()).ok_or_else(|| Untranslatable("the request has a number out of range".into()))?;
        let mut conversation = from.read_request(given)?;
        conversation.max_tokens = conversation.max_tokens.or_else(|| defaults::token_cap(&self.defaults));
        // One that the endpoint's own `body` sets is meant for this provider.
        for name in VENDORS_OWN.iter().filter(|name| !self.defaults.contains_key(**name)) {
            conversation.omit_extra(&[name]);
        }
        let Written { mut body, headers } = to.write_request(&mut conversation, target)?;
        if target.is_stream {
            body["stream"] = true.into();
        }
        prepared.headers.extend(headers);
        prepared.omitted.extend(conversation.omitted);
        Body::of_valid(body.to_string()).map_err(Untranslatable)
    }
}

impl Prepared {
    /// Whether a 404 may mean only that the host lacks /responses.
    pub fn is_for_responses(&self) -> bool {
        self.reader.format.name() == Responses.name() && self.reader.request.verbatim().is_none()
    }
}
