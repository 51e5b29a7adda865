//! Finds the provider that can take the next attempt, and waits for it: for a backoff, a circuit, a lane.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::candidate::Candidate;
use super::context::Context;
use super::errors;
use super::long_prompt::{LongPrompt, Outlook, at_stake};
use super::state::Call;
use crate::engine::failure::{Code, Failure, Outcome};
use crate::engine::lane::{AdmissionRequest, Denial, Occupant, Permit, Wait, Woken};
use crate::engine::prompt_caches::Leader;
use crate::engine::provider::CircuitGuard;
use crate::engine::runtime::now;
use crate::engine::waiter::{Position, WaitList};
use crate::policy::failover::{Action, Providers, Room, Strategy};
use crate::policy::limiter::Reason;
use crate::policy::prompt_cache::worth_staying;
use crate::policy::shedding::{Patience, WaitReason, worth_waiting};

/// All that an attempt needs to be sent.
pub struct Admitted {
    pub candidate: usize,
    pub permit: Permit,
    pub circuit: CircuitGuard,
}

/// What lives across its `await` is most of what a waiting call costs.
pub async fn admit(call: &mut Call) -> Outcome<Box<Admitted>> {
    let arrived = now();
    let mut has_room = call.plan.attempts > 0;
    loop {
        let waiting = match look(call, arrived, has_room)? {
            Next::Go(admitted) => return Ok(admitted),
            Next::Wait(waiting) => waiting,
        };
        has_room = true;
        let client = call.context.client.clone();
        let _listed = Listed::new(&client.services.waiting, call.context.position, &waiting.wait);
        waiting.wait.until(waiting.until).await;
        if let Some(admitted) = wake(call, &waiting)? {
            return Ok(admitted);
        }
    }
}

enum Next {
    Go(Box<Admitted>),
    Wait(Waiting),
}

struct Waiting {
    wait: Wait,
    since: Instant,
    until: Instant,
    /// Unless it stands in a line for any other reason than a prompt cache.
    reason: WaitReason,
    is_last_resort: bool,
}

/// `arrived` is when this wait for an attempt began. A call that `has_room` in the queue is not refused it later.
fn look(call: &mut Call, arrived: Instant, has_room: bool) -> Outcome<Next> {
    let mut is_last_resort = false;
    loop {
        let now = now();
        ensure_running(call, now)?;
        let patience = call.patience(now);
        let Call { context, plan, candidates, prompt, .. } = call;
        let mut survey = Survey {
            template: admission_request(context, patience, candidates.len() > 1),
            is_first_attempt: plan.attempts == 0,
            context,
            candidates,
            prompt: prompt.as_deref_mut(),
            now,
            arrived,
            is_last_resort,
            found: Found::default(),
        };
        let action =
            plan.next(context.rules(), now, patience.waits_until, &mut survey, &mut *context.client.rng.lock());
        let found = survey.found;
        if let Some(prompt) = prompt {
            prompt.claims.retain(|index| match action {
                Action::Send(candidate) => candidate == index,
                _ => found.lines.iter().any(|&(candidate, _)| candidate == index),
            });
        }
        let is_idle = found.lines.is_empty()
            && !found.waits_for_cache
            && matches!(action, Action::GiveUp | Action::Wait { until: None });
        if is_idle && found.has_last_resort && !is_last_resort && !context.has_fallback() {
            is_last_resort = true;
            continue;
        }
        match action {
            Action::Send(candidate) => {
                let admitted = found.permit.and_then(|permit| clear(call, candidate, permit, now, is_last_resort));
                if let Some(admitted) = admitted {
                    return Ok(Next::Go(admitted));
                }
            }
            Action::Retry { candidate, delay } => call.announce_retry(candidate, delay),
            Action::Wait { until } if now < patience.waits_until => {
                let wait = line_up(call, &found.lines, has_room)?;
                if let Some(batch) = call.context.given.batch.as_ref().filter(|_| is_idle || found.is_paused) {
                    batch.set_back(now, if is_idle { Code::OpenBreaker } else { Code::RateLimit });
                }
                for leader in &found.leaders {
                    leader.followers.add(call.context.position, wait.waiter.clone());
                }
                let reason = match until {
                    _ if found.waits_for_cache => WaitReason::PromptCache,
                    Some(_) => WaitReason::Backoff,
                    None => WaitReason::Circuit,
                };
                let latest = patience.waits_until.min(patience.deadline);
                let until = [until, found.look_again].into_iter().flatten().fold(latest, Instant::min);
                return Ok(Next::Wait(Waiting { wait, since: now, until, reason, is_last_resort }));
            }
            Action::Wait { .. } | Action::GiveUp => return Err(errors::give_up(call, now)),
        }
    }
}

