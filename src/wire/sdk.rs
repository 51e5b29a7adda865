//! Reads what another SDK gave its `fetch`, so that its host, key and organisation never reach a provider.

use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE, HOST, SET_COOKIE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::Serialize;
use url::Url;

use super::body::Body;
use super::headers::{FRAMING_HEADERS, is_credential};
use super::request::{Operation, Request, Route};
use super::responses::Responses;

const KNOWN_PATHS: [&str; 3] = ["/chat/completions", "/embeddings", "/responses"];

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
        let path = api_path(url.path());
        let text = |body| String::from_utf8(body).unwrap_or_default();
        let request = match (&method, path) {
            (&Method::POST, "/chat/completions") => Request::chat(text(self.body))?,
            (&Method::POST, "/embeddings") => Request::embeddings(text(self.body))?,
            _ => {
                let json = Body::parse(str::from_utf8(&self.body).unwrap_or_default().into());
                let json = json.or_else(|_| Body::parse("{}".into()))?;
                if method == Method::POST && path == "/responses" && !json.at("model").word().is_empty() {
                    Request::new(Operation::Chat, Route::Format(&Responses), json)
                } else {
                    let path = url.query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
                    Request::new(Operation::Verbatim, Route::Verbatim { method, path, body: self.body.into() }, json)
                }
            }
        };
        let headers = passed_headers(&self.headers, request.operation() == Operation::Verbatim)?;
        Ok((request, headers))
    }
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
    match path.find("/v1/") {
        Some(at) => &path[at + "/v1".len()..],
        None => KNOWN_PATHS.into_iter().find(|known| path.ends_with(known)).unwrap_or(path),
    }
}

fn passed_headers(lines: &str, is_verbatim: bool) -> Result<HeaderMap, String> {
    let (mut headers, mut lines) = (HeaderMap::new(), lines.split('\n'));
    while let (Some(name), Some(value)) = (lines.next(), lines.next()) {
        let name = HeaderName::try_from(name).map_err(|_| "a header's name is not one")?;
        let is_the_sdks_own = name.as_str().starts_with("x-stainless-")
            || is_credential(&name)
            || FRAMING_HEADERS.contains(&name.as_str())
            || [HOST, USER_AGENT].contains(&name)
            || (!is_verbatim && [ACCEPT, CONTENT_TYPE].contains(&name));
        if !is_the_sdks_own {
            let value = HeaderValue::try_from(value).map_err(|_| format!("the header {name} must be one line"))?;
            headers.try_insert(name, value).map_err(|_| "there are too many headers")?;
        }
    }
    Ok(headers)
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
