//! What a Responses request names that only one provider holds.

use crate::wire::body::Body;
use crate::wire::json::strings;

/// A background response is fetched later, from the provider that has it.
const STATE_FIELDS: [&str; 4] = ["previous_response_id", "conversation", "prompt", "background"];

pub fn refers_to_state(body: &Body) -> bool {
    let is_state = |field| match field {
        ("type", "item_reference" | "reasoning") => true,
        (name, _) => matches!(name, "encrypted_content" | "file_id" | "file_ids" | "vector_store_ids" | "container"),
    };
    STATE_FIELDS.iter().any(|name| !body.at(name).is_blank())
        || ["input", "tools"].iter().any(|name| strings(body.at(name).0).any(is_state))
}

/// The value of each `id` field, at any depth.
pub fn ids_in(json: &str) -> impl Iterator<Item = &str> {
    strings(json).filter(|(name, _)| *name == "id").map(|(_, id)| id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_found_in_any_layout_but_not_in_text() {
        let json = r#"{"id" : "a", "item_id":"b", "text":"{\"id\":\"c\"}", "x":["id",{"id":7},{"id":"d"}]}"#;
        assert_eq!(ids_in(json).collect::<Vec<_>>(), ["a", "d"]);
    }

    #[test]
    fn stored_state_is_told_from_a_prompt_that_mentions_it() {
        let is_stateful = |json: &str| refers_to_state(&Body::parse(json.into()).unwrap());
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
