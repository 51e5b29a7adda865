//! What a call asks of a lane, and why it may not go now.

use std::time::{Duration, Instant};

use crate::engine::waiter::{Position, Shed};
use crate::policy::limiter::Cost;
use crate::policy::shedding::{Patience, WaitReason};

#[derive(Clone, Copy)]
pub struct AdmissionRequest {
    pub position: Position,
    /// Its tenant's.
    pub weight: f32,
    pub cost: Cost,
    pub patience: Patience,
    /// The least time since the send before it.
    pub gap: Duration,
    pub is_stream: bool,
    pub is_first_attempt: bool,
    /// The 429s that it has drawn here.
    pub refusals: u8,
    /// A retry after a fault.
    pub needs_retry_budget: bool,
    /// It stays only for the cold ramp, and is to look again once anything else holds the line.
    pub only_for_ramp: bool,
    /// Calls ahead may leave by another lane, so their number proves no wait.
    pub has_other_lanes: bool,
}

impl AdmissionRequest {
    pub fn new(position: Position, cost: Cost, patience: Patience) -> Self {
        Self {
            position,
            weight: 1.0,
            cost,
            patience,
            gap: Duration::ZERO,
            is_stream: false,
            is_first_attempt: false,
            refusals: 0,
            needs_retry_budget: false,
            only_for_ramp: false,
            has_other_lanes: false,
        }
    }
}

pub enum Denial {
    Held(Held),
    Shed(Shed),
    /// The request is larger than a whole minute of the given `tpm`.
    NeverFits,
}

/// The call may wait in line.
pub struct Held {
    pub reason: WaitReason,
    /// A best guess, if there is any.
    pub expected_wait: Option<Duration>,
    /// The longest wait that is better than going to another provider.
    pub worth_waiting: Duration,
    pub latest_send: Instant,
}
