//! Chooses a proxy from the usual variables. reqwest would read the operating system's copy of them, proxy loopback
//! too, and ignore some spellings of `NO_PROXY`.

use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use url::{Host, Url};

use super::environment::Environment;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proxy {
    uri: Uri,
    authorization: Option<HeaderValue>,
}

impl Proxy {
    pub fn uses_tls(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    pub fn for_reqwest(&self) -> reqwest::Result<reqwest::Proxy> {
        let proxy = reqwest::Proxy::all(self.uri.to_string())?;
        Ok(match &self.authorization {
            Some(authorization) => proxy.custom_http_auth(authorization.clone()),
            None => proxy,
        })
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// A proxy cannot reach this machine's loopback, so that is never proxied.
pub fn proxy_for(url: &Url, environment: &dyn Environment) -> Result<Option<Proxy>, String> {
    if is_loopback(url) {
        return Ok(None);
    }
    let variable = |name: &str| {
        environment.variable(name).or_else(|| environment.variable(&name.to_lowercase())).unwrap_or_default()
    };
    let name = format!("{}_PROXY", url.scheme().to_uppercase());
    let unusable = || format!("{name} or ALL_PROXY must be an http:// or https:// URL");
    let proxy = Some(variable(&name)).filter(|proxy| !proxy.is_empty()).unwrap_or_else(|| variable("ALL_PROXY"));
    if proxy.is_empty() {
        return Ok(None);
    }
    let exempt = exemptions(&variable("NO_PROXY"), url.port_or_known_default());
    let matcher = Matcher::builder().all(proxy).no(exempt).build_strict().map_err(|_| unusable())?;
    let origin = url.origin().ascii_serialization().parse().map_err(|_| "baseURL has no usable host")?;
    let Some(chosen) = matcher.intercept(&origin) else { return Ok(None) };
    let proxy = Proxy { uri: chosen.uri().clone(), authorization: chosen.basic_auth().cloned() };
    if !matches!(proxy.uri.scheme_str(), Some("http" | "https")) || proxy.for_reqwest().is_err() {
        return Err(unusable());
    }
    Ok(Some(proxy))
}

/// Node's own clients also take `*.domain`, `host:port` and spaces between entries, which the matcher would ignore.
fn exemptions(list: &str, port: Option<u16>) -> String {
    let hosts = list.split([',', ' ']).filter_map(|entry| match entry.rsplit_once(':') {
        Some((host, only)) if host.ends_with(']') || !host.contains(':') => (only.parse().ok() == port).then_some(host),
        _ => Some(entry),
    });
    let hosts = hosts.map(|host| host.strip_prefix("*.").unwrap_or(host).trim_matches(['[', ']']));
    hosts.collect::<Vec<_>>().join(",")
}
