//! Where one provider is, and the headers that go there. Nothing here is shared between providers, so one's key
//! cannot reach another.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use url::Url;

use super::config::ProviderConfig;
use super::failure::{Code, Failure, Outcome};
use crate::net::{HttpRequest, Transport};
use crate::wire::digest::{Digest, digest};
use crate::wire::headers::{KEY_HEADERS, LIST_HEADERS, is_credential, names_a_secret};
use crate::wire::sdk::UPLOAD;
use crate::wire::{Prepared, Request, catalog};

/// People paste the URL of the request that they used to make.
const PASTED_PATHS: [&str; 4] = ["/chat/completions", "/embeddings", "/messages", "/responses"];
/// A host that lacked /responses is asked again after this long, as it may have been upgraded.
const RECHECK_RESPONSES: Duration = Duration::from_secs(3600);

pub struct Endpoint {
    pub config: ProviderConfig,
    pub transport: Arc<dyn Transport>,
    /// The first root and path that were asked for, which nearly every later request has too.
    usual_url: OnceLock<(String, Cow<'static, str>, Url)>,
    /// When the host last answered as chat what it had refused at /responses.
    lacked_responses: Mutex<Option<Instant>>,
}

impl Endpoint {
    pub fn new(config: ProviderConfig, transport: Arc<dyn Transport>) -> Self {
        Self { config, transport, usual_url: OnceLock::new(), lacked_responses: Mutex::new(None) }
    }

    pub fn host(&self) -> &str {
        &self.config.base_url[url::Position::BeforeHost..url::Position::AfterPort]
    }

    pub fn lacks_responses(&self, now: Instant) -> bool {
        self.lacked_responses.lock().is_some_and(|at| now < at + RECHECK_RESPONSES)
    }

    pub fn note_lack_of_responses(&self, now: Instant) {
        *self.lacked_responses.lock() = Some(now);
    }

    /// Whether the call brings a key in place of the provider's. A cloud takes one in any of several headers.
    pub fn is_key_replaced(&self, prepared: &Prepared, call_headers: &HeaderMap) -> bool {
        let is_cloud = self.config.dialect.profile.cloud.is_some();
        let replaces =
            |name| name == prepared.key_header.name || (is_cloud && KEY_HEADERS.contains(&HeaderName::as_str(name)));
        call_headers.keys().any(replaces)
    }

    /// The call's headers replace the provider's, and those the format's.
    pub fn http_request(
        &self,
        secret: Option<&str>,
        request: &Request,
        prepared: &Prepared,
        call_headers: &HeaderMap,
    ) -> Outcome<HttpRequest> {
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("llm-breakwater/", env!("CARGO_PKG_VERSION"))));
        // A gateway that compresses a stream may hold its chunks back.
        if request.is_stream() {
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        if let Some(secret) = secret {
            let unusable = |_| Failure::at(&self.config.name, Code::Auth, "has a key that no header can hold");
            let mut value = HeaderValue::try_from([prepared.key_header.scheme, secret].concat()).map_err(unusable)?;
            value.set_sensitive(true);
            headers.insert(prepared.key_header.name.clone(), value);
        }
        for more in [&prepared.headers, &self.config.headers, call_headers] {
            if !more.is_empty() {
                headers.extend(more.clone());
            }
        }
        for (name, value) in prepared.headers.iter().filter(|(name, _)| LIST_HEADERS.contains(&name.as_str())) {
            if headers.get(name) != Some(value) {
                headers.append(name, value.clone());
            }
        }
        let (base, path) = (&self.config.base_url, &prepared.path);
        let root = self.config.dialect.root(base, prepared);
        let (usual_root, usual_path, usual_url) =
            self.usual_url.get_or_init(|| (root.to_string(), path.clone(), join(base, &root, path)));
        let is_usual = *usual_root == root && usual_path == path;
        Ok(HttpRequest {
            method: prepared.method.clone(),
            url: if is_usual { usual_url.clone() } else { join(base, &root, path) },
            headers,
            body: prepared.body.clone(),
            is_repeatable: request.is_repeatable(),
        })
    }

