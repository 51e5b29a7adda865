use serde::Serialize;

use crate::policy::limiter::Reason;

/// Why a call is not being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum WaitReason {
    Circuit,
    /// Between retries.
    Backoff,
    #[serde(untagged)]
    Lane(Reason),
}
