//! An account's counters in Redis. Users keep these, so their form is documented in `docs/budgets.md` and stays.

use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use redis::Script;
use tokio::sync::Semaphore;

use super::link::Link;
use crate::policy::budget::{Budget, Period, Report, Statement};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("spend.lua")));

/// Longer than a lane's, since a budget is only as good as the totals that it has heard.
const PATIENCE: Duration = Duration::from_secs(1);
/// Thousands of tenants that reported at once would make Redis look slow.
const MOST_AT_ONCE: usize = 64;

/// The reservations that a process asks for.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    /// Less than the first of them is of no use.
    pub least: f64,
    pub total: f64,
    pub budget: Budget,
}

pub struct Counters {
    /// Weak, since the counters outlive their clients and must not keep their connection.
    link: Mutex<Weak<Link>>,
    prefix: String,
    process: String,
    turns: Semaphore,
}

impl Counters {
    pub fn new(prefix: &str, process: u64) -> Self {
        let (prefix, process) = (format!("{prefix}:spend"), format!("{process:016x}"));
        Self { link: Mutex::default(), prefix, process, turns: Semaphore::new(MOST_AT_ONCE) }
    }

    pub fn link(&self) -> Option<Arc<Link>> {
        self.link.lock().upgrade()
    }

    pub fn connect(&self, link: &Arc<Link>) {
        *self.link.lock() = Arc::downgrade(link);
    }

    /// Also gives how much was granted. None if Redis does not answer.
    pub async fn exchange(&self, account: &str, report: &Report, wanted: Wanted) -> Option<(Statement, f64)> {
        let _turn = self.turns.acquire().await;
        // The braces keep an account's keys on one node of a cluster.
        let key = |name: &str| format!("{}:{{{account}}}:{name}", self.prefix);
        let mut script = SCRIPT.prepare_invoke();
        script.arg(&self.process).arg(report.number).arg(report.reserved).arg(wanted.least).arg(wanted.total);
        for ((period, spent), limit) in Period::ALL.into_iter().zip(report.spent).zip(wanted.budget.0) {
            let next = period.around(period.around(report.at).end);
            let limit = limit.map(|limit| limit.to_string()).unwrap_or_default();
            script.key(key(&period.label(report.at))).arg(spent).arg(next.end - report.at).arg(limit);
        }
        script.key(key("reserved"));
        let is_needed = wanted.budget != Budget::default();
        let (hour, day, month, reserved_elsewhere, granted) = self.link()?.run(&script, PATIENCE, is_needed).await?;
        Some((Statement { spent: [hour, day, month], reserved_elsewhere }, granted))
    }
}
