//! The flat endpoint or the entries of `providers`: their names, models, limits and prices.

use std::sync::Arc;

use serde_json::Value;

use super::budget::read_budget;
use super::endpoint::{KeyFunctions, read_endpoint};
use super::fields::{Checked, Fields};
use super::price::read_prices;
use crate::engine::Credentials;
use crate::engine::config::ProviderConfig;
use crate::net::Environment;
use crate::policy::limiter::Limits;

const ENDPOINT_FIELDS: [&str; 13] = [
    "provider",
    "baseURL",
    "apiKey",
    "account",
    "api",
    "model",
    "models",
    "headers",
    "body",
    "limits",
    "contextWindow",
    "price",
    "prices",
];

/// The flat endpoint, or the `providers` list.
pub fn read_providers(
    fields: &mut Fields,
    environment: &dyn Environment,
    key_functions: KeyFunctions,
) -> Checked<Vec<ProviderConfig>> {
    let Some(entries) =
        fields.list("providers", "an array that holds only objects", |entry| entry.as_object().cloned())?
    else {
        if fields.mentions("pool") {
            return Err("pool belongs in the entries of providers: give each member the same name".into());
        }
        return Ok(vec![read_provider(fields, environment, &|| key_functions(0))?]);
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
            let budget = read_budget(entry)?;
            let provider = read_provider(entry, environment, &|| key_functions(index))?;
            Ok(ProviderConfig {
                min_quality: min_quality.unwrap_or(provider.min_quality),
                pins_model: true,
                pool,
                budget,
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

fn read_provider(
    fields: &mut Fields,
    environment: &dyn Environment,
    key_function: &dyn Fn() -> Arc<dyn Credentials>,
) -> Checked<ProviderConfig> {
    let endpoint = read_endpoint(fields, environment, key_function);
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
    let prices = read_prices(fields)?;
    let context_window = fields.count("contextWindow", 1)?;
    // A misspelt `baseUrl` or `apikey` is the better explanation of a missing one.
    let mut endpoint = endpoint.map_err(|error| fields.misspelt(&ENDPOINT_FIELDS).unwrap_or(error))?;
    endpoint.dialect.is_metered = !prices.is_empty();
    let name = model.clone().unwrap_or_else(|| endpoint.name.clone());
    Ok(ProviderConfig { name, model, models: models.unwrap_or_default(), limits, context_window, prices, ..endpoint })
}
