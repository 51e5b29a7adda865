//! Which events the dashboard lists, and under which heading it counts a call that failed.

use crate::engine::event::Event;
use crate::engine::failure::{Code, Failure};
use crate::monitor::history::{History, Loss, Note};
use crate::monitor::tally::CallOutcome;
use crate::policy::health::HealthState;
use crate::policy::shedding::WaitReason;

/// Model names may come from a client's own users.
const LONGEST_MODEL: usize = 80;

pub fn add_failure(
    history: &mut History<Code>,
    at: u64,
    outcome: CallOutcome,
    provider: Option<usize>,
    error: &Failure,
) {
    let (name, loss) = match outcome {
        CallOutcome::Cache => ("cache", Loss::StoodIn),
        CallOutcome::Fallback => ("fallback", Loss::StoodIn),
        _ if error.code.is_callers() && error.code != Code::Auth => ("invalid", Loss::Invalid),
        // Also one that was shed, or whose time ran out in line.
        _ if error.code.is_rejection() || error.attempts == 0 => ("turnedAway", Loss::TurnedAway),
        _ => ("failure", Loss::Failed),
    };
    history.count(loss);
    let waited_for = error.waited_for.filter(|_| error.attempts == 0);
    history.note(at, Note { waited_for, ..note(name, provider, Some(error)) }, false);
}

pub fn add_event(history: &mut History<Code>, at: u64, event: &Event, index_of: impl Fn(&str) -> Option<usize>) {
    let line = match *event {
        Event::Alert { .. } => note("alert", None, None),
        Event::Redis { connected, .. } => note(if connected { "redisUp" } else { "redisDown" }, None, None),
        Event::Open { provider, model, error } => {
            let Some(provider) = index_of(provider) else { return };
            let is_new = history.outages.begin(at, provider, model);
            let line = note(if is_new { "open" } else { "stillOpen" }, Some(provider), error);
            return history.note(at, of_model(line, model), is_new);
        }
        Event::Close { provider, model } => {
            let Some(provider) = index_of(provider) else { return };
            history.outages.end(provider, model);
            history.noted_health[provider] = HealthState::Healthy;
            return history.note(at, of_model(note("close", Some(provider), None), model), true);
        }
        Event::Health { provider, health, .. } => {
            let Some(provider) = index_of(provider) else { return };
            return add_health(history, at, provider, health);
        }
        Event::RateLimit { provider, .. } => note("rateLimit", index_of(provider), None),
        // A retry after a 429 would only repeat that line.
        Event::Retry { provider, error, .. } if error.code != Code::RateLimit => {
            note("retry", index_of(provider), Some(error))
        }
        Event::Failover { from, to, error, held_by } => {
            let waited_for = why_unsent(error, held_by);
            Note { to: index_of(to), waited_for, ..note("failover", index_of(from), error) }
        }
        _ => return,
    };
    history.note(at, line, false);
}

fn add_health(history: &mut History<Code>, at: u64, provider: usize, health: HealthState) {
    // The circuit's own lines tell of an outage and its end.
    if history.outages.has_any(provider) {
        return;
    }
    let before = std::mem::replace(&mut history.noted_health[provider], health);
    let name = match (before, health) {
        (_, HealthState::Unhealthy) => "unhealthy",
        (_, HealthState::Degraded) => "degraded",
        (HealthState::Unhealthy | HealthState::Degraded, HealthState::Healthy) => "healthy",
        _ => return,
    };
    history.note(at, note(name, Some(provider), None), [before, health].contains(&HealthState::Unhealthy));
}

/// Why a call has passed over a provider without asking it.
fn why_unsent(error: Option<&Failure>, held_by: Option<WaitReason>) -> Option<WaitReason> {
    match error {
        Some(error) => error.waited_for.filter(|_| error.status.is_none()),
        None => held_by,
    }
}

fn note(name: &'static str, provider: Option<usize>, error: Option<&Failure>) -> Note<Code> {
    let (cause, status) = (error.map(|error| error.code), error.and_then(|error| error.status));
    Note { name, provider, model: None, to: None, cause, status, waited_for: None }
}

fn of_model(note: Note<Code>, model: Option<&str>) -> Note<Code> {
    Note { model: model.map(|model| model.chars().take(LONGEST_MODEL).collect()), ..note }
}
