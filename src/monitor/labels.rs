//! One bad label makes Prometheus drop a whole scrape, with the application's own metrics in it.

use std::collections::BTreeMap;

use serde_json::Value;

const OWN: [&str; 9] = ["provider", "outcome", "result", "state", "health", "direction", "period", "waited_for", "le"];

/// What a user adds to every series of a monitor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(pub(super) BTreeMap<String, String>);

impl Labels {
    /// From the options `{ labels }`.
    pub fn parse(options: &str) -> Result<Self, String> {
        const SHAPE: &str = "toPrometheus takes { labels: { name: 'value' } }";
        let options: BTreeMap<String, Option<BTreeMap<String, Value>>> =
            serde_json::from_str(options).map_err(|_| SHAPE)?;
        if options.keys().any(|name| name != "labels") {
            return Err(SHAPE.into());
        }
        let mut labels = BTreeMap::new();
        for (name, value) in options.into_values().flatten().flatten() {
            check_name(&name)?;
            let value = match value {
                Value::String(text) => text,
                Value::Number(number) => number.to_string(),
                _ => return Err(format!("labels.{name} must be a string or a number")),
            };
            // To Prometheus, an empty label is no label.
            if !value.is_empty() {
                labels.insert(name, value);
            }
        }
        Ok(Self(labels))
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || !name.starts_with(|first: char| !first.is_ascii_digit()) || name.starts_with("__") {
        return Err(format!("the label name {name:?} must be letters, digits and _, with no digit or __ first"));
    }
    if OWN.contains(&name) {
        return Err(format!("the label name {name:?} is taken; the metrics use {}", OWN.join(", ")));
    }
    Ok(())
}
