//! Which headers prove who is calling, and which belong to the transport.

use http::HeaderName;

/// A credential's name is one of these words, or ends in one.
const CREDENTIAL_ENDINGS: [&str; 8] =
    ["key", "token", "secret", "auth", "authorization", "apikey", "password", "cookie"];
/// Keys that name a request or its cache entry, and not a caller.
const OTHER_KEYS: [&str; 2] = ["idempotency", "cache"];
/// Not secret, but they choose whose account and limit a call uses.
const ACCOUNT_HEADERS: [&str; 3] = ["openai-organization", "openai-project", "anthropic-workspace-id"];
const SECRET_WORDS: [&str; 6] = ["auth", "key", "token", "secret", "cookie", "password"];
/// Where the formats and the clouds take their keys.
pub const KEY_HEADERS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];
/// Lists, to which an endpoint and a request may each add.
pub const LIST_HEADERS: [&str; 1] = ["anthropic-beta"];
/// The transport writes these itself; a stale copy from an incoming request would corrupt the call.
pub const FRAMING_HEADERS: [&str; 4] = ["content-length", "transfer-encoding", "connection", "accept-encoding"];

/// Whether it chooses whose limit a call draws on. A trace id that was taken for that would give each call a lane of
/// its own, in which no limit holds.
pub fn is_credential(name: &HeaderName) -> bool {
    let name = name.as_str();
    let last_word = name.rsplit(['-', '_']).next().unwrap_or(name);
    ACCOUNT_HEADERS.contains(&name)
        || (CREDENTIAL_ENDINGS.contains(&last_word) && !OTHER_KEYS.iter().any(|word| name.contains(word)))
}

/// Whether its value might be secret, which is reason enough to hide it.
pub fn names_a_secret(name: &str) -> bool {
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_known_by_the_last_word_of_its_name() {
        let credentials = "authorization proxy-authorization api-key x-goog-api-key apikey x_api_key helicone-auth \
            x-portkey-virtual-key cf-access-client-secret x-auth-token cookie anthropic-workspace-id";
        let others = "x-portkey-trace-id x-portkey-metadata idempotency-key cf-aig-cache-key x-author x-monkey \
            x-token-count keep-alive x-request-id";
        for (names, expected) in [(credentials, true), (others, false)] {
            for name in names.split_whitespace() {
                assert_eq!(is_credential(&HeaderName::from_static(name)), expected, "{name}");
            }
        }
    }
}
