//! A request, in no provider's words.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::values::{Untranslatable, take, take_text, untranslatable};
use crate::wire::catalog::ToolIds;
use crate::wire::models::Model;
use crate::wire::repair::schema::flatten_union;
use crate::wire::tool_ids::IdRewriter;

#[derive(Debug, Default, PartialEq)]
pub struct Conversation {
    /// No two in a row have one role.
    pub turns: Vec<Turn>,
    pub tools: Vec<Tool>,
    pub tool_choice: ToolChoice,
    pub one_call_at_a_time: bool,
    pub output: Output,
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub stop: Vec<String>,
    pub effort: Option<String>,
    /// Fields that go on under their own names, to a format that has them.
    pub extra: Map<String, Value>,
    /// What was left out on the way, since the answer does not depend on it.
    pub omitted: IndexSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    System,
    /// Tool results too.
    User,
    Assistant,
}

#[derive(Debug, PartialEq)]
pub struct Turn {
    pub role: Role,
    pub parts: Vec<Part>,
}

#[derive(Debug, PartialEq)]
pub struct Part {
    pub content: Content,
    /// Anthropic's `cache_control`, which a chat request may carry for it.
    pub cache_mark: Value,
}

#[derive(Debug, PartialEq)]
pub enum Content {
    Text(String),
    Image {
        source: Media,
        detail: Value,
    },
    File {
        source: Media,
        name: Option<String>,
    },
    Call {
        id: String,
        name: String,
        arguments: String,
    },
    Result {
        id: String,
        parts: Vec<Part>,
    },
    /// A signed block of Claude's, which a chat caller hands back. Any other reasoning is left out when it is read.
    Thinking(Value),
}

#[derive(Debug, PartialEq)]
pub enum Media {
    Link(String),
    Inline { media_type: String, base64: String },
}

#[derive(Debug, PartialEq)]
pub struct Tool {
    pub name: String,
    pub parameters: Schema,
    pub cache_mark: Value,
}

#[derive(Debug, PartialEq)]
pub struct Schema {
    pub json: Value,
    pub description: Option<String>,
    pub is_strict: bool,
}

#[derive(Debug, Default, PartialEq)]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

#[derive(Debug, Default, PartialEq)]
pub enum Output {
    #[default]
    Text,
    AnyJson,
    Schema {
        name: String,
        schema: Schema,
    },
}

impl Conversation {
    pub fn push(&mut self, role: Role, parts: Vec<Part>) {
        match self.turns.last_mut() {
            Some(last) if last.role == role => last.parts.extend(parts),
            _ if parts.is_empty() => {}
            _ => self.turns.push(Turn { role, parts }),
        }
    }

    pub fn omit(&mut self, name: &str) {
        if !self.omitted.contains(name) {
            self.omitted.insert(name.into());
        }
    }

    /// Takes out of `holder` the fields that only tune cost, speed or style.
    pub fn omit_from(&mut self, holder: &mut Value, names: &[&str]) {
        for name in names {
            if !take(holder, name).is_null() {
                self.omit(name);
            }
        }
    }

    pub fn omit_extra(&mut self, names: &[&str]) {
        for name in names {
            if self.extra.shift_remove(*name).is_some() {
                self.omit(name);
            }
        }
    }

    /// The settings that all formats give one name.
    pub fn read_sampling(&mut self, body: &mut Value) {
        self.temperature = take(body, "temperature").as_f64();
        self.top_p = take(body, "top_p").as_f64();
    }

    /// Keeps the fields of `body` that are `carried`. Any other that is left could change the answer.
    pub fn read_rest(&mut self, body: Value, carried: impl Fn(&str) -> bool) -> Result<(), Untranslatable> {
        let Value::Object(mut rest) = body else { return Ok(()) };
        rest.retain(|name, value| !value.is_null() && name != "model" && name != "stream");
        if let Some(name) = rest.keys().find(|name| !carried(name)) {
            return Err(refuse_field(name));
        }
        self.extra.extend(rest);
        Ok(())
    }

    /// OpenAI's `allowed_tools`: other formats can say that only by leaving the other tools out.
    pub fn keep_tools<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        let names: IndexSet<_> = names.collect();
        self.tools.retain(|tool| names.contains(tool.name.as_str()));
    }

    /// What every writer must do first.
    pub fn fit(&mut self, model: &Model, ids: ToolIds) -> Result<(), Untranslatable> {
        if self.tools.is_empty() && self.tool_choice.is_forced() {
            return Err(Untranslatable("tool_choice demands a call, but there are no tools".into()));
        }
        if self.tool_choice.is_forced() && !model.takes_forced_call {
            return Err(Untranslatable("this model cannot be made to call a tool".into()));
        }
        for tool in &mut self.tools {
            let schema = &mut tool.parameters.json;
            if schema.as_object().is_none_or(Map::is_empty) {
                *schema = json!({ "properties": {} });
            }
            if let Some(keyword) = flatten_union(schema) {
                self.omitted.insert(keyword.into());
            }
            schema["type"] = "object".into();
        }
        self.max_tokens = self.max_tokens.map(|cap| cap.min(model.max_output));
        if let Some(asked) = self.effort.take() {
            self.effort = model.nearest_effort(&asked).map(String::from);
            if self.effort.is_none() {
                self.omit("reasoning_effort");
            }
        }
        if !model.takes_sampling(self.effort.as_deref()) {
            self.omit_sampling();
        }
        self.rewrite_ids(ids);
        Ok(())
    }

    pub fn omit_sampling(&mut self) {
        for (name, given) in [("temperature", self.temperature.take()), ("top_p", self.top_p.take())] {
            if given.is_some() {
                self.omit(name);
            }
        }
    }

    /// For a format that has neither Claude's thinking nor its cache marks.
    pub fn omit_claudes_own(&mut self) {
        let parts = || self.turns.iter().flat_map(|turn| &turn.parts);
        let has_thinking = parts().any(|part| matches!(part.content, Content::Thinking(_)));
        let mut marks = parts().map(|part| &part.cache_mark).chain(self.tools.iter().map(|tool| &tool.cache_mark));
        for (name, is_there) in [("cache_control", marks.any(Value::is_object)), ("thinking_blocks", has_thinking)] {
            if is_there {
                self.omit(name);
            }
        }
    }

    fn rewrite_ids(&mut self, rule: ToolIds) {
        let mut ids = IdRewriter::new(rule);
        for turn in &mut self.turns {
            if turn.role == Role::Assistant {
                ids.start_turn();
            }
            for part in &mut turn.parts {
                match &mut part.content {
                    Content::Call { id, .. } => *id = ids.call(id),
                    Content::Result { id, .. } => *id = ids.result(id),
                    _ => {}
                }
            }
        }
    }
}

