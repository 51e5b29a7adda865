//! Reads what another SDK gave its `fetch`, so that its host, key and organisation never reach a provider.

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HOST, SET_COOKIE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::Serialize;
use url::Url;

use super::apis::formats;
use super::body::Body;
use super::chat::Chat;
use super::format::{Format, InUrl};
use super::headers::{FRAMING_HEADERS, is_credential};
use super::request::{FromSdk, Request, Verbatim};

/// They describe the SDK's own connection, which ends here.
const SDK_HEADERS: [&str; 4] =
    ["x-stainless-", "x-goog-api-client", "x-server-timeout", "anthropic-dangerous-direct-browser-access"];

/// Google's uploads have this before the API's version. Their verbatim path starts with it, and has no version.
pub const UPLOAD: &str = "/upload/";

pub struct SdkRequest {
    pub method: String,
    pub url: String,
    /// Names and values in turn, each followed by a line feed.
    pub headers: String,
    pub body: Vec<u8>,
}

/// The status and headers of a verbatim reply.
#[derive(Serialize)]
pub struct Head {
    status: u16,
    headers: Vec<(String, String)>,
}

impl SdkRequest {
    /// The request, and those of its headers that a provider should get.
    pub fn read(self) -> Result<(Request, HeaderMap), String> {
        let url = Url::parse(&self.url).map_err(|_| "the SDK's URL is not a URL")?;
        let method = Method::try_from(self.method.to_uppercase().as_str()).map_err(|_| "the method is not one")?;
        let mut headers = read_headers(&self.headers)?;
        let (format, in_url) = match find_format(&url).filter(|_| method == Method::POST) {
            Some((format, in_url)) => (format, Some(in_url)),
            None => (formats().find(|format| is_sent_by(*format, &headers)).unwrap_or(&Chat), None),
        };
        let own = format
            .own_headers()
            .iter()
            .filter_map(|name| Some((HeaderName::from_static(name), headers.remove(*name)?)));
        let mut sdk = FromSdk { headers: own.collect(), ..FromSdk::default() };
        let passed = passed_headers(headers, in_url.is_none());
        if let Some(in_url) = in_url {
            let body = Body::parse(String::from_utf8(self.body).unwrap_or_default())?;
            return Ok((Request::checked(format, body, Some(FromSdk { in_url, ..sdk }))?, passed));
        }
        let json =
            Body::parse(str::from_utf8(&self.body).unwrap_or_default().into()).or_else(|_| Body::parse("{}".into()))?;
        let path = match url.path().split_once(UPLOAD).and_then(|(_, rest)| rest.split_once('/')) {
            Some(("v1" | "v1beta", rest)) => [UPLOAD, rest].concat(),
            _ => api_path(url.path()).to_owned(),
        };
        let path = url.query().map_or_else(|| path.clone(), |query| format!("{path}?{query}"));
        sdk.verbatim = Some(Verbatim { method, path, body: self.body.into() });
        Ok((Request::new(format, json, Some(sdk)), passed))
    }
}

/// Any other path's errors are in OpenAI's shape.
pub(super) fn format_at(url: &str) -> (&'static dyn Format, InUrl) {
    Url::parse(url).ok().and_then(|url| find_format(&url)).unwrap_or((&Chat, InUrl::default()))
}

fn find_format(url: &Url) -> Option<(&'static dyn Format, InUrl)> {
    let (path, query) = (api_path(url.path()), url.query().unwrap_or_default());
    formats().find_map(|format| Some((format, format.read_path(path, query)?)))
}

/// Each SDK sends its placeholder for a key in its own format's header.
fn is_sent_by(format: &dyn Format, headers: &HeaderMap) -> bool {
    let key = format.key_header().name;
    (key != AUTHORIZATION && headers.contains_key(key))
        || format.own_headers().iter().any(|name| headers.contains_key(*name))
}

impl Head {
    pub fn of(status: u16, headers: &HeaderMap) -> Self {
        let passed = headers.iter().filter(|(name, _)| {
            !FRAMING_HEADERS.contains(&name.as_str()) && ![CONTENT_ENCODING, SET_COOKIE].contains(name)
        });
        // To JavaScript, each byte of a header is one character.
        let text = |value: &HeaderValue| value.as_bytes().iter().copied().map(char::from).collect();
        Self { status, headers: passed.map(|(name, value)| (name.to_string(), text(value))).collect() }
    }
}

/// The part after the SDK's base URL, even if the user has replaced ours.
fn api_path(path: &str) -> &str {
    if let Some(at) = path.find("/v1/") {
        return &path[at + "/v1".len()..];
    }
    let ending = formats().find_map(|format| Some(&path[path.strip_suffix(&*format.path("", false))?.len()..]));
    ending.or_else(|| path.find("/v1beta/").map(|at| &path[at + "/v1beta".len()..])).unwrap_or(path)
}

fn read_headers(lines: &str) -> Result<HeaderMap, String> {
    let (mut headers, mut lines) = (HeaderMap::new(), lines.split('\n'));
    while let (Some(name), Some(value)) = (lines.next(), lines.next()) {
        if !SDK_HEADERS.iter().any(|own| name.starts_with(own)) {
            let name = HeaderName::try_from(name).map_err(|_| "a header's name is not one")?;
            let value = HeaderValue::try_from(value).map_err(|_| format!("the header {name} must be one line"))?;
            headers.try_insert(name, value).map_err(|_| "there are too many headers")?;
        }
    }
    Ok(headers)
}

fn passed_headers(headers: HeaderMap, is_verbatim: bool) -> HeaderMap {
    let is_the_sdks_own = |name: &HeaderName| {
        is_credential(name)
            || FRAMING_HEADERS.contains(&name.as_str())
            || [HOST, USER_AGENT].contains(name)
            || (!is_verbatim && [ACCEPT, CONTENT_TYPE].contains(name))
    };
    headers.into_iter().filter_map(|(name, value)| Some((name.filter(|name| !is_the_sdks_own(name))?, value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_found_under_any_base_url() {
        for (given, expected) in [
            ("/v1/files/v1/x", "/files/v1/x"),
            ("/api/v1/responses", "/responses"),
            ("/v1beta/openai/chat/completions", "/chat/completions"),
            ("/models", "/models"),
        ] {
            assert_eq!(api_path(given), expected);
        }
    }
}
