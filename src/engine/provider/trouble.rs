//! Why a provider is not healthy, in words that follow its name.

use std::time::{Duration, Instant};

use super::route::RouteState;
use crate::engine::failure::Code;
use crate::policy::access::Denial;
use crate::policy::breaker::CircuitState;

/// The longest that a refused key or a silence keeps a client unready. Only calls can show that it is over.
const LONGEST_REST: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    HeldOpen,
    Denied(Denial, Instant),
    Silent(Instant),
    /// Its circuit is open.
    Open(Option<Code>),
    FailsProbes,
    Faults(Option<Code>),
    Slow,
}

impl Trouble {
    /// What keeps calls from one model.
    pub fn of(route: &RouteState) -> Option<Self> {
        let denied = route.access.denial().map(|(denial, at)| Self::Denied(denial, at));
        let is_open = route.breaker.state() == CircuitState::Open;
        denied.or(route.silence.found_at().map(Self::Silent)).or(is_open.then_some(Self::Open(route.last_fault)))
    }

    /// `rest` is how long an open circuit waits for its trial.
    pub fn is_due_a_trial(self, now: Instant, rest: Duration) -> bool {
        match self {
            Self::HeldOpen | Self::Open(_) => false,
            Self::Denied(_, at) | Self::Silent(at) => now >= at + rest.min(LONGEST_REST),
            Self::FailsProbes | Self::Faults(_) | Self::Slow => true,
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::HeldOpen => "was opened by hand",
            Self::Denied(Denial::Key, _) => "refuses the key",
            Self::Denied(Denial::Credit, _) => "is out of credit",
            Self::Silent(_) => "has stopped answering",
            Self::FailsProbes => "fails its health probes",
            Self::Slow => "answers slowly",
            Self::Open(None) => "has an open circuit",
            Self::Faults(None) => "has failed lately",
            Self::Open(Some(code)) | Self::Faults(Some(code)) => match code {
                Code::Network => "cannot be reached",
                Code::TimedOut => "times out",
                Code::RateLimit => "refuses every call with 429",
                Code::Quota => "is out of credit",
                Code::Auth => "refuses the key",
                Code::BadRequest => "does not know the model",
                Code::Stream => "cuts its streams",
                _ => "answers with errors",
            },
        }
    }
}
