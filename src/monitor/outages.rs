//! Since when each circuit has been away from the closed state. A circuit's own time starts again with every trial.

use serde::Serialize;

use super::reading::{LaneStatus, Reading};
use crate::policy::breaker::CircuitState;

/// A reading may have been taken just before a circuit opened.
const SETTLED_MILLIS: u64 = 2000;

#[derive(Clone, Serialize)]
struct Outage {
    provider: usize,
    /// As events name it: None for the provider's own model, or for all of them.
    model: Option<String>,
    since: u64,
}

#[derive(Clone, Serialize)]
pub struct Outages(Vec<Outage>);

impl Outages {
    pub fn starting_from(reading: &Reading) -> Self {
        let statuses = reading.providers.iter().map(|(status, _)| status).enumerate();
        let down = statuses.filter(|(_, status)| status.state != CircuitState::Closed);
        Self(down.map(|(provider, status)| Outage { provider, model: None, since: status.since }).collect())
    }

    pub fn has_any(&self, provider: usize) -> bool {
        self.0.iter().any(|outage| outage.provider == provider)
    }

    /// False if it has only opened again, after a trial.
    pub fn begin(&mut self, at: u64, provider: usize, model: Option<&str>) -> bool {
        let is_new = !self.0.iter().any(|outage| outage.is_of(provider, model));
        if is_new {
            self.0.push(Outage { provider, model: model.map(String::from), since: at });
        }
        is_new
    }

    pub fn end(&mut self, provider: usize, model: Option<&str>) {
        self.0.retain(|outage| !outage.is_of(provider, model));
    }

    /// Forgets those that ended with no event of their own: all circuits were closed by hand, or a model was dropped.
    pub fn prune(&mut self, at: u64, reading: &Reading) {
        self.0.retain(|outage| {
            let (status, _) = &reading.providers[outage.provider];
            let is_its = |lane: &&LaneStatus| outage.model.is_none() || lane.model == outage.model;
            let is_lane_down = status.lanes.iter().filter(is_its).any(|lane| lane.state != CircuitState::Closed);
            let is_all_down = outage.model.is_none() && status.state != CircuitState::Closed;
            is_lane_down || is_all_down || at < outage.since + SETTLED_MILLIS
        });
    }
}

impl Outage {
    fn is_of(&self, provider: usize, model: Option<&str>) -> bool {
        self.provider == provider && self.model.as_deref() == model
    }
}
