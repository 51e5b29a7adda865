//! What a cloud changes about the formats that it serves: where each is, which header holds the key, and on Vertex,
//! where the model is named.

use std::borrow::Cow;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use url::Url;

use super::cloud::Cloud;
use super::edits::Edits;
use super::format::{Format, KeyHeader};
use super::gemini::Gemini;
use super::json;
use super::messages::is_messages;

const OPENAI_ROOT: &str = "/openai/v1";
const ANTHROPIC_ROOT: &str = "/anthropic/v1";
/// Vertex's name for the first version of Messages. Later ones go by their own.
const VERTEX_VERSION: (&str, &str) = ("2023-06-01", "vertex-2023-10-16");

/// The path under which it serves `format`. A base URL that was copied for one format so serves for all.
pub(super) fn root<'a>(cloud: Cloud, base: &'a Url, format: &dyn Format) -> Cow<'a, str> {
    let given = base.path().trim_end_matches('/');
    let before = |marks: &[&str]| marks.iter().find_map(|mark| Some(given.split_once(mark)?.0));
    let without = |endings: &[&str]| endings.iter().find_map(|ending| given.strip_suffix(ending));
    let bare = given.is_empty().then_some(given);
    let (stem, root) = match (cloud, is_messages(format)) {
        (Cloud::Azure, true) => {
            (before(&["/openai/"]).or(without(&["/openai", ANTHROPIC_ROOT, "/anthropic"])).or(bare), ANTHROPIC_ROOT)
        }
        // The older API, which has a deployment in its path or a version in its query, stays as it is.
        (Cloud::Azure, false) if base.query().is_some() => (bare, OPENAI_ROOT),
        (Cloud::Azure, false) => (without(&["/openai", ANTHROPIC_ROOT, "/anthropic"]).or(bare), OPENAI_ROOT),
        (Cloud::Bedrock, true) => (without(&[OPENAI_ROOT, ANTHROPIC_ROOT, "/anthropic", "/v1", ""]), ANTHROPIC_ROOT),
        (Cloud::Bedrock, false) => (without(&[ANTHROPIC_ROOT, "/anthropic"]).or(bare), OPENAI_ROOT),
        (Cloud::Vertex, is_messages) => {
            let location = Some(before(&["/publishers/", "/endpoints/"]).unwrap_or(given));
            match is_messages {
                true => (location, "/publishers/anthropic"),
                false if format.name() == Gemini.name() => (location, "/publishers/google"),
                false => (location.filter(|_| !given.contains("/endpoints/")), "/endpoints/openapi"),
            }
        }
    };
    stem.map_or(given.into(), |stem| [stem, root].concat().into())
}

/// Only Azure has keys beside its tokens.
pub(super) fn key_header(cloud: Cloud, format: &dyn Format, is_token: bool) -> KeyHeader {
    match cloud {
        Cloud::Azure if !is_token && is_messages(format) => format.key_header(),
        Cloud::Azure if !is_token => KeyHeader { name: HeaderName::from_static("api-key"), scheme: "" },
        _ => KeyHeader { name: AUTHORIZATION, scheme: "Bearer " },
    }
}

/// Whether `format` goes to it as a raw prediction.
pub(super) fn predicts(cloud: Cloud, format: &dyn Format) -> bool {
    cloud == Cloud::Vertex && is_messages(format)
}

/// Vertex takes the version of Messages in the body, and not in a header.
pub(super) fn move_version(headers: &mut HeaderMap, request: &mut Edits) {
    let version = headers.remove("anthropic-version");
    let version = version.as_ref().and_then(|version| version.to_str().ok()).filter(|&it| it != VERTEX_VERSION.0);
    if request.get("anthropic_version").is_none() {
        request.set("anthropic_version", json::quote(version.unwrap_or(VERTEX_VERSION.1)));
    }
}

/// A model's name may come from the application's own users, and must not lead to another path.
pub(super) fn prediction_path(model: &str, is_stream: bool) -> String {
    let mut path = String::from("/models/");
    for byte in model.bytes() {
        match byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte) {
            true => path.push(byte.into()),
            false => path += &format!("%{byte:02X}"),
        }
    }
    path + if is_stream { ":streamRawPredict" } else { ":rawPredict" }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::chat::Chat;
    use crate::wire::messages::Messages;

    #[test]
    fn a_base_url_that_was_copied_for_one_format_serves_for_all() {
        const AT: &str = "/v1/projects/p/locations/r";
        let (openapi, anthropic) = (format!("{AT}/endpoints/openapi"), format!("{AT}/publishers/anthropic"));
        for (cloud, given, chat, messages) in [
            (Cloud::Azure, "", OPENAI_ROOT, ANTHROPIC_ROOT),
            (Cloud::Azure, "/openai", OPENAI_ROOT, ANTHROPIC_ROOT),
            (Cloud::Azure, "/openai/v1/", OPENAI_ROOT, ANTHROPIC_ROOT),
            (Cloud::Azure, "/anthropic/", OPENAI_ROOT, ANTHROPIC_ROOT),
            (Cloud::Azure, "/openai/deployments/d?api-version=1", "/openai/deployments/d", ANTHROPIC_ROOT),
            (Cloud::Azure, "/gateway/anthropic/v1", "/gateway/openai/v1", "/gateway/anthropic/v1"),
            (Cloud::Azure, "/v1", "/v1", "/v1"),
            (Cloud::Bedrock, "", OPENAI_ROOT, ANTHROPIC_ROOT),
            (Cloud::Bedrock, "/v1", "/v1", ANTHROPIC_ROOT),
            (Cloud::Bedrock, OPENAI_ROOT, OPENAI_ROOT, ANTHROPIC_ROOT),
            (Cloud::Bedrock, "/anthropic", OPENAI_ROOT, ANTHROPIC_ROOT),
            (Cloud::Vertex, AT, &openapi, &anthropic),
            (Cloud::Vertex, &openapi, &openapi, &anthropic),
            (Cloud::Vertex, &format!("{AT}/publishers/google/models"), &openapi, &anthropic),
            (Cloud::Vertex, &format!("{AT}/endpoints/7"), &format!("{AT}/endpoints/7"), &anthropic),
        ] {
            let base = Url::parse(&format!("https://cloud.test{given}")).unwrap();
            assert_eq!([root(cloud, &base, &Chat), root(cloud, &base, &Messages)], [chat, messages], "{given}");
        }
    }

    #[test]
    fn a_model_stays_one_part_of_the_path() {
        assert_eq!(prediction_path("claude-sonnet-4@20250514", false), "/models/claude-sonnet-4@20250514:rawPredict");
        assert_eq!(prediction_path("../x?y", true), "/models/..%2Fx%3Fy:streamRawPredict");
    }
}
