//! How an attempt failed, and what follows from that.

use std::time::Duration;

use crate::policy::access::Denial;
use crate::policy::streak::Suspicion;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    RateLimit,
    /// A timeout in the queue inside a server that is busy answering earlier calls.
    Congestion,
    /// A 5xx, a network error or a broken reply.
    Server,
    Timeout,
    /// A reply past the size limit, which would come again.
    Oversized,
    Quota,
    Auth,
    UnknownModel,
    /// Larger than the key's whole token limit.
    NeverFits,
    TooLong,
    BadRequest,
    /// By a content filter, a policy or the law. Asking another provider would be evading that.
    Forbidden,
    /// A passing fault of this one request, such as a malformed tool call.
    FailedGeneration,
    /// The process has no file descriptor free, so nothing was sent.
    NoSocket,
}

impl FaultKind {
    pub fn denial(self) -> Option<Denial> {
        match self {
            Self::Auth => Some(Denial::Key),
            Self::Quota => Some(Denial::Credit),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    /// The provider's own advice.
    pub should_retry: Option<bool>,
    /// With a bad request: the reply names something that can go.
    pub is_repairable: bool,
    /// A key that changes was refused, and may have expired on its way.
    pub has_stale_key: bool,
    /// It says nothing of the provider: the caller was impatient or used its own key, or the process was frozen.
    pub is_excused: bool,
    /// With a 429: the provider has lately taken other calls.
    pub is_taking_calls: bool,
    /// With a 429: whether the request itself seems to draw it.
    pub suspicion: Suspicion,
}

impl Fault {
    pub fn of(kind: FaultKind) -> Self {
        Self {
            kind,
            status: None,
            retry_after: None,
            should_retry: None,
            is_repairable: false,
            has_stale_key: false,
            is_excused: false,
            is_taking_calls: false,
            suspicion: Suspicion::None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub blame: Blame,
    pub step: Step,
}

/// A call counts against a circuit once, when it leaves the provider.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blame {
    None,
    /// It also counts against the provider's health, and fails a trial at once.
    Fault,
    /// The call ran out of retries on 429s.
    Throttling,
    /// A wrong key or model is the provider's failing only if another one takes the call.
    IfAnsweredElsewhere,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Ask for the next action.
    Continue,
    /// The same, but the call goes back in line after this long and uses no retry.
    Requeue(Duration),
    /// Shorten the request, and `resend` it if that worked.
    Shorten,
    /// Leave out what was refused. The candidate is free again, at no cost in retries.
    Repair,
    /// Find out whether the provider answers other requests, and tell `checked`.
    CheckProvider,
    GiveUp,
    /// No other item of the batch would fare better.
    StopBatch,
}

/// What became of another request to the same model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Answered,
    /// For its key, its credit or its model.
    Denied,
    Down,
}