pub fn line_up(call: &Call, lines: &[(usize, AdmissionRequest)], has_room: bool) -> Outcome<Wait> {
    let Call { context, plan, candidates, .. } = call;
    let occupant = match &context.given.batch {
        Some(_) => Occupant::BatchItem,
        None if plan.attempts > 0 => Occupant::Sent,
        None => Occupant::Unsent,
    };
    let bounds = (occupant == Occupant::Unsent && !has_room).then_some(context.config().queue);
    let first = &candidates[lines.first().map_or(plan.current, |&(candidate, _)| candidate)];
    let mut wait = Wait::new(context.position);
    if !wait.occupy(first.lane(context).clone(), occupant, context.given.request.size(), context.weight(), bounds) {
        return Err(errors::queue_full(context, first));
    }
    for &(candidate, request) in lines {
        wait.join(candidate, candidates[candidate].lane(context).clone(), request);
    }
    Ok(wait)
}

fn wake(call: &mut Call, waiting: &Waiting) -> Outcome<Option<Box<Admitted>>> {
    let (now, held_by) = (now(), waiting.wait.held_by());
    let reason = held_by.filter(|_| waiting.reason != WaitReason::PromptCache).map_or(waiting.reason, WaitReason::Lane);
    call.record.add_wait(reason, now - waiting.since, held_by.is_some());
    ensure_running(call, now)?;
    match waiting.wait.end() {
        Woken::Granted { candidate, permit } => {
            if let Some(prompt) = &mut call.prompt {
                prompt.claims.retain(|index| index == candidate);
            }
            return Ok(clear(call, candidate, permit, now, waiting.is_last_resort));
        }
        Woken::Shed { candidate, shed } => {
            call.plan.rule_out(candidate);
            errors::note_shed(&mut call.candidates[candidate], shed);
        }
        Woken::Evicted => return Err(errors::queue_full(&call.context, &call.candidates[call.plan.current])),
        Woken::LookAgain => {
            for (index, candidate) in call.candidates.iter().enumerate() {
                if candidate.failure.is_some() && candidate.lane(&call.context).was_reset_since(waiting.since) {
                    call.plan.end_pause(index);
                }
            }
        }
    }
    Ok(None)
}

pub fn ensure_running(call: &Call, now: Instant) -> Outcome<()> {
    if let Some(batch) = &call.context.given.batch {
        batch.ensure_running()?;
    }
    if now >= call.context.deadline { Err(errors::out_of_time(call, now)) } else { Ok(()) }
}

/// None if the circuit has changed since it was looked at.
pub fn clear(call: &Call, index: usize, permit: Permit, now: Instant, is_last_resort: bool) -> Option<Box<Admitted>> {
    let (context, candidate) = (&call.context, &call.candidates[index]);
    let (route, observer) = (candidate.route(context), &context.given.observer);
    let circuit = CircuitGuard::admit(&candidate.provider, route, observer, now, is_last_resort)?;
    Some(Box::new(Admitted { candidate: index, permit, circuit }))
}

/// For any of the call's lanes, once its `cost` there is filled in.
pub fn admission_request(context: &Context, patience: Patience, has_other_lanes: bool) -> AdmissionRequest {
    AdmissionRequest {
        gap: context.config().spacing.gap(&mut *context.client.rng.lock()),
        is_stream: context.given.request.is_stream(),
        has_other_lanes,
        weight: context.weight(),
        ..AdmissionRequest::new(context.position, Default::default(), patience)
    }
}

/// Answers the plan's questions about the candidates, and keeps what it finds.
struct Survey<'a> {
    context: &'a Context,
    candidates: &'a mut [Candidate],
    prompt: Option<&'a mut LongPrompt>,
    template: AdmissionRequest,
    now: Instant,
    arrived: Instant,
    is_first_attempt: bool,
    is_last_resort: bool,
    found: Found,
}

#[derive(Default)]
struct Found {
    permit: Option<Permit>,
    lines: Vec<(usize, AdmissionRequest)>,
    look_again: Option<Instant>,
    is_paused: bool,
    /// A candidate was passed over that would take a call with nowhere else to go.
    has_last_resort: bool,
    /// The calls that are caching its prompt. It looks again when they have.
    leaders: Vec<Arc<Leader>>,
    waits_for_cache: bool,
}

impl Found {
    fn look_again_at(&mut self, at: Instant) {
        self.look_again = Some(self.look_again.map_or(at, |sooner| sooner.min(at)));
    }

    fn wait_for_cache(&mut self, until: Instant, room: Room) -> Room {
        self.waits_for_cache = true;
        self.look_again_at(until);
        room
    }
}

impl Survey<'_> {
    /// Until when the call waits for this candidate alone, if that has its session's prompt.
    fn stays_until(&self, index: usize) -> Option<Instant> {
        let (context, candidate, patience) = (self.context, &self.candidates[index], self.template.patience);
        let is_home = index == 0 && self.template.has_other_lanes;
        let (lost, prompt) = is_home.then(|| at_stake(context, candidate, self.prompt.as_deref()))??;
        let latency = candidate.lane(context).latency(self.template.is_stream);
        let worth = worth_staying(lost, prompt, latency.map(|latency| latency.median));
        (worth > worth_waiting(latency)).then(|| (patience.started + worth).min(patience.halfway(latency)))
    }
}

