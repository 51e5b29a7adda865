//! Decides which key goes to which host. A key never goes to a host that the user did not name.

use super::fields::{Checked, Fields};
use crate::net::Environment;
use crate::policy::limiter::Limits;
use crate::wire::Dialect;
use crate::wire::TokenUsage;
use crate::wire::endpoint::{Endpoint, parse_base_url};
use crate::wire::headers::is_credential;
use crate::wire::{APIS, catalog};

const DEFAULT_MIN_QUALITY: f64 = 0.7;
const ENDPOINT_FIELDS: [&str; 10] =
    ["provider", "baseURL", "apiKey", "api", "model", "headers", "body", "limits", "contextWindow", "price"];

/// Per million tokens.
#[derive(Clone, Copy)]
pub struct Price {
    input: f64,
    output: f64,
}

impl Price {
    pub fn of(&self, usage: &TokenUsage) -> f64 {
        (usage.input as f64 * self.input + usage.output as f64 * self.output) / 1e6
    }
}

pub struct ProviderOptions {
    pub name: String,
    pub endpoint: Endpoint,
    pub model: Option<String>,
    /// An entry of `providers` always gets its own model; a flat endpoint's is only a default.
    pub pins_model: bool,
    pub limits: Limits,
    pub context_window: Option<u32>,
    pub price: Option<Price>,
    pub min_quality: f64,
}

/// The flat endpoint, or the `providers` list.
pub fn read_providers(fields: &mut Fields, environment: &dyn Environment) -> Checked<Vec<ProviderOptions>> {
    let Some(entries) =
        fields.list("providers", "an array that holds only objects", |entry| entry.as_object().cloned())?
    else {
        return Ok(vec![ProviderOptions::read(fields, environment)?]);
    };
    if let Some(flat) = ENDPOINT_FIELDS.into_iter().find(|name| fields.mentions(name)) {
        return Err(format!("{flat} cannot stand beside providers: give it to each entry that needs it"));
    }
    if entries.is_empty() {
        return Err("providers must not be empty".into());
    }
    let (mut providers, mut given) = (Vec::new(), Vec::new());
    for (index, entry) in entries.into_iter().enumerate() {
        providers.push(fields.nested(&format!("providers[{index}]"), entry, |entry| {
            let name = entry.text("name")?;
            if name.is_some() && given.contains(&name) {
                return Err(format!("{}name repeats the name of an earlier provider", entry.path()));
            }
            given.push(name);
            let min_quality = entry.number("minQuality", 0.0, f64::MAX)?.unwrap_or(DEFAULT_MIN_QUALITY);
            Ok(ProviderOptions { min_quality, pins_model: true, ..ProviderOptions::read(entry, environment)? })
        })?);
    }
    for (index, provider) in providers.iter_mut().enumerate() {
        let numbered = (2..).map(|number| format!("{}#{number}", provider.name));
        let mut names = std::iter::once(provider.name.clone()).chain(numbered);
        let name = given[index].clone().or_else(|| names.find(|name| !given.iter().flatten().any(|used| used == name)));
        provider.name = name.clone().unwrap_or_default();
        given[index] = name;
    }
    Ok(providers)
}