    /// Names the limit that calls draw on: the base URL, the model and section there, and the account or else all
    /// credentials.
    pub fn lane_key(&self, [model, section]: [&str; 2], call_headers: &HeaderMap) -> Digest {
        let key_header = self.config.dialect.key_header();
        let named = self.config.account.as_ref().map(|name| format!("account {name}"));
        let mut account = named.as_deref().unwrap_or(self.config.credentials.account()).as_bytes();
        // A named account stands for all of the provider's own credentials, but not for a call's.
        let counts = |name: &HeaderName| is_credential(name) && (named.is_none() || call_headers.contains_key(name));
        let mut others = Vec::new();
        for (name, value) in self.headers_sent(call_headers).filter(|(name, _)| counts(name)) {
            let value = value.as_bytes();
            if *name == key_header.name {
                account = value.strip_prefix(key_header.scheme.as_bytes()).unwrap_or(value);
            } else {
                others.push([name.as_ref(), value]);
            }
        }
        others.sort_unstable();
        let own = [self.config.base_url.as_str().as_bytes(), model.as_bytes(), section.as_bytes(), account];
        digest(own.into_iter().chain(others.into_iter().flatten()))
    }

    /// What must not show in an error, should the provider echo it. Here, whatever might be a secret counts as one.
    pub fn secrets(&self, call_headers: &HeaderMap) -> Vec<String> {
        let mut secrets = self.config.credentials.recent_secrets();
        for (name, value) in self.headers_sent(call_headers) {
            if is_credential(name) || names_a_secret(name.as_str()) {
                secrets.extend(value.to_str().ok().and_then(|value| value.rsplit(' ').next()).map(String::from));
            }
        }
        let in_query = self.config.base_url.query_pairs().filter(|(name, _)| names_a_secret(&name.to_lowercase()));
        secrets.extend(in_query.map(|(_, value)| value.into()));
        secrets
    }

    fn headers_sent<'a>(&'a self, call: &'a HeaderMap) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
        self.config.headers.iter().filter(|(name, _)| !call.contains_key(*name)).chain(call)
    }
}

/// The error does not quote the text, which may be a key in the wrong place.
pub fn parse_base_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("must be a URL that starts with https:// or http://")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("must not hold a user or password: give apiKey or an authorization header");
    }
    let path = url.path().trim_end_matches('/');
    let path = PASTED_PATHS.iter().find_map(|pasted| path.strip_suffix(pasted)).unwrap_or(path).to_owned();
    // Anthropic's, Groq's and Mistral's own SDKs take the bare host, and add the rest of the path themselves.
    let known = path.is_empty().then(|| Url::parse(catalog::by_host(url.host_str()?).base_url).ok()).flatten();
    url.set_path(known.as_ref().map_or(&*path, Url::path).trim_end_matches('/'));
    url.set_fragment(None);
    Ok(url)
}

fn join(base: &Url, root: &str, path: &str) -> Url {
    let mut url = base.clone();
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    url.set_path(&match (path.strip_prefix(UPLOAD), root.rsplit_once('/')) {
        (Some(rest), Some((before, version))) => format!("{before}{UPLOAD}{version}/{rest}"),
        _ => [root, path].concat(),
    });
    if !query.is_empty() {
        url.set_query(Some(&base.query().map_or_else(|| query.to_owned(), |own| format!("{own}&{query}"))));
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_works_as_people_paste_it() {
        for (given, expected) in [
            ("https://h.test/v1/", "https://h.test/v1/chat/completions"),
            (" https://h.test/v1/chat/completions/\n", "https://h.test/v1/chat/completions"),
            ("https://h.test", "https://h.test/chat/completions"),
            ("https://api.groq.com/", "https://api.groq.com/openai/v1/chat/completions"),
            ("https://api.eu.mistral.ai", "https://api.eu.mistral.ai/v1/chat/completions"),
            ("https://api.deepseek.com", "https://api.deepseek.com/chat/completions"),
            ("https://api.deepseek.com/beta", "https://api.deepseek.com/beta/chat/completions"),
            (
                "https://h.test/d/x/chat/completions?api-version=1#a",
                "https://h.test/d/x/chat/completions?api-version=1",
            ),
        ] {
            let base = parse_base_url(given).unwrap();
            assert_eq!(join(&base, base.path().trim_end_matches('/'), "/chat/completions").as_str(), expected);
        }
        for wrong in ["h.test/v1", "localhost:8080", "ftp://h.test", "https://me:secret@h.test"] {
            assert!(parse_base_url(wrong).is_err(), "{wrong}");
        }
    }
}
