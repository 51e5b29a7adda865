use super::fault::{Fault, FaultKind};
use crate::policy::backoff::Backoff;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    OnError,
    AfterRetry,
    CircuitBreaker,
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub max_retries: u32,
    /// The user gave `max_retries`, so it caps every request, even one that only has to wait its turn.
    pub is_capped: bool,
    pub backoff: Backoff,
    pub retry_on: Option<Vec<u16>>,
    pub strategy: Strategy,
    pub waits_when_open: bool,
    /// A fault counts against the call only while the provider answers others.
    pub waits_out_outages: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            max_retries: 5,
            is_capped: false,
            backoff: Backoff::default(),
            retry_on: None,
            strategy: Strategy::OnError,
            waits_when_open: false,
            waits_out_outages: false,
        }
    }
}

impl Rules {
    pub fn for_batch(&self) -> Self {
        Self {
            is_capped: false,
            strategy: Strategy::OnError,
            waits_when_open: true,
            waits_out_outages: true,
            ..self.clone()
        }
    }

    pub(super) fn retries(&self, fault: &Fault) -> bool {
        use FaultKind::*;
        let is_transient = matches!(fault.kind, RateLimit | Congestion | Server | Timeout | FailedGeneration);
        match (&self.retry_on, fault.status) {
            _ if fault.kind == Quota => false,
            _ if is_transient && self.waits_out_outages => true,
            _ if fault.should_retry == Some(false) => false,
            (Some(listed), Some(status @ 300..)) => listed.contains(&status),
            _ => is_transient || (fault.should_retry == Some(true) && fault.kind != Forbidden),
        }
    }
}