impl ProviderOptions {
    fn read(fields: &mut Fields, environment: &dyn Environment) -> Checked<Self> {
        let path = fields.path().to_owned();
        let endpoint = read_endpoint(fields, environment);
        let model = fields.text("model")?;
        let limits = fields.group("limits", |limits| {
            Ok(Limits {
                rpm: limits.positive("rpm")?.filter(|&rpm| rpm < f64::MAX),
                tpm: limits.positive("tpm")?.filter(|&tpm| tpm < f64::MAX),
                max_concurrent: limits.count("maxConcurrent", 1)?.filter(|&count| count < u32::MAX),
            })
        })?;
        let priced = fields.peek("price").is_some();
        let price = fields.group("price", |price| {
            match (price.number("input", 0.0, 1e12)?, price.number("output", 0.0, 1e12)?) {
                (Some(input), Some(output)) => Ok(Some(Price { input, output })),
                _ if priced => Err(format!("{path}price needs both input and output, per million tokens")),
                _ => Ok(None),
            }
        })?;
        let context_window = fields.count("contextWindow", 1)?;
        // A misspelt `baseUrl` or `apikey` is the better explanation of a missing one.
        let endpoint = endpoint.map_err(|error| fields.misspelt(&ENDPOINT_FIELDS).unwrap_or(error))?;
        let name = model.clone().unwrap_or_else(|| endpoint.host().into());
        Ok(Self {
            name,
            endpoint,
            model,
            pins_model: false,
            limits,
            context_window,
            price,
            min_quality: DEFAULT_MIN_QUALITY,
        })
    }
}

fn read_endpoint(fields: &mut Fields, environment: &dyn Environment) -> Checked<Endpoint> {
    let path = fields.path().to_owned();
    let profiles: Vec<_> = catalog::names().filter_map(|name| Some((name, catalog::by_name(name)?))).collect();
    let named = fields.choice("provider", &profiles).map_err(|error| error + "; for any other, give only baseURL")?;
    let api = fields.choice("api", &APIS.iter().map(|api| (api.name, api)).collect::<Vec<_>>())?;
    let (base_url, key) = (fields.text("baseURL")?, fields.text("apiKey")?);
    let headers = fields.headers()?;
    let defaults = fields.take("body", "an object", |body| body.as_object().cloned())?.unwrap_or_default();
    if fields.mentions("apiKey") && key.is_none() {
        return Err(format!("{path}apiKey is undefined: is its environment variable set? Leave it out to send no key"));
    }

    let key_from = |variables: &[&str], hint: &str| match variables.iter().find_map(|name| environment.variable(name)) {
        None if !headers.keys().any(is_credential) => {
            Err(format!("{path}apiKey is missing: set {}, or {hint}", variables[0]))
        }
        found => Ok(found),
    };
    let (base_url, key) = match (base_url, named, key) {
        (Some(base_url), _, key) => (base_url, key),
        (None, Some(profile), Some(key)) => (profile.base_url.into(), Some(key)),
        (None, None, Some(_)) => {
            return Err(format!("{path}apiKey needs a baseURL or a provider, to say whose key it is"));
        }
        (None, _, None) if fields.mentions("baseURL") => {
            return Err(format!("{path}baseURL is undefined: is its environment variable set?"));
        }
        (None, Some(profile), None) => (profile.base_url.into(), key_from(profile.key_variables, "give apiKey")?),
        (None, None, None) if !path.is_empty() => return Err(format!("{path}baseURL or {path}provider is missing")),
        (None, None, None) => match environment.variable("OPENAI_BASE_URL") {
            Some(base_url) => (base_url, environment.variable("OPENAI_API_KEY")),
            None => {
                let openai = catalog::by_host("api.openai.com");
                (openai.base_url.into(), key_from(openai.key_variables, "give { baseURL, apiKey }")?)
            }
        },
    };
    // The provider's 401 could not show these, as an error never shows the key.
    if let Some(key) = &key {
        if key.starts_with(['"', '\'']) {
            return Err(format!("{path}apiKey starts with a quotation mark: some env files keep those"));
        }
        if key.starts_with("Bearer ") {
            return Err(format!("{path}apiKey starts with 'Bearer': give the key alone"));
        }
    }
    let source = if fields.mentions("baseURL") { "baseURL" } else { "OPENAI_BASE_URL" };
    let base = parse_base_url(&base_url).map_err(|problem| format!("{path}{source} {problem}"))?;
    let profile = named.unwrap_or_else(|| catalog::by_host(base.host_str().unwrap_or_default()));
    let dialect = Dialect::new(api, profile, defaults);
    Endpoint::new(base, key.as_deref(), headers, dialect, environment)
}
