use std::time::Duration;

/// No limit: longer than any process lives, yet safe to add to an `Instant`.
pub const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
