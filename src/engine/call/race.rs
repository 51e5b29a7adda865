//! Attempts in flight: one, or two while a slow one is hedged or its provider has gone silent. The loser is dropped,
//! which closes its connection.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::admission::{admission_request, clear};
use super::launch::{InFlight, Sent, launch};
use super::state::Call;
use super::verdict;
use crate::engine::attempt::{AttemptError, Response};
use crate::engine::config::FOREVER;
use crate::engine::failure::Outcome;
use crate::engine::lane::{AdmissionRequest, Permit, Wait};
use crate::engine::runtime::{now, sleep_until};
use crate::policy::breaker::CircuitState;
use crate::policy::failover::Blame;
use crate::policy::hedge::learned_delay;
use crate::policy::shedding::Patience;

/// How often, at most, an attempt that could not be hedged looks again.
const HEDGE_RECHECK: Duration = Duration::from_millis(25);
/// The same while a question is out, or no backup can take a stuck call.
const SILENCE_RECHECK: Duration = Duration::from_millis(100);

/// The second attempt.
enum Rival {
    None,
    /// A stuck call waits for its turn at this candidate.
    InLine(usize, BoxFuture<'static, Option<Permit>>),
    InFlight(Box<InFlight>),
}

enum RivalNews {
    Turn(usize, Option<Permit>),
    Ended(Result<Response, AttemptError>),
}

impl Rival {
    async fn news(&mut self) -> RivalNews {
        match self {
            Self::None => std::future::pending().await,
            Self::InLine(candidate, turn) => RivalNews::Turn(*candidate, turn.await),
            Self::InFlight(attempt) => RivalNews::Ended((&mut attempt.response).await),
        }
    }
}

/// The first response. None if all in flight have failed, and the plan has heard of that.
pub async fn race(call: &mut Call, mut first: InFlight) -> Outcome<Option<(Sent, Response)>> {
    let mut rival = Rival::None;
    let mut watch = Watch::new(call);
    let mut look_at = watch.next_look(call, &first.sent, first.sent.at);
    loop {
        let (result, is_rival) = tokio::select! {
            biased;
            result = &mut first.response => (result, false),
            news = rival.news() => match news {
                RivalNews::Ended(result) => (result, true),
                RivalNews::Turn(candidate, permit) => {
                    rival = Box::pin(send_rival(call, candidate, permit)).await;
                    look_at = matches!(rival, Rival::None).then(|| recheck(&first.sent, now(), SILENCE_RECHECK));
                    continue;
                }
            },
            () = sleep_until(look_at) => {
                rival = Box::pin(watch.look(call, &first.sent)).await;
                look_at = watch.next_look(call, &first.sent, now()).filter(|_| matches!(rival, Rival::None));
                continue;
            }
        };
        let (ended, other) = match std::mem::replace(&mut rival, Rival::None) {
            Rival::InFlight(rival) if is_rival => (rival.sent, Some(first)),
            Rival::InFlight(rival) => (first.sent, Some(*rival)),
            Rival::None | Rival::InLine(..) => (first.sent, None),
        };
        match (result, other) {
            (Ok(response), mut other) => {
                if let Some(loser) = &mut other {
                    call.record.pay(loser.sent.bill.settle(None));
                }
                if let Some(loser) = other.filter(|_| is_rival && !watch.is_stuck) {
                    outrun(call, loser.sent, ended.candidate);
                }
                return Ok(Some((ended, response)));
            }
            (Err(error), other) => {
                Box::pin(verdict::judge(call, ended, error)).await?;
                let Some(other) = other else { return Ok(None) };
                first = other;
                // A stuck call tries another backup, or the same one again.
                watch.hedges = false;
                look_at = (watch.is_stuck && is_rival).then(|| recheck(&first.sent, now(), SILENCE_RECHECK));
            }
        }
    }
}

/// When and why an attempt gets a rival.
struct Watch {
    hedges: bool,
    minds_silence: bool,
    /// Its provider has gone silent. It stays so, since one that comes back may well have lost the request.
    is_stuck: bool,
}

impl Watch {
    fn new(call: &Call) -> Self {
        let context = &call.context;
        let may_repeat =
            !context.given.request.is_pinned() && context.recall.as_ref().is_none_or(|it| !it.names_unknown);
        let has_elsewhere = call.candidates.len() > 1 || context.has_fallback();
        Self {
            hedges: may_repeat && !context.is_single_file() && context.config().hedge.is_some(),
            minds_silence: may_repeat && has_elsewhere,
            is_stuck: false,
        }
    }

    fn next_look(&self, call: &Call, slow: &Sent, now: Instant) -> Option<Instant> {
        let hedge_at = self.hedges.then(|| {
            let due = hedge_delay(call, slow).map(|delay| slow.at + delay);
            due.filter(|&due| due > now || now == slow.at).unwrap_or_else(|| recheck(slow, now, HEDGE_RECHECK))
        });
        let question_at = self.minds_silence.then(|| match self.is_stuck {
            true => recheck(slow, now, SILENCE_RECHECK),
            false => question_at(call, slow).max(now + SILENCE_RECHECK),
        });
        hedge_at.into_iter().chain(question_at).min()
    }

