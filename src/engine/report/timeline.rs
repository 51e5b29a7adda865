//! Which events the dashboard lists.

use crate::engine::event::Event;
use crate::engine::failure::{Code, Failure};
use crate::monitor::history::{History, Note};
use crate::policy::health::HealthState;

pub fn note(name: &'static str, provider: Option<usize>, error: Option<&Failure>) -> Note<Code> {
    Note { name, provider, to: None, cause: error.map(|error| error.code), status: error.and_then(|it| it.status) }
}

pub fn add_event(history: &mut History<Code>, at: u64, event: &Event, index_of: impl Fn(&str) -> Option<usize>) {
    let provider = match *event {
        Event::Alert {} => return history.note(at, note("alert", None, None), false),
        Event::Open { provider, .. }
        | Event::Close { provider, .. }
        | Event::Health { provider, .. }
        | Event::RateLimit { provider, .. }
        | Event::Retry { provider, .. }
        | Event::Failover { from: provider, .. } => index_of(provider),
        _ => None,
    };
    let Some(provider) = provider else { return };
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
            Note { to: index_of(to), cause: line.cause.or(was_down.then_some(Code::OpenBreaker)), ..line }
        }
        // Health through an outage, recovered health and retries after 429s only repeat the lines around them.
        _ => return,
    };
    let is_change = was_down != history.down_since[provider].is_some();
    history.note(at, line, is_change);
}
