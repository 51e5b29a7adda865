//! Reads what another SDK gave its `fetch`, so that its host, key and organisation never reach a provider.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE, HOST, SET_COOKIE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::Serialize;
use url::Url;

use super::adapt::Operation;
use super::endpoint::{FRAMING_HEADERS, is_credential};
use super::request::Request;

const KNOWN_PATHS: [&str; 3] = ["/chat/completions", "/embeddings", "/responses"];
/// A background response is fetched later, from the provider that has it.
const STATE_FIELDS: [&str; 4] = ["previous_response_id", "conversation", "prompt", "background"];
/// Inside a string these would have their quotes escaped, so a prompt cannot match one.
const STATE_MARKS: [&str; 6] = [
    r#""type":"item_reference""#,
    r#""type":"reasoning""#,
    r#""encrypted_content":""#,
    r#""file_id":""#,
    r#""file_ids":[""#,
    r#""vector_store_ids":[""#,
];

pub struct SdkRequest {
    pub method: String,
    pub url: String,
    /// Names and values in turn, each followed by a line feed.
    pub headers: String,
    pub body: Vec<u8>,
}

/// Where a request goes that is neither chat nor embeddings.
pub enum Target {
    Responses {
        is_stateful: bool,
    },
    /// Sent and answered byte for byte. `path` includes the query.
    Verbatim {
        method: Method,
        path: String,
        body: Bytes,
    },
}

pub struct Forwarded {
    pub operation: Operation,
    pub target: Option<Target>,
    /// Empty for a body that is not a JSON object.
    pub request: Request,
    pub headers: HeaderMap,
}

/// The status and headers of a verbatim reply.
#[derive(Serialize)]
pub struct Head {
    status: u16,
    headers: Vec<(String, String)>,
}

impl SdkRequest {
    pub fn read(self) -> Result<Forwarded, String> {
        let url = Url::parse(&self.url).map_err(|_| "the SDK's URL is not a URL")?;
        let method = Method::try_from(self.method.to_uppercase().as_str()).map_err(|_| "the method is not one")?;
        let path = api_path(url.path());
        let request = Request::assemble(str::from_utf8(&self.body).unwrap_or_default(), "", &[]);
        let (operation, target, request) = match (&method, path, request) {
            (&Method::POST, "/chat/completions", request) => (Operation::Chat, None, request?),
            (&Method::POST, "/embeddings", request) => (Operation::Embeddings, None, request?),
            (&Method::POST, "/responses", Ok(request)) if request.model().is_some() => {
                (Operation::Other, Some(Target::Responses { is_stateful: refers_to_state(&request) }), request)
            }
            (_, _, request) => {
                let path = url.query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
                let target = Target::Verbatim { method, path, body: self.body.into() };
                (Operation::Other, Some(target), request.or_else(|_| Request::assemble("{}", "", &[]))?)
            }
        };
        let headers = passed_headers(&self.headers, target.as_ref().is_some_and(Target::is_verbatim))?;
        Ok(Forwarded { operation, target, request, headers })
    }
}

impl Target {
    pub fn is_verbatim(&self) -> bool {
        matches!(self, Self::Verbatim { .. })
    }

    /// Only one provider can answer it, and sending it twice at once could do the thing twice.
    pub fn is_pinned(&self) -> bool {
        !matches!(self, Self::Responses { is_stateful: false })
    }

    /// The ids of the stored responses and items that the request names.
    pub fn references<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = &'a str> {
        let response = match self {
            Self::Responses { .. } => request.field("previous_response_id").map(|id| id.trim_matches('"')),
            Self::Verbatim { path, .. } => path.strip_prefix("/responses/").and_then(|id| id.split(['/', '?']).next()),
        };
        response.into_iter().chain(request.field("input").into_iter().flat_map(ids_in))
    }

    pub fn body_bytes(&self) -> usize {
        if let Self::Verbatim { body, .. } = self { body.len() } else { 0 }
    }

    /// Takes the place of a model's name, so that the limits of /images or /audio do not slow chat down.
    pub fn lane_name(&self, model: Option<&str>) -> Option<String> {
        let Self::Verbatim { path, .. } = self else { return None };
        Some(format!("/{} {}", path.split(['/', '?']).nth(1)?, model.unwrap_or_default()))
    }

    pub fn is_lane_name(name: &str) -> bool {
        name.starts_with('/') && name.contains(' ')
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

/// The value of each `id` field, at any depth. A prompt cannot hold one, as its quotes are escaped.
pub fn ids_in(json: &str) -> impl Iterator<Item = &str> {
    const NAME: &str = r#""id""#;
    memchr::memmem::find_iter(json.as_bytes(), NAME).filter_map(|at| {
        let value = json[at + NAME.len()..].trim_ascii_start().strip_prefix(':')?;
        value.trim_ascii_start().strip_prefix('"')?.split('"').next()
    })
}

/// The part after the SDK's base URL, even if the user has replaced ours.
fn api_path(path: &str) -> &str {
    match path.find("/v1/") {
        Some(at) => &path[at + "/v1".len()..],
        None => KNOWN_PATHS.into_iter().find(|known| path.ends_with(known)).unwrap_or(path),
    }
}

fn refers_to_state(request: &Request) -> bool {
    let is_set = |name: &&str| request.field(name).is_some_and(|value| !matches!(value, "null" | "false"));
    let holds_mark = |json: &str| STATE_MARKS.iter().any(|mark| json.contains(mark));
    STATE_FIELDS.iter().any(is_set)
        || request.field("input").is_some_and(holds_mark)
        || request.field("tools").is_some_and(|tools| holds_mark(tools) || tools.contains(r#""container":""#))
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

    #[test]
    fn ids_are_found_in_any_layout_but_not_in_text() {
        let json = r#"{"id" : "a", "item_id":"b", "text":"{\"id\":\"c\"}", "x":["id",{"id":7},{"id":"d"}]}"#;
        assert_eq!(ids_in(json).collect::<Vec<_>>(), ["a", "d"]);
    }

    #[test]
    fn stored_state_is_told_from_a_prompt_that_mentions_it() {
        let is_stateful = |json| refers_to_state(&Request::assemble(json, "", &[]).unwrap());
        for json in [
            r#"{"previous_response_id":"r"}"#,
            r#"{"conversation":{"id":"c"}}"#,
            r#"{"background":true}"#,
            r#"{"input":[{"type":"item_reference","id":"m"}]}"#,
            r#"{"input":[{"content":[{"type":"input_file","file_id":"f"}]}]}"#,
            r#"{"tools":[{"type":"file_search","vector_store_ids":["v"]}]}"#,
            r#"{"tools":[{"type":"code_interpreter","container":"c"}]}"#,
        ] {
            assert!(is_stateful(json), "{json}");
        }
        for json in [
            r#"{"previous_response_id":null,"background":false,"store":true}"#,
            r#"{"input":"{\"type\":\"item_reference\",\"file_id\":\"f\"}"}"#,
            r#"{"tools":[{"parameters":{"properties":{"file_id":{"type":"string"}}}}]}"#,
        ] {
            assert!(!is_stateful(json), "{json}");
        }
    }
}