    async fn look(&mut self, call: &mut Call, slow: &Sent) -> Rival {
        let now = now();
        if self.minds_silence {
            let (context, candidate) = (&call.context, &call.candidates[slow.candidate]);
            self.is_stuck |= candidate.route(context).state.lock().silence.is_silent();
            if now >= question_at(call, slow) {
                candidate.probe(context, candidate.tolerance(context)).ask_if_silent();
            }
        }
        if self.is_stuck {
            return rescue(call, slow, now).await;
        }
        let is_due = self.hedges && hedge_delay(call, slow).is_some_and(|delay| now >= slow.at + delay);
        if is_due { hedge(call, slow, now).await } else { Rival::None }
    }
}

fn recheck(slow: &Sent, now: Instant, least: Duration) -> Instant {
    now + least.max((now - slow.at) / 8)
}

fn question_at(call: &Call, slow: &Sent) -> Instant {
    let candidate = &call.candidates[slow.candidate];
    let tolerance = candidate.tolerance(&call.context);
    candidate.route(&call.context).state.lock().silence.question_at(slow.at, tolerance)
}

fn hedge_delay(call: &Call, slow: &Sent) -> Option<Duration> {
    let is_stream = call.context.given.request.is_stream();
    call.context.config().hedge?.after.or_else(|| learned_delay(slow.permit.lane.latency(is_stream)))
}

/// A hedge never waits in line: it would take the turn of a call that has not been sent at all.
async fn hedge(call: &mut Call, slow: &Sent, now: Instant) -> Rival {
    let is_free =
        call.candidates[slow.candidate].route(&call.context).state.lock().breaker.state() != CircuitState::Closed;
    if !is_free && !call.context.client.hedge_budget.lock().allows() {
        return Rival::None;
    }
    let mut targets = backups(call, slow);
    targets.extend((!is_free).then_some(slow.candidate));
    let rival = send_to_any(call, &targets, now).await;
    if !is_free && matches!(rival, Rival::InFlight(_)) {
        call.context.client.hedge_budget.lock().withdraw();
    }
    rival
}

/// A stuck call does wait its turn at a backup, as it has no other hope.
async fn rescue(call: &mut Call, slow: &Sent, now: Instant) -> Rival {
    let targets = backups(call, slow);
    match (send_to_any(call, &targets, now).await, targets.first()) {
        (Rival::None, Some(&first)) => {
            let lane = call.candidates[first].lane(&call.context).clone();
            Rival::InLine(first, Wait::for_permit(lane, rival_request(call, first, now + FOREVER)).boxed())
        }
        (rival, _) => rival,
    }
}

/// The other candidates that the call may go to at no cost in retries, and that are well.
fn backups(call: &Call, slow: &Sent) -> Vec<usize> {
    let is_well = |index: usize| {
        let state = call.candidates[index].route(&call.context).state.lock();
        state.breaker.state() == CircuitState::Closed && !state.silence.is_silent()
    };
    (0..call.candidates.len())
        .filter(|&index| index != slow.candidate && call.plan.is_free(index, now()) && is_well(index))
        .collect()
}

async fn send_to_any(call: &mut Call, targets: &[usize], now: Instant) -> Rival {
    for &index in targets {
        let permit =
            Permit::try_take(call.candidates[index].lane(&call.context), now, &mut rival_request(call, index, now));
        if let rival @ Rival::InFlight(_) = send_rival(call, index, permit.ok()).await {
            return rival;
        }
    }
    Rival::None
}

fn rival_request(call: &Call, index: usize, waits_until: Instant) -> AdmissionRequest {
    let patience = Patience { waits_until, ..call.patience(now()) };
    AdmissionRequest {
        cost: call.candidates[index].cost(&call.context),
        ..admission_request(&call.context, patience, false)
    }
}

async fn send_rival(call: &mut Call, index: usize, permit: Option<Permit>) -> Rival {
    let Some(admitted) = permit.and_then(|permit| clear(call, index, permit, now(), false)) else { return Rival::None };
    launch(call, *admitted, true).await.map_or(Rival::None, |attempt| Rival::InFlight(Box::new(attempt)))
}

/// A hedge that wins elsewhere counts against the provider that hung.
fn outrun(call: &mut Call, loser: Sent, winner: usize) {
    let waited = now() - loser.at;
    loser.permit.outrun();
    if loser.candidate != winner {
        let (given, endpoint) = (&call.context.given, &call.candidates[loser.candidate].provider.endpoint);
        let error = AttemptError::TimedOut { limit: waited, was_frozen: false };
        let failure = error.describe(endpoint, &given.options.headers, &given.request);
        verdict::charge(call, loser.candidate, loser.circuit, Blame::Fault, failure, waited);
    }
}
