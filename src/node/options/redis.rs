//! A Redis URL holds a password, so no message here quotes any part of one.

use redis::{ConnectionInfo, IntoConnectionInfo};
use serde_json::Value;

use super::fields::{Checked, Fields, text};
use crate::engine::config::RedisConfig;

const DEFAULT_PREFIX: &str = "llm-breakwater";

pub fn read_redis(fields: &mut Fields) -> Checked<Option<RedisConfig>> {
    let given = fields.take("redis", "a URL, a list of a cluster's URLs, or { url, prefix }", |value| match value {
        Value::Object(settings) => Some(settings.clone()),
        url => urls(url).map(|_| [("url".into(), url.clone())].into_iter().collect()),
    })?;
    given.map(|settings| fields.nested("redis", settings, read_settings)).transpose()
}

fn read_settings(fields: &mut Fields) -> Checked<RedisConfig> {
    let is_cluster = fields.peek("url").is_some_and(Value::is_array);
    let urls = fields.take("url", "a URL or a list of a cluster's URLs", urls)?.ok_or("redis.url is missing")?;
    let prefix = fields.text("prefix")?.unwrap_or_else(|| DEFAULT_PREFIX.into());
    let prefix = prefix.strip_suffix(':').unwrap_or(&prefix).to_owned();
    Ok(RedisConfig { nodes: urls.iter().map(|url| node(url)).collect::<Checked<_>>()?, urls, is_cluster, prefix })
}

fn urls(value: &Value) -> Option<Vec<String>> {
    let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    list.iter().map(|url| text(url).map(String::from)).collect::<Option<Vec<_>>>().filter(|urls| !urls.is_empty())
}

fn node(url: &str) -> Checked<ConnectionInfo> {
    if url.contains(",redis") {
        return Err("redis must be one URL; give a cluster's URLs as a list".into());
    }
    // What is left of a # is a request to trust any certificate.
    let url = Some(escape_credentials(url)).filter(|url| !url.contains('#'));
    url.and_then(|url| url.into_connection_info().ok()).ok_or_else(|| {
        "redis must be a URL like redis://user:password@host:6379/0, or rediss:// for TLS, \
         with a host other than 0.0.0.0 and any % in the password written as %25"
            .into()
    })
}

/// Generated passwords are pasted in as they are, and would end the host's part of the URL early.
fn escape_credentials(url: &str) -> String {
    let parts = url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)));
    let Some((scheme, (credentials, address))) = parts else { return url.into() };
    format!("{scheme}://{}@{address}", credentials.replace('/', "%2F").replace('?', "%3F").replace('#', "%23"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_be_escaped_or_pasted_in_as_it_is() {
        let pasted = ["p@ss", "a/b+c==", "12/34", "what?", "#1", "a:b", "100%", "two words", r"[\]^|", "pässwörd"];
        for (typed, password) in pasted.map(|it| (it, it)).into_iter().chain([("p%40ss%2f%25", "p@ss/%")]) {
            let node = node(&format!("redis://app:{typed}@127.0.0.1:7000/3")).unwrap();
            let settings = node.redis_settings();
            assert_eq!((settings.username(), settings.password(), settings.db()), (Some("app"), Some(password), 3));
            assert_eq!(node.addr().to_string(), "127.0.0.1:7000");
        }
    }
}
