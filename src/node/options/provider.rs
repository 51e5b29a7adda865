//! Decides which key goes to which host. A key never goes to a host that the user did not name.

use std::sync::Arc;

use serde_json::Value;

use super::fields::{Checked, Fields};
use crate::engine::config::{Price, ProviderConfig};
use crate::engine::{FixedKey, parse_base_url};
use crate::net::Environment;
use crate::policy::limiter::Limits;
use crate::wire::headers::is_credential;
use crate::wire::{APIS, Dialect, catalog};

const ENDPOINT_FIELDS: [&str; 11] =
    ["provider", "baseURL", "apiKey", "api", "model", "models", "headers", "body", "limits", "contextWindow", "price"];

/// The flat endpoint, or the `providers` list.
pub fn read_providers(fields: &mut Fields, environment: &dyn Environment) -> Checked<Vec<ProviderConfig>> {
    let Some(entries) =
        fields.list("providers", "an array that holds only objects", |entry| entry.as_object().cloned())?
    else {
        if fields.mentions("pool") {
            return Err("pool belongs in the entries of providers: give each member the same name".into());
        }
        return Ok(vec![read_provider(fields, environment)?]);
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
            let min_quality = entry.number("minQuality", 0.0, f64::MAX)?;
            let pool = entry.text("pool")?.map(Arc::from);
            let provider = read_provider(entry, environment)?;
            Ok(ProviderConfig {
                min_quality: min_quality.unwrap_or(provider.min_quality),
                pins_model: true,
                pool,
                ..provider
            })
        })?);
    }
    for (index, provider) in providers.iter_mut().enumerate() {
        let numbered = (2..).map(|number| format!("{}#{number}", provider.name));
        let mut names = std::iter::once(provider.name.to_string()).chain(numbered);
        let name = given[index].clone().or_else(|| names.find(|name| !given.iter().flatten().any(|used| used == name)));
        provider.name = name.as_deref().unwrap_or_default().into();
        given[index] = name;
    }
    Ok(providers)
}

fn read_provider(fields: &mut Fields, environment: &dyn Environment) -> Checked<ProviderConfig> {
    let path = fields.path().to_owned();
    let endpoint = read_endpoint(fields, environment);
    let model = fields.text("model")?.map(Arc::from);
    let models =
        fields.take("models", "an object of model names, such as { 'gpt-5': 'claude-sonnet-5' }", |models| {
            let pair =
                |(from, to): (&String, &Value)| Some((from.clone(), to.as_str().filter(|to| !to.is_empty())?.into()));
            models.as_object()?.iter().map(pair).collect()
        })?;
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
    let name = model.clone().unwrap_or_else(|| endpoint.name.clone());
    Ok(ProviderConfig { name, model, models: models.unwrap_or_default(), limits, context_window, price, ..endpoint })
}

fn read_endpoint(fields: &mut Fields, environment: &dyn Environment) -> Checked<ProviderConfig> {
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
        if !key.is_ascii() || key.contains(|letter: char| letter.is_ascii_control() && letter != '\t') {
            return Err(format!("{path}apiKey holds a line break or a character that no key has"));
        }
        if key.starts_with("Bearer ") {
            return Err(format!("{path}apiKey starts with 'Bearer': give the key alone"));
        }
    }
    let source = if fields.mentions("baseURL") { "baseURL" } else { "OPENAI_BASE_URL" };
    let base = parse_base_url(&base_url).map_err(|problem| format!("{path}{source} {problem}"))?;
    let profile = named.unwrap_or_else(|| catalog::by_host(base.host_str().unwrap_or_default()));
    let dialect = Dialect::new(api, profile, defaults);
    Ok(ProviderConfig { headers, ..ProviderConfig::new(base, Arc::new(FixedKey(key.map(Arc::from))), dialect) })
}
