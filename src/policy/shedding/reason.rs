use serde::Serialize;

use crate::policy::limiter::Reason;

/// Why a call is not being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum WaitReason {
    Circuit,
    /// Between retries.
    Backoff,
    /// For the provider that has its prompt cached, or for the call that is caching it.
    PromptCache,
    /// For other calls' reservations to end.
    Budget,
    #[serde(untagged)]
    Lane(Reason),
}
