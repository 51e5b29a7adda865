//! The one table of named providers and their differences.
//!
//! "OpenAI-compatible" providers each refuse something that the others take. Without this table a failover would
//! turn one provider's outage into the next one's 400.

use super::cloud::Cloud;

#[derive(Debug)]
pub struct Profile {
    pub name: &'static str,
    /// Empty for a cloud, where it holds the user's resource or region.
    pub base_url: &'static str,
    pub cloud: Option<Cloud>,
    /// The environment variables that usually hold its key, in the order to try them.
    pub key_variables: &'static [&'static str],
    /// The name of its entry in `APIS`.
    pub api: &'static str,
    /// Other entries of `APIS` whose formats it takes as they are.
    pub(super) also_speaks: &'static [&'static str],
    /// What Chat Completions would refuse can be sent to it as Responses.
    pub(super) serves_responses: bool,
    /// It fits each request to the model itself.
    pub(super) is_gateway: bool,
    /// Its `x-ratelimit-*-requests` headers count a day, not a minute.
    pub requests_per_day: bool,
    /// Its token limit is known to count cached tokens, on models other than Claude.
    pub(super) counts_cache_reads: bool,

    /// Fields that it knows by another name, as (from, to).
    pub(super) renames: &'static [(&'static str, &'static str)],
    /// The same, for embeddings.
    pub(super) embedding_renames: &'static [(&'static str, &'static str)],
    /// Lists of fields that it refuses, and that the answer does not depend on.
    pub(super) omits: &'static [&'static [&'static str]],
    /// The same, for fields that are left out only at these values.
    pub(super) omits_values: &'static [&'static [Setting]],
    pub(super) max_temperature: Option<f64>,
    /// `n` must be 1.
    pub(super) single_choice: bool,
    pub(super) no_json_schema: bool,
    /// Its models think unless told not to, and cannot be made to call a tool while they do.
    pub(super) thinks_unasked: bool,
    /// It takes `stream_options.include_usage`.
    pub(super) usage_on_request: bool,

    pub(super) tool_ids: ToolIds,
    pub(super) no_developer_role: bool,
    /// It refuses the fields that other providers add to their answers.
    pub(super) plain_messages: bool,
    /// Its reasoning comes as `thinking` parts of the content, which any other provider refuses.
    pub(super) thinking_parts: bool,
    /// It takes a `name` on `tool` messages only.
    pub(super) no_speaker_names: bool,
    /// It refuses a `user` message straight after a `tool` one, and a final `assistant` one.
    pub(super) strict_order: bool,
    pub(super) tool_turn_proof: Option<ToolTurnProof>,
}

/// The tool-call ids that a provider accepts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ToolIds {
    Any,
    UpTo40,
    NineAlphanumerics,
    /// Up to 64 letters, digits, `_` and `-`.
    Word,
}

/// What a provider's own tool calls carry, and so what it demands of those that another provider made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ToolTurnProof {
    ThoughtSignature,
    ReasoningContent,
}

/// A field, and its value as raw JSON.
type Setting = (&'static str, &'static str);

/// Fields for OpenAI's storage, billing and abuse tracking.
pub(super) const BOOKKEEPING: &[&str] = &["store", "metadata", "service_tier", "user", "prompt_cache_key"];
/// Fields of OpenAI's that none of the strict providers knows, and that only tune cost, speed or style.
pub(super) const OPENAI_ONLY: &[&str] =
    &["safety_identifier", "prompt_cache_retention", "prompt_cache_options", "verbosity"];
