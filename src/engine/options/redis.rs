//! A Redis URL holds a password, so no message here quotes any part of one.

use redis::{ConnectionInfo, IntoConnectionInfo};
use serde_json::Value;

use super::fields::{Checked, Fields, text};
use crate::provider::endpoint::{Digest, digest};

const DEFAULT_PREFIX: &str = "llm-breakwater";

pub struct RedisOptions {
    pub nodes: Vec<ConnectionInfo>,
    pub is_cluster: bool,
    pub prefix: String,
    /// The same for the same settings.
    pub id: Digest,
}

pub fn read_redis(fields: &mut Fields) -> Checked<Option<RedisOptions>> {
    let given = fields.take("redis", "a URL, a list of a cluster's URLs, or { url, prefix }", |value| match value {
        Value::Object(settings) => Some(settings.clone()),
        url => urls(url).map(|_| [("url".into(), url.clone())].into_iter().collect()),
    })?;
    given.map(|settings| fields.nested("redis", settings, read_settings)).transpose()
}

fn read_settings(fields: &mut Fields) -> Checked<RedisOptions> {
    let is_cluster = fields.peek("url").is_some_and(Value::is_array);
    let urls = fields.take("url", "a URL or a list of a cluster's URLs", urls)?.ok_or("redis.url is missing")?;
    let prefix = fields.text("prefix")?.unwrap_or_else(|| DEFAULT_PREFIX.into());
    let prefix = prefix.strip_suffix(':').unwrap_or(&prefix).to_owned();
    let parts = urls.iter().chain([&prefix]).map(String::as_bytes);
    let id = digest(parts.chain([&[u8::from(is_cluster)][..]]));
    Ok(RedisOptions { nodes: urls.iter().map(|url| node(url)).collect::<Checked<_>>()?, is_cluster, prefix, id })
}

fn urls(value: &Value) -> Option<Vec<String>> {
    let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    list.iter().map(|url| text(url).map(String::from)).collect::<Option<Vec<_>>>().filter(|urls| !urls.is_empty())
}

fn node(url: &str) -> Checked<ConnectionInfo> {
    // A fragment is the rest of a password with a # in it, or a request to trust any certificate.
    url.into_connection_info().ok().filter(|_| !url.contains('#')).ok_or_else(|| {
        "redis must be a URL like redis://user:password@host:6379/0, or rediss:// for TLS; \
         percent-encode any / ? or # in the password"
            .into()
    })
}