fn refuse_field(name: &str) -> Untranslatable {
    let name: String = name.chars().take(60).collect();
    let Untranslatable(why) = untranslatable(&name);
    Untranslatable(format!("{why}; to send the request without it, set body: {{ {name}: null }}"))
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self { content, cache_mark: Value::Null }
    }
}

impl Content {
    /// Some providers refuse a text that is only white space.
    pub fn text(text: Option<String>) -> Option<Self> {
        text.filter(|text| !text.trim().is_empty()).map(Self::Text)
    }

    pub fn call(id: Option<String>, name: Option<String>, arguments: Value) -> Result<Self, Untranslatable> {
        let arguments = match arguments {
            Value::String(text) if !text.trim().is_empty() => text,
            Value::String(_) | Value::Null => "{}".into(),
            parsed => parsed.to_string(),
        };
        let name = name.ok_or_else(|| untranslatable("a call of a tool that is not a function"))?;
        Ok(Self::Call { id: id.unwrap_or_default(), name, arguments })
    }
}

impl Media {
    /// A link, or a base64 `data:` URL.
    pub fn of_url(url: Option<String>) -> Result<Self, Untranslatable> {
        let mut url = url.ok_or_else(|| untranslatable("a file that is stored at a provider"))?;
        if url.get(..4).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http")) {
            return Ok(Self::Link(url));
        }
        let header = url.split_once(',').map_or("", |(header, _)| header);
        let media_type = header.strip_prefix("data:").and_then(|rest| rest.strip_suffix(";base64")?.split(';').next());
        let media_type = media_type.ok_or_else(|| untranslatable("a file that is neither a link nor a data: URL"))?;
        let media_type = media_type.to_ascii_lowercase().replace("/jpg", "/jpeg");
        url.drain(..=header.len());
        Ok(Self::Inline { media_type, base64: url })
    }

    pub fn into_url(self) -> String {
        match self {
            Self::Link(url) => url,
            Self::Inline { media_type, base64 } => ["data:", &media_type, ";base64,", &base64].concat(),
        }
    }
}

impl Schema {
    /// From a tool or an output format, which has the schema under `name`.
    pub fn read(holder: &mut Value, name: &str) -> Self {
        let is_strict = holder["strict"] == true;
        Self { json: take(holder, name), description: take_text(holder, "description"), is_strict }
    }

    /// OpenAI enforces only a schema whose objects are closed and require all their properties.
    pub fn is_strict_at_openai(&self) -> bool {
        self.is_strict && is_closed(&self.json)
    }
}

/// The recursion is bounded by the request's limit on nesting.
fn is_closed(schema: &Value) -> bool {
    let named = |keyword: &str| schema[keyword].as_object().into_iter().flatten();
    let required: IndexSet<_> = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let is_object = schema["type"] == "object" || schema["properties"].is_object();
    let requires_all = named("properties").all(|(name, _)| required.contains(name.as_str()));
    let inner = ["properties", "$defs", "definitions"].into_iter().flat_map(named).map(|(_, inner)| inner);
    let mut inner = inner.chain(schema["anyOf"].as_array().into_iter().flatten()).chain(schema.get("items"));
    (!is_object || (schema["additionalProperties"] == false && requires_all)) && inner.all(is_closed)
}

impl Output {
    /// From one of OpenAI's formats, whose `type` is `kind`.
    pub fn read(kind: &Value, format: &mut Value) -> Result<Self, Untranslatable> {
        match kind.as_str() {
            _ if format["schema"].is_object() => {
                let name = format["name"].as_str().unwrap_or("answer").into();
                Ok(Self::Schema { name, schema: Schema::read(format, "schema") })
            }
            None | Some("text") => Ok(Self::Text),
            Some("json_object") => Ok(Self::AnyJson),
            Some(_) => Err(untranslatable("this output format")),
        }
    }
}

impl ToolChoice {
    pub fn read(mode: &Value, name: &Value) -> Result<Self, Untranslatable> {
        match (mode.as_str(), name.as_str()) {
            (Some("none"), _) => Ok(Self::None),
            (Some("auto"), _) => Ok(Self::Auto),
            (Some("required" | "any"), _) => Ok(Self::Required),
            (_, Some(name)) => Ok(Self::Named(name.into())),
            _ if mode.is_null() => Ok(Self::Auto),
            _ => Err(untranslatable("this tool_choice")),
        }
    }

    pub fn is_forced(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_))
    }
}
