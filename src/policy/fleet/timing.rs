//! The times that all processes of a fleet must agree on.

use crate::policy::limiter::Seconds;

/// A process that has or wants permits reports at least this often.
pub const HEARTBEAT: Seconds = 1.0;
/// A process that is silent for this long loses its slots and its ceilings.
pub const MEMBER_LAPSES: Seconds = 10.0;
/// A permit that is not used in this time is given back.
pub const PERMIT_LIFE: Seconds = 2.0;
