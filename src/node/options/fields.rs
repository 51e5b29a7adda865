//! A misspelt option that is silently ignored leaves a user unprotected, so every field is taken by name and
//! whatever is left is an error. No message quotes a string, which may be a key in the wrong place.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use crate::engine::config::FOREVER;
use crate::wire::headers::{FRAMING_HEADERS, is_credential};

/// JavaScript writes these in place of what JSON cannot hold.
pub const FUNCTION: &str = "\u{0}function";
const NOT_A_NUMBER: &str = "\u{0}NaN";
/// Names that people put among the options of a client, an endpoint or a call, and where they belong.
const MISPLACED: [(&[&str], &str); 2] = [
    (
        &["temperature", "top_p", "max_tokens", "maxTokens", "max_completion_tokens", "tools", "stream"],
        "; it belongs in the request, as in chatCompletion({ messages, temperature })",
    ),
    (&["rpm", "tpm", "maxConcurrent", "concurrency"], "; a client takes limits: { rpm, tpm, maxConcurrent }"),
];

pub type Checked<T> = Result<T, String>;

pub struct Fields {
    /// Such as `providers[1].limits.`
    path: String,
    values: Map<String, Value>,
    known: Vec<&'static str>,
}

impl Fields {
    pub fn parse(json: &str) -> Checked<Self> {
        match serde_json::from_str(json) {
            Ok(Value::Object(values)) => Ok(Self { path: String::new(), values, known: Vec::new() }),
            Ok(other) => Err(format!("options must be an object, got {}", describe(&other))),
            Err(_) => Err("options are nested too deeply".into()),
        }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// True even for `undefined`.
    pub fn mentions(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn peek(&self, name: &str) -> Option<&Value> {
        // Few are given and many are asked for, so a search is quicker than hashing each name.
        self.values.iter().find_map(|(given, value)| (given == name && !value.is_null()).then_some(value))
    }

    /// `undefined` and `null` count as not given.
    pub fn take<T>(
        &mut self,
        name: &'static str,
        what: &str,
        read: impl FnOnce(&Value) -> Option<T>,
    ) -> Checked<Option<T>> {
        self.known.push(name);
        let Some(value) = self.peek(name) else { return Ok(None) };
        read(value).map(Some).ok_or_else(|| format!("{}{name} must be {what}, got {}", self.path, describe(value)))
    }

    pub fn text(&mut self, name: &'static str) -> Checked<Option<String>> {
        self.take(name, "a string that is not empty", |value| text(value).map(String::from))
    }

    /// JavaScript keeps the function itself.
    pub fn function(&mut self, name: &'static str) -> Checked<()> {
        self.take(name, "a function", |value| (value == FUNCTION).then_some(())).map(drop)
    }

    pub fn number(&mut self, name: &'static str, least: f64, most: f64) -> Checked<Option<f64>> {
        let what = match (self.peek(name), most) {
            (None, _) => String::new(),
            (_, f64::MAX) => format!("a number, at least {least}"),
            _ => format!("a number from {least} to {most}"),
        };
        self.take(name, &what, |value| value.as_f64().filter(|number| (least..=most).contains(number)))
    }

    pub fn positive(&mut self, name: &'static str) -> Checked<Option<f64>> {
        self.take(name, "a positive number", |value| value.as_f64().filter(|&number| number > 0.0))
    }

    /// `Infinity` becomes the largest count.
    pub fn count(&mut self, name: &'static str, least: u32) -> Checked<Option<u32>> {
        let what = if least == 0 { "a whole number, 0 or more" } else { "a whole number, 1 or more" };
        let whole = |number: &f64| number.fract() == 0.0 && *number >= f64::from(least);
        self.take(name, what, |value| value.as_f64().filter(whole).map(|number| number as u32))
    }

    pub fn delay(&mut self, name: &'static str) -> Checked<Option<Duration>> {
        self.take(name, "a number of milliseconds, 0 or more", duration)
    }

    pub fn time_limit(&mut self, name: &'static str) -> Checked<Option<Duration>> {
        self.take(name, "a positive number of milliseconds", |value| duration(value).filter(|time| !time.is_zero()))
    }

    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Checked<Option<T>> {
        let names = self.peek(name).map(|_| choices.iter().map(|(word, _)| format!("'{word}'")).collect::<Vec<_>>());
        let what = format!("one of {}", names.unwrap_or_default().join(", "));
        self.take(name, &what, |value| choices.iter().find(|(word, _)| text(value) == Some(word)).map(|&(_, it)| it))
    }

    pub fn list<T>(
        &mut self,
        name: &'static str,
        what: &str,
        item: impl Fn(&Value) -> Option<T>,
    ) -> Checked<Option<Vec<T>>> {
        self.take(name, what, |value| value.as_array()?.iter().map(item).collect())
    }

    /// Reads a nested object, or an empty one if none is given.
    pub fn group<T>(&mut self, name: &'static str, read: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let values = self.take(name, "an object", |value| value.as_object().cloned())?;
        self.nested(name, values.unwrap_or_default(), read)
    }

    /// A feature that is `true`, `false` or an object of settings.
    pub fn switch<T>(&mut self, name: &'static str, read: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<Option<T>> {
        let values = self.take(name, "true, false or an object", |value| match value {
            Value::Bool(on) => Some(on.then(Map::new)),
            other => other.as_object().cloned().map(Some),
        })?;
        values.flatten().map(|values| self.nested(name, values, read)).transpose()
    }

    pub fn nested<T>(
        &self,
        name: &str,
        values: Map<String, Value>,
        read: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        Self { path: format!("{}{name}.", self.path), values, known: Vec::new() }.read_all(read)
    }

    pub fn read_all<T>(mut self, read: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let result = read(&mut self)?;
        let Some(unknown) = self.values.keys().find(|name| !self.known.contains(&name.as_str())) else {
            return Ok(result);
        };
        let unknown_option = |hint| format!("unknown option {}{unknown}{hint}", self.path);
        let misplaced = MISPLACED.iter().find(|(names, _)| names.contains(&unknown.as_str()));
        let misplaced = misplaced.filter(|_| self.known.contains(&"headers")).map(|&(_, hint)| unknown_option(hint));
        Err(misplaced.or_else(|| self.suggest(unknown, &self.known, 0.85)).unwrap_or_else(|| unknown_option("")))
    }

    /// Finds a field that is nearly one of `names`, before all fields have been read.
    pub fn misspelt(&self, names: &[&str]) -> Option<String> {
        let others = self.values.keys().filter(|name| !names.contains(&name.as_str()) && *name != "providers");
        others.into_iter().find_map(|name| self.suggest(name, names, 0.92))
    }

    fn suggest(&self, unknown: &str, names: &[&str], least_likeness: f64) -> Option<String> {
        let likeness = |name: &str| strsim::jaro_winkler(&name.to_lowercase(), &unknown.to_lowercase());
        let nearest = names.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
        (likeness(nearest) > least_likeness)
            .then(|| format!("unknown option {}{unknown}; did you mean {nearest}?", self.path))
    }

    pub fn headers(&mut self) -> Checked<HeaderMap> {
        let given = self.take("headers", "an object of strings", |value| value.as_object().cloned())?;
        let mut headers = HeaderMap::new();
        for (name, value) in given.into_iter().flatten() {
            let name = HeaderName::try_from(name.trim())
                .map_err(|_| format!("{}headers holds a name that is not a header name", self.path))?;
            let refuse = |problem: &str| format!("{}headers.{name} {problem}", self.path);
            let value = match &value {
                Value::String(text) if !text.starts_with('\0') => {
                    HeaderValue::try_from(trim(text)).map_err(|_| refuse("must be one line of ASCII text"))?
                }
                // Without its own credential, a tenant's call would go out with the operator's.
                Value::Null if is_credential(&name) => return Err(refuse("is undefined, and names a credential")),
                Value::Null => continue,
                other => return Err(refuse(&format!("must be a string, got {}", describe(other)))),
            };
            if !FRAMING_HEADERS.contains(&name.as_str()) {
                headers.try_insert(name, value).map_err(|_| format!("{}headers holds too many", self.path))?;
            }
        }
        Ok(headers)
    }
}

/// Files leave a newline behind a value, and Windows a byte order mark before it.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}')
}

pub fn text(value: &Value) -> Option<&str> {
    value.as_str().map(trim).filter(|text| !text.is_empty() && !text.starts_with('\0'))
}

pub fn duration(value: &Value) -> Option<Duration> {
    let seconds = value.as_f64().filter(|&millis| millis >= 0.0)? / 1000.0;
    Some(Duration::from_secs_f64(seconds.min(FOREVER.as_secs_f64())))
}

fn describe(value: &Value) -> String {
    match value {
        Value::String(text) if text == FUNCTION || text == NOT_A_NUMBER => text[1..].replace("function", "a function"),
        Value::String(text) if trim(text).is_empty() => "an empty string".into(),
        Value::String(_) => "a string".into(),
        Value::Array(_) => "an array".into(),
        Value::Object(_) => "an object".into(),
        other => other.to_string(),
    }
}
