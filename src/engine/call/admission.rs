//! Finds the provider that can take the next attempt, and waits for it: for a backoff, a circuit, a lane.

use std::time::Instant;

use super::affordable::rule_out_spent;
use super::context::Context;
use super::errors;
use super::state::Call;
use super::survey::{Found, Survey};
use crate::engine::failure::{Code, Outcome};
use crate::engine::lane::{AdmissionRequest, Occupant, Permit, Wait, Woken};
use crate::engine::provider::CircuitGuard;
use crate::engine::runtime::now;
use crate::engine::waiter::{Position, WaitList};
use crate::policy::failover::Action;
use crate::policy::limiter::Reason;
use crate::policy::shedding::{Patience, WaitReason};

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
        if call.budgeting.is_some() {
            rule_out_spent(call);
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
                let last_error = call.candidates[call.plan.current].failure.as_ref().map(|failure| failure.code);
                let reason = match until {
                    _ if found.waits_for_cache => WaitReason::PromptCache,
                    Some(_) if last_error == Some(Code::RateLimit) => WaitReason::Lane(Reason::Pause),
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
