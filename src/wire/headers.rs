//! Which headers prove who is calling, and which belong to the transport.

use http::HeaderName;

const CREDENTIAL_WORDS: [&str; 6] = ["auth", "key", "token", "secret", "cookie", "password"];
/// Not secret, but they choose whose account and limit a call uses.
const ACCOUNT_HEADERS: [&str; 3] = ["openai-organization", "openai-project", "anthropic-workspace-id"];
/// The transport writes these itself; a stale copy from an incoming request would corrupt the call.
pub const FRAMING_HEADERS: [&str; 4] = ["content-length", "transfer-encoding", "connection", "accept-encoding"];

pub fn is_credential(name: &HeaderName) -> bool {
    let name = name.as_str();
    ACCOUNT_HEADERS.contains(&name) || (names_a_secret(name) && !name.contains("idempotency"))
}

pub fn names_a_secret(name: &str) -> bool {
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}
