//! An operator opens the dashboard after the trouble began, so the last minutes are kept here and not in the page.

use std::collections::VecDeque;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;

use super::outages::Outages;
use super::reading::{ProviderStatus, Reading};
use super::tally::{AttemptResult, CallOutcome, Histogram, Tally};
use crate::policy::breaker::CircuitState;
use crate::policy::health::HealthState;
use crate::policy::shedding::WaitReason;

pub const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const MOST_SAMPLES: usize = 300;
const MOST_NOTES: usize = 100;
/// Repeats share a line for this long, so that a storm of 429s does not push the cause off the list.
const REPEATS_WITHIN_MILLIS: u64 = 30_000;

type Row = Vec<(&'static str, Option<f64>)>;

/// Columns of one value a sample, the oldest first.
#[derive(Clone, Default, Serialize)]
struct Columns(IndexMap<&'static str, VecDeque<Option<f32>>>);

impl Columns {
    fn push(&mut self, row: Row) {
        for (name, value) in row {
            push_bounded(self.0.entry(name).or_default(), value.map(|value| value as f32), MOST_SAMPLES);
        }
    }
}

/// An event, without any text that a caller or a provider wrote, but for a model's name.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Note<Cause> {
    pub name: &'static str,
    pub provider: Option<usize>,
    pub model: Option<String>,
    /// Where a failover went.
    pub to: Option<usize>,
    pub cause: Option<Cause>,
    pub status: Option<u16>,
    /// What kept the call from being sent to `provider`.
    pub waited_for: Option<WaitReason>,
}

#[derive(Clone, Serialize)]
struct Line<Cause> {
    #[serde(flatten)]
    note: Note<Cause>,
    first: u64,
    last: u64,
    count: u64,
}

/// How a call has ended that got no answer from a provider.
#[derive(Clone, Copy)]
pub enum Loss {
    /// The cache or the fallback answered.
    StoodIn,
    Failed,
    /// By the client itself.
    TurnedAway,
    /// The caller's own mistake.
    Invalid,
}

/// Times are as `Date.now()` gives them.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History<Cause> {
    times: VecDeque<u64>,
    calls: Columns,
    providers: Vec<Columns>,
    events: VecDeque<Line<Cause>>,
    pub outages: Outages,
    /// By provider: since when requests have been out with no word from it. Health shows a hang only much later.
    quiet_since: Vec<Option<u64>>,
    /// By provider: what the list of events says of it.
    #[serde(skip)]
    pub noted_health: Vec<HealthState>,
    /// By `Loss`, since the last sample.
    #[serde(skip)]
    losses: [u32; 4],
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
        let providers = reading.providers.len();
        Self {
            times: VecDeque::new(),
            calls: Columns::default(),
            providers: vec![Columns::default(); providers],
            events: VecDeque::new(),
            outages: Outages::starting_from(reading),
            quiet_since: vec![None; providers],
            noted_health: reading.providers.iter().map(|(status, _)| status.health).collect(),
            losses: Default::default(),
            before: Totals::of(reading),
        }
    }

    pub fn count(&mut self, loss: Loss) {
        self.losses[loss as usize] += 1;
    }

    /// Adds what has happened since the last reading.
    pub fn sample(&mut self, at: u64, reading: &Reading) {
        let before = std::mem::replace(&mut self.before, Totals::of(reading));
        push_bounded(&mut self.times, at, MOST_SAMPLES);
        self.outages.prune(at, reading);

        let calls = |outcome: CallOutcome| gain(&self.before.calls, &before.calls, [outcome as usize]);
        let losses = std::mem::take(&mut self.losses);
        let lost = |loss: Loss| Some(f64::from(losses[loss as usize]));
        self.calls.push(vec![
            ("answered", calls(CallOutcome::Success)),
            ("stoodIn", lost(Loss::StoodIn)),
            ("failed", lost(Loss::Failed)),
            ("turnedAway", lost(Loss::TurnedAway)),
            ("invalid", lost(Loss::Invalid)),
            ("aborted", calls(CallOutcome::Aborted)),
        ]);

        for (index, ((status, now), (then, cost))) in reading.providers.iter().zip(&before.providers).enumerate() {
            self.providers[index].push(provider_row(status, now, then, *cost));
            let since = self.quiet_since[index].unwrap_or(at);
            self.quiet_since[index] = is_quiet(status, now, then).then_some(since);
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

fn provider_row(status: &ProviderStatus, now: &Tally, then: &Tally, cost_then: Option<f64>) -> Row {
    use AttemptResult::{BadRequest, Denied, NetworkError, RateLimited, ServerError, Success, Timeout};
    let attempts =
        |results: &[AttemptResult]| gain(&now.attempts, &then.attempts, results.iter().map(|&it| it as usize));
    // Each model has a limit of its own, and the bars are of all models.
    let limit = status.limits.rpm.filter(|_| status.lanes.len() <= 1).map(|rpm| rpm / 60.0);
    let has_opened = now.circuit_opens > then.circuit_opens && status.lanes.len() <= 1;
    let is_down = status.state == CircuitState::Open || status.health == HealthState::Unhealthy || has_opened;
    vec![
        ("answered", attempts(&[Success])),
        ("rateLimited", attempts(&[RateLimited])),
        ("failed", attempts(&[ServerError, NetworkError, Timeout, Denied])),
        ("invalid", attempts(&[BadRequest])),
        ("failovers", Some((now.failovers - then.failovers) as f64)),
        ("limit", limit),
        ("queued", Some(status.queued.into())),
        ("inFlight", Some(status.in_flight.into())),
        ("streaming", Some(now.open_streams.into())),
        ("latency", mean_millis(&now.attempt_duration, &then.attempt_duration)),
        ("wait", mean_millis(&now.queue_wait, &then.queue_wait)),
        ("cost", status.usage.cost.zip(cost_then).map(|(now, then)| now - then)),
        ("down", Some(f64::from(is_down))),
    ]
}

/// Callers who give up, or time out, leave a hung provider with nothing in flight. It is no less quiet for that.
fn is_quiet(status: &ProviderStatus, now: &Tally, then: &Tally) -> bool {
    let unanswered = |tally: &Tally| {
        tally.attempts[AttemptResult::Cancelled as usize] + tally.attempts[AttemptResult::Timeout as usize]
    };
    let heard = |tally: &Tally| tally.attempts.iter().sum::<u64>() - unanswered(tally) + tally.first_chunk.count;
    let is_asked = status.in_flight > now.open_streams || unanswered(now) > unanswered(then);
    is_asked && heard(now) == heard(then)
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
        Note { name, provider: Some(0), model: None, to: None, cause: None, status: None, waited_for: None }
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
