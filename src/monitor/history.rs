//! An operator opens the dashboard after the trouble began, so the last minutes are kept here and not in the page.

use std::collections::VecDeque;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;

use super::reading::Reading;
use super::tally::{AttemptResult, CallOutcome, Histogram, Tally};
use crate::policy::breaker::CircuitState;

pub const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const MOST_SAMPLES: usize = 300;
const MOST_NOTES: usize = 100;
/// Repeats share a line for this long, so that a storm of 429s does not push the cause off the list.
const REPEATS_WITHIN_MILLIS: u64 = 30_000;

/// Columns of one value a sample, the oldest first.
#[derive(Clone, Default, Serialize)]
struct Columns(IndexMap<&'static str, VecDeque<Option<f32>>>);

impl Columns {
    fn push<const N: usize>(&mut self, row: [(&'static str, Option<f64>); N]) {
        for (name, value) in row {
            push_bounded(self.0.entry(name).or_default(), value.map(|value| value as f32), MOST_SAMPLES);
        }
    }
}

/// An event, without any text that a caller or a provider wrote.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Note<Cause> {
    pub name: &'static str,
    pub provider: Option<usize>,
    /// Where a failover went.
    pub to: Option<usize>,
    pub cause: Option<Cause>,
    pub status: Option<u16>,
}

#[derive(Clone, Serialize)]
struct Line<Cause> {
    #[serde(flatten)]
    note: Note<Cause>,
    first: u64,
    last: u64,
    count: u64,
}

/// Times are as `Date.now()` gives them.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History<Cause> {
    times: VecDeque<u64>,
    calls: Columns,
    providers: Vec<Columns>,
    events: VecDeque<Line<Cause>>,
    /// By provider: when its circuit left the closed state. The circuit's own time starts again with every trial.
    pub down_since: Vec<Option<u64>>,
    #[serde(skip)]
    before: Totals,
}

#[derive(Clone)]
struct Totals {
    calls: [u64; CallOutcome::NAMES.len()],
    providers: Vec<(Tally, Option<f64>)>,
}

impl Totals {
    fn of(reading: &Reading) -> Self {
        let tallies = || reading.providers.iter().map(|(_, tally)| tally).chain(&reading.unassigned);
        Self {
            calls: std::array::from_fn(|outcome| tallies().map(|tally| tally.calls[outcome]).sum()),
            providers: reading.providers.iter().map(|(status, tally)| (tally.clone(), status.usage.cost)).collect(),
        }
    }
}

impl<Cause: PartialEq> History<Cause> {
    pub fn starting_from(reading: &Reading) -> Self {
        let providers = vec![Columns::default(); reading.providers.len()];
        let statuses = reading.providers.iter().map(|(status, _)| status);
        Self {
            times: VecDeque::new(),
            calls: Columns::default(),
            providers,
            events: VecDeque::new(),
            down_since: statuses.map(|it| (it.state != CircuitState::Closed).then_some(it.since)).collect(),
            before: Totals::of(reading),
        }
    }

    /// Adds what has happened since the last reading.
    pub fn sample(&mut self, at: u64, reading: &Reading) {
        use {AttemptResult as Attempt, CallOutcome as Call};
        let before = std::mem::replace(&mut self.before, Totals::of(reading));
        push_bounded(&mut self.times, at, MOST_SAMPLES);
        let calls = |outcomes: [Call; 2]| gain(&self.before.calls, &before.calls, outcomes.map(|it| it as usize));
        self.calls.push([
            ("answered", gain(&self.before.calls, &before.calls, [Call::Success as usize])),
            ("stoodIn", calls([Call::Cache, Call::Fallback])),
            ("failed", calls([Call::Failure, Call::Rejected])),
        ]);

        let providers = self.providers.iter_mut().zip(&reading.providers).zip(&before.providers);
        for ((columns, (status, now)), (then, cost)) in providers {
            let attempts =
                |results: &[Attempt]| gain(&now.attempts, &then.attempts, results.iter().map(|&it| it as usize));
            let faults =
                [Attempt::ServerError, Attempt::NetworkError, Attempt::Timeout, Attempt::Denied, Attempt::BadRequest];
            columns.push([
                ("answered", attempts(&[Attempt::Success])),
                ("rateLimited", attempts(&[Attempt::RateLimited])),
                ("failed", attempts(&faults)),
                ("limit", status.limits.rpm.map(|rpm| rpm / 60.0)),
                ("queued", Some(status.queued.into())),
                ("latency", mean_millis(&now.attempt_duration, &then.attempt_duration)),
                ("wait", mean_millis(&now.queue_wait, &then.queue_wait)),
                ("cost", status.usage.cost.zip(*cost).map(|(now, then)| now - then)),
                // Also if it has closed again since.
                (
                    "open",
                    Some(f64::from(status.state != CircuitState::Closed || now.circuit_opens > then.circuit_opens)),
                ),
            ]);
        }
    }

    /// A change of state always gets a line of its own; anything else may join a recent line like it.
    pub fn note(&mut self, at: u64, note: Note<Cause>, is_change: bool) {
        let recent = self.events.iter_mut().rev().take_while(|line| at < line.first + REPEATS_WITHIN_MILLIS);
        match recent.filter(|_| !is_change).find(|line| line.note == note) {
            Some(line) => (line.last, line.count) = (at, line.count + 1),
            None => push_bounded(&mut self.events, Line { note, first: at, last: at, count: 1 }, MOST_NOTES),
        }
    }
}

fn gain(now: &[u64], then: &[u64], indexes: impl IntoIterator<Item = usize>) -> Option<f64> {
    Some(indexes.into_iter().map(|index| now[index] - then[index]).sum::<u64>() as f64)
}

fn mean_millis(now: &Histogram, then: &Histogram) -> Option<f64> {
    let count = now.count - then.count;
    (count > 0).then(|| ((now.seconds - then.seconds) * 10_000.0 / count as f64).round() / 10.0)
}

fn push_bounded<T>(list: &mut VecDeque<T>, item: T, most: usize) {
    if list.len() == most {
        list.pop_front();
    }
    list.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(name: &'static str) -> Note<()> {
        Note { name, provider: Some(0), to: None, cause: None, status: None }
    }

    #[test]
    fn it_keeps_five_minutes_of_gains_however_long_it_runs() {
        let mut reading = Reading { unassigned: Some(Tally::default()), ..Reading::default() };
        let mut history = History::starting_from(&reading);
        for second in 1..=1000 {
            reading.unassigned.as_mut().unwrap().calls[CallOutcome::Success as usize] += second;
            history.sample(second * 1000, &reading);
            history.note(second * 1000, note("open"), true);
        }
        assert_eq!((history.times.len(), history.events.len()), (MOST_SAMPLES, MOST_NOTES));
        assert!(history.calls.0["answered"].iter().copied().eq((701..=1000).map(|gain| Some(gain as f32))));
    }

    #[test]
    fn a_storm_takes_one_line_every_half_minute() {
        let mut history = History::starting_from(&Reading::default());
        history.note(0, note("open"), true);
        (0..45_000).for_each(|at| history.note(at, note("rateLimit"), false));
        let lines: Vec<_> = history.events.iter().map(|line| (line.note.name, line.count)).collect();
        assert_eq!(lines, [("open", 1), ("rateLimit", 30_000), ("rateLimit", 15_000)]);
    }
}
