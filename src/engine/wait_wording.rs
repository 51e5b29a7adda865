//! A reason to wait, in the words of errors and logs: which limit it is, whose, and what the user can do.

use crate::policy::limiter::Reason;
use crate::policy::shedding::WaitReason;

pub struct Wording {
    /// Follows the provider's name.
    pub cause: &'static str,
    own_remedy: &'static str,
}

impl Wording {
    pub fn remedy(&self) -> String {
        format!("{}allow a longer maxWait or deadline, or add a provider", self.own_remedy)
    }
}

pub fn wording(reason: WaitReason) -> Wording {
    let (cause, own_remedy) = match reason {
        WaitReason::Lane(Reason::Requests) => ("is at its limit on requests", ""),
        WaitReason::Lane(Reason::Tokens) => ("is at its limit on tokens", ""),
        WaitReason::Lane(Reason::Concurrency) => ("is at its limit on calls at once", ""),
        WaitReason::Lane(Reason::GivenRequests) => ("is at the limit on requests that you gave", "raise limits.rpm, "),
        WaitReason::Lane(Reason::GivenTokens) => ("is at the limit on tokens that you gave", "raise limits.tpm, "),
        WaitReason::Lane(Reason::GivenConcurrency) => {
            ("is at the limit on calls at once that you gave", "raise limits.maxConcurrent, ")
        }
        WaitReason::Lane(Reason::Pause) => ("is paused after a 429", ""),
        WaitReason::Lane(Reason::Ramp) => ("is being sent its first calls slowly, to find its limit", ""),
        WaitReason::PromptCache => ("is caching the prompt for an earlier call", ""),
        WaitReason::Budget => ("has its budget reserved by other calls", ""),
        WaitReason::Backoff => ("has calls waiting to be retried", ""),
        WaitReason::Circuit => ("has an open circuit", ""),
    };
    Wording { cause, own_remedy }
}
