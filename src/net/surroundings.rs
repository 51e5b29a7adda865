//! What the program around the addon has set up. A worker thread has its own `process.env`, and Node its own
//! certificates, so both are asked for rather than read from the operating system.

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::{Host, Url};

pub trait Surroundings {
    /// Trimmed; None if unset or empty.
    fn variable(&self, name: &str) -> Option<String>;
    /// The certificates that Node trusts, as PEM.
    fn root_certificates(&self) -> String;
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// A proxy cannot reach this machine's loopback, so that is never proxied.
pub fn proxy_for(url: &Url, surroundings: &dyn Surroundings) -> Result<Option<Intercept>, String> {
    if is_loopback(url) {
        return Ok(None);
    }
    let variable = |name: &str| {
        surroundings.variable(name).or_else(|| surroundings.variable(&name.to_lowercase())).unwrap_or_default()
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
    match matcher.intercept(&origin) {
        Some(proxy) if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) => Err(unusable()),
        proxy => Ok(proxy),
    }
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
