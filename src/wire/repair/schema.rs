//! Moves what a provider refuses in a JSON schema into the description, where the model still reads it.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::body::{Body, descend, each, items};

/// Keywords that narrow or explain a value. Those that give it its shape, such as `properties` and `$ref`, cannot go.
#[rustfmt::skip]
pub(super) const KEYWORDS: &[&str] = &[
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern", "format",
    "minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties", "propertyNames",
    "patternProperties", "additionalProperties", "unevaluatedProperties", "dependentRequired", "dependentSchemas", "const",
    "default", "examples", "title", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType",
    "$schema", "$id", "$comment", "oneOf",
];
pub(super) const UNIONS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
/// Where a tool has its schema, in each format.
const IN_A_TOOL: [&str; 4] = ["function.parameters", "parameters", "input_schema", "parametersJsonSchema"];
/// Where a request has the schema of its answer: the top-level field, and the path from there.
const OF_THE_OUTPUT: [(&str, &str); 6] = [
    ("response_format", "json_schema.schema"),
    ("text", "format.schema"),
    ("output_config", "format.schema"),
    ("output_format", "schema"),
    ("generationConfig", "responseSchema"),
    ("generationConfig", "responseJsonSchema"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Tools,
    Output,
}

/// Parses only a field in which one of `keywords` occurs. Returns whether anything changed.
pub(super) fn edit_each(
    body: &mut Body,
    scope: Scope,
    keywords: &[&str],
    change: &mut dyn FnMut(&mut Value) -> bool,
) -> bool {
    let mentions =
        |body: &Body, field| body.raw(field).is_some_and(|raw| keywords.iter().any(|name| raw.contains(name)));
    if scope == Scope::Tools {
        return mentions(body, "tools") && body.edit("tools", |tools| edit_tools(Some(tools), change));
    }
    OF_THE_OUTPUT.iter().any(|(field, path)| {
        mentions(body, field) && body.edit(field, |holder| descend(holder, path).is_some_and(&mut *change))
    })
}

fn edit_tools(tools: Option<&mut Value>, change: &mut dyn FnMut(&mut Value) -> bool) -> bool {
    each(items(tools), |tool| {
        IN_A_TOOL.iter().any(|path| descend(tool, path).is_some_and(&mut *change))
            || ["functionDeclarations", "function_declarations"]
                .iter()
                .any(|list| edit_tools(tool.get_mut(list), change))
    })
}

/// The recursion is bounded by the parser's limit on nesting.
pub(super) fn move_keyword(schema: &mut Value, keyword: &str, refused: Option<&Value>) -> bool {
    let Some(keywords) = schema.as_object_mut() else { return false };
    let mut is_changed = false;
    // A property may be called `format`, and a sample value may hold anything, so only schemas are entered.
    for (name, value) in keywords.iter_mut() {
        let mut enter = |inner: &mut Value| is_changed |= move_keyword(inner, keyword, refused);
        match (name.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(enter)
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(listed)) => {
                listed.iter_mut().for_each(enter)
            }
            ("items" | "additionalProperties" | "not" | "if" | "then" | "else", inner) => enter(inner),
            _ => {}
        }
    }
    if refused.is_some_and(|refused| keywords.get(keyword) != Some(refused)) {
        return is_changed;
    }
    let Some(value) = keywords.shift_remove(keyword) else { return is_changed };
    if keyword == "oneOf" && !keywords.contains_key("anyOf") {
        keywords.insert("anyOf".into(), value);
    } else if !keyword.starts_with('$') {
        advise(schema, &json!({ keyword: value }));
    }
    true
}

/// Makes one object of the alternatives at the top of a tool's schema, with the properties of them all. Returns the
/// keyword that went, or `None` if there is none or an alternative is not an object.
pub fn flatten_union(schema: &mut Value) -> Option<&'static str> {
    let mut first = None;
    for keyword in UNIONS {
        if let Some(flat) = flattened(schema, keyword) {
            *schema = flat;
            first = first.or(Some(keyword));
        }
    }
    first
}

fn flattened(schema: &Value, keyword: &str) -> Option<Value> {
    let variants: Vec<_> =
        schema[keyword].as_array()?.iter().map(|variant| resolve(schema, variant)).collect::<Option<_>>()?;
    let is_object = |variant: &&Value| {
        variant.get("type").is_none_or(|kind| kind == "object")
            && UNIONS.iter().all(|union| variant.get(union).is_none())
    };
    if !variants.iter().all(is_object) {
        return None;
    }
    let mut flat = schema.clone();
    flat.as_object_mut()?.shift_remove(keyword);
    flat["type"] = "object".into();
    flat["properties"] = merged_properties(schema, &variants, keyword).into();

    // Of alternatives, only what each of them requires is certain.
    let mut required: IndexSet<&str> = required_by(schema).collect();
    let mut counts = IndexMap::<&str, usize>::new();
    for name in variants.iter().flat_map(|variant| required_by(variant)) {
        *counts.entry(name).or_default() += 1;
    }
    required.extend(
        counts.iter().filter(|(_, count)| keyword == "allOf" || **count >= variants.len()).map(|(name, _)| name),
    );
    if !required.is_empty() {
        flat["required"] = required.into_iter().collect();
    }
    advise(&mut flat, &json!({ keyword: schema[keyword] }));
    Some(flat)
}

/// A property that the variants define differently becomes a union itself, which is allowed below the top.
fn merged_properties(schema: &Value, variants: &[&Value], keyword: &str) -> Map<String, Value> {
    let mut definitions = IndexMap::<&String, IndexSet<&Value>>::new();
    for (name, definition) in variants.iter().filter_map(|variant| variant["properties"].as_object()).flatten() {
        definitions.entry(name).or_default().insert(definition);
    }
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let union = if keyword == "allOf" { "allOf" } else { "anyOf" };
    for (name, all) in definitions {
        properties.entry(name).or_insert_with(|| if all.len() == 1 { all[0].clone() } else { json!({ union: all }) });
    }
    properties
}

fn resolve<'a>(root: &'a Value, variant: &'a Value) -> Option<&'a Value> {
    match variant["$ref"].as_str() {
        Some(reference) => root.pointer(reference.strip_prefix('#')?),
        None => Some(variant),
    }
}

fn required_by(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

pub fn advise(schema: &mut Value, keywords: &Value) {
    describe(schema, &format!("Must also satisfy: {keywords}"));
}

/// Adds to the description of `schema`, which is an object.
pub fn describe(schema: &mut Value, more: &str) {
    schema["description"] = match schema["description"].as_str() {
        Some(description) => format!("{description}\n\n{more}").into(),
        None => more.into(),
    };
}