impl Providers for Survey<'_> {
    fn admits(&mut self, index: usize) -> bool {
        let (context, candidate) = (self.context, &self.candidates[index]);
        let state = candidate.route(context).state.lock();
        let (admits, is_silent) = (state.admits(self.is_last_resort), state.silence.is_silent());
        self.found.has_last_resort |= !admits && state.admits(true);
        let wants_question = is_silent && state.silence.may_ask(self.now);
        drop(state);
        if wants_question
            && !context.given.request.is_pinned()
            && (context.given.batch.is_none() || self.candidates.len() > 1)
        {
            candidate.probe(context, candidate.tolerance(context)).ask_if_silent();
        }
        if !admits {
            self.candidates[index].held_by = Some(WaitReason::Circuit);
        }
        admits
    }

    fn room(&mut self, index: usize, needs_retry_budget: bool) -> Room {
        let (context, candidate) = (self.context, &mut self.candidates[index]);
        let outlook = self.prompt.as_mut().map(|prompt| prompt.outlook(context, candidate, index, self.now));
        let Outlook { uncounted, leader, defers_until } = outlook.unwrap_or_default();
        let follows_until = leader.as_ref().map(|_| self.template.patience.halfway(None)).filter(|&at| self.now < at);
        self.found.leaders.extend(leader);
        if let Some((cached, latest)) = defers_until.zip(follows_until) {
            return self.found.wait_for_cache(cached.min(latest), Room::Later);
        }
        let mut request = AdmissionRequest {
            cost: candidate.cost_without(context, uncounted),
            is_first_attempt: self.is_first_attempt || candidate.failure.is_none(),
            refusals: candidate.history().and_then(|history| history.streak).map_or(0, |streak| streak.length()),
            // A half-open circuit lets only one through in any case.
            needs_retry_budget: needs_retry_budget && !candidate.route(context).state.lock().breaker.is_half_open(),
            ..self.template
        };
        let held = match Permit::try_take(candidate.lane(context), self.now, &mut request) {
            Ok(permit) => {
                self.found.permit = Some(permit);
                return Room::Now;
            }
            Err(Denial::Held(held)) => held,
            Err(Denial::Shed(shed)) => {
                // The line is long in tokens that will not count once the leader is answered.
                let may_be_tokens =
                    matches!(shed.reason, WaitReason::Lane(Reason::Tokens | Reason::GivenTokens | Reason::Ramp));
                if let Some(latest) = follows_until.filter(|_| may_be_tokens) {
                    return self.found.wait_for_cache(latest, Room::Later);
                }
                errors::note_shed(candidate, shed);
                return Room::Never;
            }
            Err(Denial::NeverFits) => {
                let what = "has a limits.tpm of fewer tokens a minute than this one request needs";
                candidate.failure = Some(Failure::at(candidate.provider.name(), Code::BadRequest, what));
                return Room::Never;
            }
        };
        candidate.held_by = Some(held.reason);

        let is_peer = |other: usize| self.candidates[other].provider.is_peer_of(&self.candidates[index].provider);
        let could_spill = !(0..self.candidates.len()).all(is_peer) && context.rules().strategy == Strategy::OnError;
        let is_first_pool = self.found.lines.iter().all(|&(other, _)| is_peer(other));
        let stays_until = self.arrived + held.worth_waiting;
        let is_ramp = held.reason == WaitReason::Lane(Reason::Ramp);
        let is_soon =
            held.expected_wait.is_some_and(|wait| self.now + wait.max(Duration::from_millis(1)) < stays_until);
        // Beside a first provider that is full, a short wait here is no reason to pass over a third.
        let stays = could_spill && (is_ramp || (is_soon && is_first_pool));
        let in_line_until = self.now + held.expected_wait.unwrap_or_default();
        if let Some(until) = self.stays_until(index).filter(|&until| in_line_until < until) {
            self.found.lines.push((index, request));
            // A wait that any call would make is not put down to the cache.
            self.found.waits_for_cache |= !stays;
            self.found.look_again_at(until);
            return Room::Reserved;
        }
        request.only_for_ramp = stays && is_ramp;
        let look_again = if stays && !is_ramp { stays_until.min(held.latest_send) } else { held.latest_send };
        self.found.look_again_at(look_again);
        self.found.is_paused |= held.reason == WaitReason::Lane(Reason::Pause);
        self.found.lines.push((index, request));
        if stays { Room::Soon } else { Room::Later }
    }

    fn is_worth_waiting_for(&mut self, index: usize, at: Instant) -> bool {
        self.stays_until(index).is_some_and(|until| at < until)
    }
}

/// Keeps a call on its client's wait list.
pub struct Listed<'a> {
    list: &'a WaitList,
    position: Position,
}

impl<'a> Listed<'a> {
    pub fn new(list: &'a WaitList, position: Position, wait: &Wait) -> Self {
        list.add(position, wait.waiter.clone());
        Self { list, position }
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.list.remove(self.position);
    }
}
