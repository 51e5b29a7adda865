//! Answers the plan's questions about a call's candidates, and keeps what it finds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::candidate::Candidate;
use super::context::Context;
use super::errors;
use super::long_prompt::{LongPrompt, Outlook, at_stake};
use crate::engine::failure::{Code, Failure};
use crate::engine::lane::{AdmissionRequest, Denial, Permit};
use crate::engine::prompt_caches::Leader;
use crate::policy::failover::{Providers, Room, Strategy};
use crate::policy::limiter::Reason;
use crate::policy::prompt_cache::worth_staying;
use crate::policy::shedding::{WaitReason, worth_waiting};

pub struct Survey<'a> {
    pub context: &'a Context,
    pub candidates: &'a mut [Candidate],
    pub prompt: Option<&'a mut LongPrompt>,
    pub template: AdmissionRequest,
    pub now: Instant,
    pub arrived: Instant,
    pub is_first_attempt: bool,
    pub is_last_resort: bool,
    pub found: Found,
}

#[derive(Default)]
pub struct Found {
    pub permit: Option<Permit>,
    pub lines: Vec<(usize, AdmissionRequest)>,
    pub look_again: Option<Instant>,
    pub is_paused: bool,
    /// A candidate was passed over that would take a call with nowhere else to go.
    pub has_last_resort: bool,
    /// The calls that are caching its prompt. It looks again when they have.
    pub leaders: Vec<Arc<Leader>>,
    pub waits_for_cache: bool,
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
