//! Tells a request's names from its text, in any format. What is not known to be a name is text.

use crate::wire::json::{MAX_DEPTH, split_at_strings};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A field, a setting, a tool's name, an id or a schema's key: an error about one is useless without it.
    Name,
    Text,
}

const MAX_NAME_BYTES: usize = 128;
/// Their values are names, as are those of the fields that end in `_id`.
#[rustfmt::skip]
const NAMING_FIELDS: &[&str] = &[
    "model", "role", "type", "status", "tool_choice", "mode", "reasoning_effort", "effort", "thinkingLevel", "verbosity",
    "service_tier", "encoding_format", "format", "detail", "media_type", "mimeType", "include",
    "name", "id", "allowedFunctionNames", "required", "propertyOrdering", "$ref", "$schema",
];
/// Objects whose fields are the caller's own: a tool's arguments and results, a template's variables, sample values.
const DATA_FIELDS: &[&str] = &["input", "args", "response", "variables", "metadata", "default", "const", "examples"];

/// Calls `visit` with the inside of each string, escapes and all, and with each number. Long strings go by at the speed
/// of memchr.
pub fn for_each_string<'a>(request: &'a str, visit: &mut impl FnMut(&'a str, Kind)) {
    if !request.trim_ascii_start().starts_with('{') {
        return visit(request, Kind::Text);
    }
    let mut place = Place::default();
    let mut outer = Vec::new();
    for (between, string, rest) in split_at_strings(request) {
        for piece in between.split_inclusive(['{', '}', ',']) {
            let number = piece.trim_matches(|character: char| !character.is_ascii_digit());
            if !number.is_empty() {
                visit(number, if place.is_data { Kind::Text } else { Kind::Name });
            }
            if piece.ends_with('{') {
                if outer.len() == MAX_DEPTH {
                    return visit(request, Kind::Text);
                }
                outer.push(place);
                place = Place { parent: place.field, field: "", is_data: place.is_data || place.opens_data() };
            } else if piece.ends_with('}') {
                place = outer.pop().unwrap_or_default();
            }
        }
        let Some(string) = string else { return };
        let is_field = rest.trim_ascii_start().starts_with(':');
        if is_field {
            place.field = string;
        }
        let looks_like_a_name = string.len() <= MAX_NAME_BYTES && !string.contains([' ', '@']);
        visit(string, if looks_like_a_name && (is_field || place.holds_name()) { Kind::Name } else { Kind::Text });
    }
}

#[derive(Clone, Copy, Default)]
struct Place<'a> {
    parent: &'a str,
    field: &'a str,
    is_data: bool,
}

impl Place<'_> {
    fn holds_name(self) -> bool {
        // A speaker's name and an end user's id are about a person.
        let is_personal = (self.parent == "messages" && self.field == "name") || self.field == "user_id";
        !self.is_data && !is_personal && (NAMING_FIELDS.contains(&self.field) || self.field.ends_with("_id"))
    }

    /// A schema may have a property that is called `input`, and the Responses API has its messages there.
    fn opens_data(self) -> bool {
        let is_conversation = self.parent.is_empty() && self.field == "input";
        DATA_FIELDS.contains(&self.field) && self.parent != "properties" && !is_conversation
    }
}
