//! Feeds a client's monitor and raises its alert. A call that goes well pays for a few additions and nothing else.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::client::{Client, NO_CALL};
use super::event::Event;
use super::runtime;
use crate::monitor::Monitor;

const ALERT_RECHECK: Duration = Duration::from_secs(5);

impl Client {
    /// For a failure or a 429, which may raise the alert.
    pub fn record_trouble(self: &Arc<Self>, call: u32, now: Instant, record: impl FnOnce(&mut Monitor)) {
        let mut monitor = self.monitor.lock();
        // Successes do not look at the alert, and may have cleared it.
        let was_raised = monitor.raises_alert(now);
        record(&mut monitor);
        let is_raised = monitor.raises_alert(now) || was_raised;
        if !std::mem::replace(&mut monitor.is_watched, true) {
            self.watch_alert();
        }
        drop(monitor);
        if is_raised {
            self.emit(call, Event::Alert {});
        }
    }

    /// The share of failures also rises with no call at all, as successes grow old.
    fn watch_alert(self: &Arc<Self>) {
        let client = Arc::downgrade(self);
        runtime::spawn(async move {
            loop {
                tokio::time::sleep(ALERT_RECHECK).await;
                let Some(client) = client.upgrade().filter(|client| !client.is_gone()) else { return };
                let (now, mut monitor) = (Instant::now(), client.monitor.lock());
                let (is_raised, goes_on) = (monitor.raises_alert(now), monitor.has_recent_trouble(now));
                monitor.is_watched = goes_on;
                drop(monitor);
                if is_raised {
                    client.emit(NO_CALL, Event::Alert {});
                }
                if !goes_on {
                    return;
                }
            }
        });
    }

    pub(super) fn observe(&self, event: &Event) {
        match *event {
            Event::Open { provider, .. } => self.monitor.lock().record_circuit_open(self.index_of(provider).ok()),
            Event::Failover { from, .. } => self.monitor.lock().tallies.of(self.index_of(from).ok()).failovers += 1,
            _ => {}
        }
        self.note_event(event);
    }
}
