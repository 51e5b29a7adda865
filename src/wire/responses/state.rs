//! The ids in a Responses request: whose they are, and whether they can move.

use crate::wire::body::Body;
use crate::wire::digest::digest;
use crate::wire::ids::random_id;
use crate::wire::json::strings;

/// Follows the kind of an id that was made here, as in `msg_bw0…`. No provider has that item.
const MADE: &str = "_bw0";
/// The same, for what a fallback said.
pub const FALLBACK: &str = "_bw1";
/// A background response is fetched later, from the provider that has it.
const PINNING_FIELDS: [&str; 3] = ["conversation", "prompt", "background"];

pub fn is_pinned(request: &Body) -> bool {
    let is_stored = |(name, _)| matches!(name, "file_id" | "file_ids" | "vector_store_ids" | "container");
    PINNING_FIELDS.iter().any(|name| !request.at(name).is_blank())
        || ["input", "tools"].iter().any(|name| strings(request.at(name).0).any(is_stored))
}

pub fn made_id(kind: &str) -> String {
    random_id(&[kind, MADE].concat())
}

/// It follows from the request, so that the engine can remember the turn before the fallback has said anything.
pub fn fallback_id(kind: &str, request: &Body) -> String {
    let hash = digest([request.json().as_bytes()]);
    hash[..16].iter().fold([kind, FALLBACK].concat(), |id, byte| id + &format!("{byte:02x}"))
}

pub fn is_made_here(id: &str) -> bool {
    id.find('_').is_some_and(|at| id[at..].starts_with(MADE) || id[at..].starts_with(FALLBACK))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_one_provider_has_is_told_from_a_prompt_that_mentions_it() {
        let is_pinned = |json: &str| is_pinned(&Body::parse(json.into()).unwrap());
        for json in [
            r#"{"conversation":{"id":"c"}}"#,
            r#"{"background":true}"#,
            r#"{"input":[{"content":[{"type":"input_file","file_id":"f"}]}]}"#,
            r#"{"tools":[{"type":"file_search","vector_store_ids":["v"]}]}"#,
            r#"{"tools":[{"type":"code_interpreter","container":"c"}]}"#,
        ] {
            assert!(is_pinned(json), "{json}");
        }
        for json in [
            r#"{"previous_response_id":"r","background":false,"store":true}"#,
            r#"{"input":"{\"file_id\":\"f\"}"}"#,
            r#"{"tools":[{"parameters":{"properties":{"file_id":{"type":"string"}}}}]}"#,
        ] {
            assert!(!is_pinned(json), "{json}");
        }
    }
}
