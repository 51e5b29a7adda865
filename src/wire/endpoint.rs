//! Where one provider is and what proves our identity to it. Nothing here is shared between providers,
//! so one's key cannot reach another.

use std::sync::Arc;

use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use ring::digest::{Context, SHA256};
use url::Url;

use super::catalog;
use super::dialect::{Dialect, Prepared};
use super::headers::{is_credential, names_a_secret};
use crate::net::{Environment, HttpReply, HttpRequest, NetError, Transport, transport_for};

/// People paste the URL of the request that they used to make.
const PASTED_PATHS: [&str; 3] = ["/chat/completions", "/embeddings", "/messages"];

pub type Digest = [u8; 32];

pub struct Endpoint {
    pub dialect: Dialect,
    transport: Arc<dyn Transport>,
    headers: HeaderMap,
    base: Url,
    chat: Url,
}

impl Endpoint {
    pub fn new(
        base: Url,
        key: Option<&str>,
        given_headers: HeaderMap,
        dialect: Dialect,
        environment: &dyn Environment,
    ) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("llm-breakwater/", env!("CARGO_PKG_VERSION"))));
        let super::format::KeyHeader { name: key_header, scheme } = dialect.key_header();
        let (format, chat_path) = (dialect.api.formats[0], dialect.api.formats[0].path());
        headers.extend(format.headers());
        if let Some(key) = key {
            let value = HeaderValue::try_from(format!("{scheme}{key}")).ok().filter(|_| key.is_ascii());
            headers.insert(key_header, value.ok_or("apiKey holds a line break or a character that no key has")?);
        }
        headers.extend(given_headers);
        let transport = transport_for(&base, environment)?;
        let chat = join(&base, chat_path);
        Ok(Self { dialect, transport, headers, chat, base })
    }

    pub fn host(&self) -> &str {
        &self.base[url::Position::BeforeHost..url::Position::AfterPort]
    }

    pub fn address(&self) -> (&str, Option<u16>) {
        (self.base.host_str().unwrap_or_default(), self.base.port_or_known_default())
    }

    /// The call's headers replace the endpoint's.
    pub async fn send(&self, prepared: &Prepared, call_headers: &HeaderMap) -> Result<HttpReply, NetError> {
        let (method, body, path) = (prepared.method.clone(), prepared.body.clone(), &prepared.path);
        let url = if path == self.dialect.api.formats[0].path() { self.chat.clone() } else { join(&self.base, path) };
        let mut headers = self.headers.clone();
        headers.extend(call_headers.clone());
        self.transport.send(HttpRequest { method, url, headers, body, is_repeatable: true }).await
    }

    /// Names the limit that calls draw on: the base URL, all credentials and the model.
    pub fn lane_key(&self, model: Option<&str>, call_headers: &HeaderMap) -> Digest {
        let mut credentials: Vec<_> = self.credentials(call_headers).collect();
        credentials.sort_by_key(|(name, _)| name.as_str());
        let credentials = credentials.into_iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
        digest([self.base.as_str().as_bytes(), model.unwrap_or_default().as_bytes()].into_iter().chain(credentials))
    }

    /// What must not show in an error, should the provider echo it.
    pub fn secrets(&self, call_headers: &HeaderMap) -> Vec<String> {
        let in_headers =
            self.credentials(call_headers).filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        let in_query = self.base.query_pairs().filter(|(name, _)| names_a_secret(&name.to_lowercase()));
        in_headers.map(String::from).chain(in_query.map(|(_, value)| value.into())).collect()
    }

    fn credentials<'a>(&'a self, call: &'a HeaderMap) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
        let own = self.headers.iter().filter(|(name, _)| !call.contains_key(*name));
        own.chain(call).filter(|(name, _)| is_credential(name))
    }
}

/// Each part is preceded by its length, so that two lists never hash alike by moving a border.
pub fn digest<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Digest {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_le_bytes());
        context.update(part);
    }
    let mut digest = Digest::default();
    digest.copy_from_slice(context.finish().as_ref());
    digest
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

fn join(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    if !query.is_empty() {
        url.set_query(Some(&base.query().map_or_else(|| query.to_owned(), |own| format!("{own}&{query}"))));
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_that_choose_the_account_choose_the_lane() {
        for (name, chooses) in [("api-key", true), ("anthropic-workspace-id", true), ("idempotency-key", false)] {
            assert_eq!(is_credential(&HeaderName::from_static(name)), chooses, "{name}");
        }
    }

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
            assert_eq!(join(&parse_base_url(given).unwrap(), "/chat/completions").as_str(), expected);
        }
        for wrong in ["h.test/v1", "localhost:8080", "ftp://h.test", "https://me:secret@h.test"] {
            assert!(parse_base_url(wrong).is_err(), "{wrong}");
        }
    }
}
