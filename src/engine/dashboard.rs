//! What the live page shows. Its history is sampled beside the calls, and only for a client that has a dashboard.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::Serialize;

use super::client::Client;
use super::event::Event;
use super::failure::{Code, Failure};
use super::runtime;
use super::status::Status;
use crate::monitor::epoch_millis;
use crate::monitor::history::{History, Note, SAMPLE_EVERY};
use crate::monitor::tally::CallOutcome;
use crate::policy::health::HealthState;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    now: u64,
    status: Status,
    should_alert: bool,
    p95_latency: f64,
    history: History<Code>,
}

impl Client {
    pub fn keep_history(self: &Arc<Self>) {
        self.history();
    }

    /// The sampler keeps neither the process nor a dropped client alive.
    fn history(self: &Arc<Self>) -> &Mutex<History<Code>> {
        self.history.get_or_init(|| {
            let client = Arc::downgrade(self);
            runtime::spawn(async move {
                let mut ticks = tokio::time::interval_at((Instant::now() + SAMPLE_EVERY).into(), SAMPLE_EVERY);
                ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
                loop {
                    ticks.tick().await;
                    let Some(client) = client.upgrade().filter(|client| !client.port.is_closed()) else { return };
                    // Read first: events take the history's lock while they hold a provider's.
                    let reading = client.reading();
                    client.history().lock().sample(epoch_millis(Instant::now()), &reading);
                }
            });
            Box::new(Mutex::new(History::starting_from(&self.reading())))
        })
    }

    pub fn snapshot(self: &Arc<Self>) -> Snapshot {
        let (now, status) = (Instant::now(), self.status());
        let history = self.history().lock().clone();
        let monitor = self.monitor.lock();
        let (should_alert, p95_latency) = (monitor.should_alert(now), monitor.percentile(now, 95.0));
        Snapshot { now: epoch_millis(now), status, should_alert, p95_latency, history }
    }

    pub(super) fn note_event(&self, event: &Event) {
        let Some(history) = self.history.get() else { return };
        let (Event::Open { provider, .. }
        | Event::Close { provider }
        | Event::Health { provider, .. }
        | Event::RateLimit { provider, .. }
        | Event::Retry { provider, .. }
        | Event::Failover { from: provider, .. }) = *event
        else {
            if matches!(event, Event::Alert {}) {
                history.lock().note(epoch_millis(Instant::now()), note("alert", None, None), false);
            }
            return;
        };
        let Ok(provider) = self.index_of(provider) else { return };
        let (at, mut history) = (epoch_millis(Instant::now()), history.lock());
        let was_down = history.down_since[provider].is_some();
        let about = |name, error| note(name, Some(provider), error);
        let line = match *event {
            Event::Open { error, .. } => {
                history.down_since[provider].get_or_insert(at);
                about(if was_down { "stillOpen" } else { "open" }, error)
            }
            Event::Close { .. } => {
                history.down_since[provider] = None;
                about("close", None)
            }
            Event::Health { health: HealthState::Unhealthy, .. } if !was_down => about("unhealthy", None),
            Event::Health { health: HealthState::Degraded, .. } if !was_down => about("degraded", None),
            Event::RateLimit { .. } => about("rateLimit", None),
            Event::Retry { error, .. } if error.code != Code::RateLimit => about("retry", Some(error)),
            Event::Failover { to, error, .. } => {
                let line = about("failover", error);
                Note { to: self.index_of(to).ok(), cause: line.cause.or(was_down.then_some(Code::OpenBreaker)), ..line }
            }
            // Health through an outage, recovered health and retries after 429s only repeat the lines around them.
            _ => return,
        };
        let is_change = was_down != history.down_since[provider].is_some();
        history.note(at, line, is_change);
    }

    pub(super) fn note_failure(&self, provider: Option<usize>, outcome: CallOutcome, failure: &Failure) {
        if let Some(history) = self.history.get() {
            let note = note(CallOutcome::NAMES[outcome as usize], provider, Some(failure));
            history.lock().note(epoch_millis(Instant::now()), note, false);
        }
    }
}

fn note(name: &'static str, provider: Option<usize>, error: Option<&Failure>) -> Note<Code> {
    Note { name, provider, to: None, cause: error.map(|error| error.code), status: error.and_then(|it| it.status) }
}
