//! Decides which key goes to which host. A key never goes to a host that the user did not name.

use std::sync::Arc;

use url::Url;

use super::fields::{Checked, FUNCTION, Fields, text};
use crate::engine::config::ProviderConfig;
use crate::engine::{Credentials, FixedKey, check_key, parse_base_url};
use crate::net::Environment;
use crate::wire::catalog::{self, Profile};
use crate::wire::headers::is_credential;
use crate::wire::{APIS, Dialect};

/// Gives the credentials of the entry at this place, whose `apiKey` is a function.
pub type KeyFunctions<'a> = &'a dyn Fn(usize) -> Arc<dyn Credentials>;

enum Key {
    Text(String),
    Function,
}

pub fn read_endpoint(
    fields: &mut Fields,
    environment: &dyn Environment,
    key_function: &dyn Fn() -> Arc<dyn Credentials>,
) -> Checked<ProviderConfig> {
    let path = fields.path().to_owned();
    let profiles: Vec<_> = catalog::names().filter_map(|name| Some((name, catalog::by_name(name)?))).collect();
    let named = fields.choice("provider", &profiles).map_err(|error| error + "; for any other, give only baseURL")?;
    let api = fields.choice("api", &APIS.iter().map(|api| (api.name, api)).collect::<Vec<_>>())?;
    let base_url = fields.text("baseURL")?;
    let key = fields.take("apiKey", "a string that is not empty, or a function", |key| match key == FUNCTION {
        true => Some(Key::Function),
        false => text(key).map(|key| Key::Text(key.into())),
    })?;
    let account = fields.text("account")?;
    let headers = fields.headers()?;
    let defaults = fields.take("body", "an object", |body| body.as_object().cloned())?.unwrap_or_default();
    if fields.mentions("apiKey") && key.is_none() {
        return Err(format!("{path}apiKey is undefined: is its environment variable set?"));
    }

    let keys = KeysInEnvironment { environment, path: &path, is_needed: !headers.keys().any(is_credential) };
    let (base, key) = match named.filter(|profile| profile.cloud.is_some()) {
        Some(profile) => locate_cloud(profile, base_url, key, &keys)?,
        None => locate(fields, named, base_url, key, &keys)?,
    };
    let profile = named.unwrap_or_else(|| catalog::by_host(base.host_str().unwrap_or_default()));
    let mut dialect = Dialect::new(api, profile, defaults);
    // Entra's tokens are JWTs.
    dialect.has_token = !matches!(&key, Some(Key::Text(key)) if !key.starts_with("eyJ"));
    let credentials = match key {
        Some(Key::Function) => key_function(),
        Some(Key::Text(key)) => {
            check_key(&key).map_err(|problem| format!("{path}apiKey {problem}"))?;
            Arc::new(FixedKey(Some(key.into())))
        }
        None => Arc::new(FixedKey(None)),
    };
    Ok(ProviderConfig { headers, account, ..ProviderConfig::new(base, credentials, dialect) })
}

struct KeysInEnvironment<'a> {
    environment: &'a dyn Environment,
    path: &'a str,
    /// No header stands in for a key.
    is_needed: bool,
}

impl KeysInEnvironment<'_> {
    fn of(&self, profile: &Profile, remedy: &str) -> Checked<Option<Key>> {
        let found = profile.key_variables.iter().find_map(|name| self.environment.variable(name));
        if found.is_none() && self.is_needed {
            let set = profile.key_variables.first().map(|name| format!("set {name}, or ")).unwrap_or_default();
            return Err(format!("{}apiKey is missing: {set}{remedy}", self.path));
        }
        Ok(found.map(Key::Text))
    }
}

fn locate(
    fields: &Fields,
    named: Option<&Profile>,
    base_url: Option<String>,
    key: Option<Key>,
    keys: &KeysInEnvironment,
) -> Checked<(Url, Option<Key>)> {
    let KeysInEnvironment { environment, path, .. } = keys;
    let (base_url, key) = match (base_url, named, key) {
        (Some(base_url), _, key) => (base_url, key),
        (None, Some(profile), Some(key)) => (profile.base_url.into(), Some(key)),
        (None, None, Some(_)) => {
            return Err(format!("{path}apiKey needs a baseURL or a provider, to say whose key it is"));
        }
        (None, _, None) if fields.mentions("baseURL") => {
            return Err(format!("{path}baseURL is undefined: is its environment variable set?"));
        }
        (None, Some(profile), None) => (profile.base_url.into(), keys.of(profile, "give apiKey")?),
        (None, None, None) if !path.is_empty() => return Err(format!("{path}baseURL or {path}provider is missing")),
        (None, None, None) => match environment.variable("OPENAI_BASE_URL") {
            Some(base_url) => (base_url, environment.variable("OPENAI_API_KEY").map(Key::Text)),
            None => {
                let openai = catalog::by_host("api.openai.com");
                (openai.base_url.into(), keys.of(openai, "give { baseURL, apiKey }")?)
            }
        },
    };
    let source = if fields.mentions("baseURL") { "baseURL" } else { "OPENAI_BASE_URL" };
    Ok((parse_base_url(&base_url).map_err(|problem| format!("{path}{source} {problem}"))?, key))
}

/// A key from the environment goes only to the cloud's own hosts.
fn locate_cloud(
    profile: &Profile,
    base_url: Option<String>,
    key: Option<Key>,
    keys: &KeysInEnvironment,
) -> Checked<(Url, Option<Key>)> {
    let (path, example) = (keys.path, profile.cloud.map_or("", |cloud| cloud.example_url()));
    let base_url = base_url.ok_or_else(|| format!("{path}baseURL is missing: '{}' needs {example}", profile.name))?;
    let base = parse_base_url(&base_url).map_err(|problem| format!("{path}baseURL {problem}"))?;
    let Some(cloud) = profile.cloud.filter(|cloud| cloud.owns(base.host_str().unwrap_or_default())) else {
        return Ok((base, key));
    };
    if !cloud.is_whole(&base) {
        return Err(format!("{path}baseURL must name the project and the location, as in {example}"));
    }
    let key = match key {
        None if keys.is_needed => keys.of(profile, "give apiKey a function that returns a token")?,
        given => given,
    };
    Ok((base, key))
}
