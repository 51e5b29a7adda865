//! What tenants share: whatever the line has last been short of.

use std::time::Duration;

use crate::policy::limiter::{Backlog, Cost, Reason};

/// So many tokens weigh as much as a call, so that a change of unit upsets the turns little.
const TOKENS_TO_A_CALL: f64 = 1000.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Unit {
    #[default]
    Calls,
    /// The prompt and the answer.
    UsedTokens,
    /// The prompt or the cap on the answer, whichever is larger.
    ReservedTokens,
    /// Seconds in flight, and at least one.
    Slots,
}

impl Unit {
    /// None if the reason says nothing of that. `reserves` is how the provider counts tokens.
    pub fn short_for(reason: Reason, reserves: bool) -> Option<Self> {
        match reason {
            Reason::Requests | Reason::GivenRequests => Some(Self::Calls),
            Reason::Tokens if reserves => Some(Self::ReservedTokens),
            Reason::Tokens | Reason::GivenTokens => Some(Self::UsedTokens),
            Reason::Concurrency | Reason::GivenConcurrency => Some(Self::Slots),
            Reason::Pause | Reason::Ramp => None,
        }
    }

    /// What a call is charged when it is sent.
    pub fn at_start(self, cost: Cost) -> f64 {
        let tokens = if self == Self::ReservedTokens { cost.prompt.max(cost.max_output) } else { cost.prompt };
        self.of(Backlog { calls: 1, tokens: tokens.into() })
    }

    /// What it is charged on top of that when it has ended.
    pub fn at_end(self, in_flight: Duration, output_tokens: u64) -> f64 {
        match self {
            Self::Calls | Self::ReservedTokens => 0.0,
            Self::UsedTokens => output_tokens as f64 / TOKENS_TO_A_CALL,
            Self::Slots => (in_flight.as_secs_f64() - 1.0).max(0.0),
        }
    }

    pub(super) fn of(self, backlog: Backlog) -> f64 {
        match self {
            Self::Calls | Self::Slots => backlog.calls as f64,
            Self::UsedTokens | Self::ReservedTokens => {
                backlog.tokens.max(backlog.calls as u64) as f64 / TOKENS_TO_A_CALL
            }
        }
    }
}
