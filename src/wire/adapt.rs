//! Fits a request to the provider that is about to get it.
//!
//! A request written for one provider is often a 400 at the next, which would make failover useless just when it is
//! needed. What cannot be fitted is refused, not dropped, so that the caller never gets an answer to another question.

mod messages;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use serde_json::{Map, Value};

use super::{
    anthropic,
    catalog::{Api, Profile, TO_MAX_COMPLETION_TOKENS},
    draft::{Draft, escaped},
    request::{Request, TOKEN_CAPS},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Chat,
    Embeddings,
    /// /responses and any other path: only the model is replaced.
    Other,
}

/// Why this provider cannot take the request. Quotes nothing of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untranslatable(pub String);

#[derive(Clone, Debug)]
pub struct Dialect {
    pub api: Api,
    pub profile: &'static Profile,
    /// The endpoint's `body` option: added where the request lacks the field; null removes it.
    pub defaults: Map<String, Value>,
}

const EMBEDDING_FIELDS: [&str; 4] = ["dimensions", "encoding_format", "input_type", "output_dimension"];

impl Dialect {
    /// The body to send, with `model` in place of the request's own. Not copied if nothing changes.
    pub fn body(&self, request: &Request, operation: Operation, model: Option<&str>) -> Result<Bytes, Untranslatable> {
        let mut draft = Draft::of(request);
        let takes_model = operation != Operation::Other || request.model().is_some();
        if let Some(model) = model.filter(|&model| takes_model && request.model() != Some(model)) {
            draft.set("model", ["\"", &escaped(model), "\""].concat());
        }
        self.add_defaults(&mut draft, operation);
        match (self.api, operation) {
            (Api::Anthropic, Operation::Chat) => return anthropic::request(&draft.to_json()).map(Bytes::from),
            (Api::Anthropic, _) => return Err(Untranslatable("the Messages API serves chat completions only".into())),
            (Api::OpenAi, Operation::Chat) => self.fit_chat(&mut draft)?,
            (Api::OpenAi, Operation::Embeddings) => self.fit_embeddings(&mut draft),
            (Api::OpenAi, Operation::Other) => {}
        }
        Ok(if draft.is_unchanged() { request.bytes() } else { draft.to_json().into() })
    }

    fn add_defaults<'a>(&'a self, draft: &mut Draft<'a>, operation: Operation) {
        // Only the call can say whether its answer is read as a stream.
        let defaults = self.defaults.iter().filter(|(name, _)| operation != Operation::Other && *name != "stream");
        // Removals come first, so that { max_completion_tokens: null, max_tokens: 500 } always leaves a cap.
        for (name, _) in defaults.clone().filter(|(_, value)| value.is_null()) {
            draft.remove(escaped(name));
        }
        for (name, value) in defaults.filter(|(_, value)| !value.is_null()) {
            let name = escaped(name);
            if draft.get(&name).is_none() && self.default_applies(&name, draft, operation) {
                draft.set(name, value.to_string());
            }
        }
    }

    /// A default must not make a valid request invalid.
    fn default_applies(&self, name: &str, draft: &Draft, operation: Operation) -> bool {
        match name {
            "user" => true,
            _ if EMBEDDING_FIELDS.contains(&name) => operation == Operation::Embeddings,
            _ if operation == Operation::Embeddings => false,
            _ if TOKEN_CAPS.contains(&name) => TOKEN_CAPS.iter().all(|cap| draft.get(cap).is_none()),
            "stream_options" => draft.get("stream") == Some("true"),
            "tool_choice" | "parallel_tool_calls" => {
                draft.get("tools").is_some() || self.defaults.contains_key("tools")
            }
            _ => true,
        }
    }

    fn fit_chat(&self, draft: &mut Draft) -> Result<(), Untranslatable> {
        let profile = self.profile;
        if profile.single_choice && draft.number("n").is_some_and(|n| n > 1.0) {
            return Err(Untranslatable(format!("{} gives one choice only, so n must be 1", profile.name)));
        }
        self.omit_refused(draft);
        if !profile.is_generic() && draft.get("max_completion_tokens").is_some() {
            draft.remove("max_tokens");
        }
        for &names in profile.renames {
            self.rename(draft, names);
        }
        if profile.reasoning_models && draft.get("model").is_some_and(is_reasoning_model) {
            self.rename(draft, TO_MAX_COMPLETION_TOKENS);
            if draft.get("reasoning_effort") != Some("\"none\"") {
                draft.remove("temperature");
                draft.remove("top_p");
            }
        }
        if let Some(most) = profile.max_temperature.filter(|&most| draft.number("temperature") > Some(most)) {
            draft.set("temperature", most.to_string());
        }
        let streams = draft.get("stream") == Some("true");
        if streams && profile.usage_on_request && !self.removes("stream_options") {
            ask_for_usage(draft);
        }
        if let Some(messages) = draft.get("messages").map(|raw| messages::fit(raw, profile)).transpose()?.flatten() {
            draft.set("messages", messages);
        }
        Ok(())
    }

    fn fit_embeddings(&self, draft: &mut Draft) {
        self.omit_refused(draft);
        for &names in self.profile.embedding_renames {
            self.rename(draft, names);
        }
    }

    /// A field that the endpoint's own `body` sets is meant for this provider, whatever the table says.
    fn omit_refused(&self, draft: &mut Draft) {
        let always = self.profile.omits.iter().copied().flatten().map(|&name| (name, None));
        let by_value = self.profile.omits_values.iter().copied().flatten().map(|&(name, value)| (name, Some(value)));
        for (name, value) in always.chain(by_value) {
            if value.is_none_or(|value| draft.get(name).unwrap_or(value) == value) && !self.defaults.contains_key(name)
            {
                draft.remove(name);
            }
        }
    }

    fn rename(&self, draft: &mut Draft, (from, to): (&'static str, &'static str)) {
        if !self.removes(to) {
            draft.rename(from, to);
        }
    }

    fn removes(&self, name: &str) -> bool {
        self.defaults.get(name).is_some_and(Value::is_null)
    }
}

/// Without usage, a stream's tokens would be missing from the limiter and from the cost.
fn ask_for_usage(draft: &mut Draft) {
    let Ok(mut options) = serde_json::from_str::<Map<String, Value>>(draft.get("stream_options").unwrap_or("{}"))
    else {
        return;
    };
    if !options.contains_key("include_usage") {
        options.insert("include_usage".into(), true.into());
        draft.set("stream_options", Value::from(options).to_string());
    }
}

/// The o series, and GPT-5 and later but for their `-chat` variants. Azure spells GPT-3.5 `gpt-35`.
fn is_reasoning_model(raw: &str) -> bool {
    let model = raw.trim_matches('"').trim_start_matches("ft:");
    match model.as_bytes() {
        [b'o', b'1'..=b'9', ..] => true,
        [b'g', b'p', b't', b'-', b'5'..=b'9', ..] => !model.contains("-chat"),
        _ => false,
    }
}
