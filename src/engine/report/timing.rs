use std::time::Duration;

use crate::policy::shedding::WaitReason;

/// Where the time of a call that has ended went.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallTiming {
    pub latency: Duration,
    /// In a line.
    pub queued: Duration,
    /// For any reason.
    pub waited: Duration,
    pub waited_for: Option<WaitReason>,
    pub attempts: u32,
}