/// Other vendors' switches for reasoning and routing, which callers add to a chat request.
pub(super) const VENDORS_OWN: &[&str] = &[
    "reasoning",
    "reasoning_format",
    "include_reasoning",
    "enable_thinking",
    "clear_thinking",
    "chat_template_kwargs",
    "provider",
    "models",
    "route",
    "preset",
    "transforms",
    "usage",
];
/// Hints that no provider promises to follow.
pub(super) const HINTS: &[&str] = &["seed", "prediction"];
pub(super) const PENALTIES: &[&str] = &["frequency_penalty", "presence_penalty"];
/// Features that some providers lack, at the values that SDKs send unasked. Only another value asks for something.
pub(super) const NEUTRAL: &[Setting] = &[
    ("n", "1"),
    ("frequency_penalty", "0"),
    ("presence_penalty", "0"),
    ("logit_bias", "{}"),
    ("logprobs", "false"),
    ("top_logprobs", "0"),
    ("modalities", r#"["text"]"#),
    ("audio", "null"),
    ("moderation", "null"),
    ("web_search_options", "null"),
    ("functions", "[]"),
];
const OPENAI_TIERS: &[Setting] =
    &[("service_tier", r#""default""#), ("service_tier", r#""scale""#), ("service_tier", r#""priority""#)];

const TO_MAX_TOKENS: (&str, &str) = ("max_completion_tokens", "max_tokens");
pub(super) const TO_MAX_COMPLETION_TOKENS: (&str, &str) = ("max_tokens", "max_completion_tokens");

const PLAIN: Profile = Profile {
    name: "generic",
    base_url: "",
    cloud: None,
    key_variables: &[],
    api: "openai",
    also_speaks: &[],
    serves_responses: false,
    is_gateway: false,
    requests_per_day: false,
    counts_cache_reads: false,
    renames: &[],
    embedding_renames: &[],
    omits: &[],
    omits_values: &[],
    max_temperature: None,
    single_choice: false,
    no_json_schema: false,
    thinks_unasked: false,
    usage_on_request: false,
    tool_ids: ToolIds::Any,
    no_developer_role: false,
    plain_messages: false,
    thinking_parts: false,
    no_speaker_names: false,
    strict_order: false,
    tool_turn_proof: None,
};

static GENERIC: Profile = PLAIN;

/// Not asked for usage, nor always given the cap's new name: old `api-version`s refuse both.
const AZURE: Profile =
    Profile { name: "azure", counts_cache_reads: true, serves_responses: true, tool_ids: ToolIds::UpTo40, ..PLAIN };

static NAMED: [Profile; 11] = [
    Profile {
        name: "openai",
        base_url: "https://api.openai.com/v1",
        key_variables: &["OPENAI_API_KEY"],
        counts_cache_reads: true,
        renames: &[TO_MAX_COMPLETION_TOKENS],
        serves_responses: true,
        usage_on_request: true,
        tool_ids: ToolIds::UpTo40,
        ..PLAIN
    },
    Profile {
        name: "anthropic",
        base_url: "https://api.anthropic.com/v1",
        key_variables: &["ANTHROPIC_API_KEY"],
        api: "anthropic",
        ..PLAIN
    },
    Profile {
        name: "gemini",
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        counts_cache_reads: true,
        also_speaks: &["gemini"],
        omits: &[BOOKKEEPING, OPENAI_ONLY, HINTS],
        omits_values: &[NEUTRAL],
        usage_on_request: true,
        tool_turn_proof: Some(ToolTurnProof::ThoughtSignature),
        ..PLAIN
    },
    Profile {
        name: "deepseek",
        base_url: "https://api.deepseek.com",
        key_variables: &["DEEPSEEK_API_KEY"],
        no_json_schema: true,
        thinks_unasked: true,
        renames: &[TO_MAX_TOKENS],
        usage_on_request: true,
        no_developer_role: true,
        tool_turn_proof: Some(ToolTurnProof::ReasoningContent),
        ..PLAIN
    },
    Profile {
        name: "groq",
        base_url: "https://api.groq.com/openai/v1",
        key_variables: &["GROQ_API_KEY"],
        usage_on_request: true,
        requests_per_day: true,
        omits: &[OPENAI_ONLY, &["store", "metadata", "prompt_cache_key", "prediction"]],
        omits_values: &[NEUTRAL, OPENAI_TIERS],
        single_choice: true,
        plain_messages: true,
        ..PLAIN
    },
    Profile {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        key_variables: &["OPENROUTER_API_KEY"],
        usage_on_request: true,
        is_gateway: true,
        ..PLAIN
    },
    Profile {
        name: "mistral",
        base_url: "https://api.mistral.ai/v1",
        key_variables: &["MISTRAL_API_KEY"],
        renames: &[TO_MAX_TOKENS, ("seed", "random_seed")],
        embedding_renames: &[("dimensions", "output_dimension")],
        omits: &[OPENAI_ONLY, &["store", "service_tier", "user", "stream_options"]],
        omits_values: &[NEUTRAL],
        max_temperature: Some(1.5),
        tool_ids: ToolIds::NineAlphanumerics,
        no_developer_role: true,
        plain_messages: true,
        thinking_parts: true,
        no_speaker_names: true,
        strict_order: true,
        ..PLAIN
    },
    Profile {
        name: "holysheep",
        base_url: "https://api.holysheep.ai/v1",
        key_variables: &["HOLYSHEEP_API_KEY"],
        is_gateway: true,
        ..PLAIN
    },
    Profile { cloud: Some(Cloud::Azure), key_variables: &["AZURE_OPENAI_API_KEY"], ..AZURE },
    Profile {
        name: "bedrock",
        cloud: Some(Cloud::Bedrock),
        key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
        serves_responses: true,
        usage_on_request: true,
        ..PLAIN
    },
    Profile {
        name: "vertex",
        counts_cache_reads: true,
        cloud: Some(Cloud::Vertex),
        also_speaks: &["gemini"],
        omits: &[BOOKKEEPING, OPENAI_ONLY, &["prediction"]],
        omits_values: &[NEUTRAL],
        usage_on_request: true,
        tool_turn_proof: Some(ToolTurnProof::ThoughtSignature),
        ..PLAIN
    },
];

impl Profile {
    /// Nothing is known of it, so its requests go as they were written.
    pub(super) fn is_generic(&self) -> bool {
        self.name == GENERIC.name
    }
}

pub fn by_name(name: &str) -> Option<&'static Profile> {
    NAMED.iter().find(|profile| profile.name == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    NAMED.iter().map(|profile| profile.name)
}

/// `host` has no port. One that is not known gets a profile that changes nothing.
pub fn by_host(host: &str) -> &'static Profile {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    // Its quirks only. Paths and headers stay as they were given, unless the cloud is named.
    if Cloud::Azure.owns(&host) {
        return &AZURE;
    }
    // A subdomain is a region of the same service, as in eu.api.openai.com and api.eu.mistral.ai.
    let serves = |profile: &&Profile| {
        let subdomain =
            profile.base_url.split('/').nth(2).and_then(|own| host.strip_suffix(own.trim_start_matches("api.")));
        subdomain.is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
    };
    NAMED.iter().find(serves).unwrap_or(&GENERIC)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_finds_the_same_profile_as_the_name() {
        for name in names().filter(|name| by_name(name).unwrap().cloud.is_none()) {
            let url = url::Url::parse(by_name(name).unwrap().base_url).unwrap();
            assert_eq!(by_host(url.host_str().unwrap()).name, name);
        }
    }

    #[test]
    fn regions_and_azure_resources_are_known_but_lookalikes_are_not() {
        for (host, name) in [
            ("EU.api.openai.com.", "openai"),
            ("api.eu.mistral.ai", "mistral"),
            ("shop.openai.azure.com", "azure"),
            ("shop.services.ai.azure.com", "azure"),
            ("notopenrouter.ai", "generic"),
            ("api.openai.com.example", "generic"),
            ("127.0.0.1", "generic"),
            ("", "generic"),
        ] {
            assert_eq!(by_host(host).name, name, "{host}");
        }
    }
}
