//! The error of a call that no provider is left for.

use std::time::Instant;

use super::candidate::Candidate;
use super::context::Context;
use super::state::Call;
use crate::engine::failure::{Code, Failure};
use crate::engine::wait_wording::wording;
use crate::engine::waiter::Shed;
use crate::monitor::millis;
use crate::policy::limiter::Reason;
use crate::policy::shedding::WaitReason;

/// The preferred provider's last. One that cannot take such a request gives way, so that another's outage is not
/// blamed on the caller.
pub fn give_up(call: &Call, now: Instant) -> Box<Failure> {
    let Call { context, plan, candidates, .. } = call;
    let from = |first| std::iter::once(first).chain((0..candidates.len()).filter(move |&index| index != first));
    let can_take = |&index: &usize| candidates[index].failure.as_ref().is_none_or(|it| it.code != Code::Invalid);
    let first = from(plan.preferred).find(can_take).unwrap_or(plan.preferred);
    let last_errors = from(first).filter_map(|index| {
        let failure = candidates[index].failure.as_deref()?;
        Some(Failure { exhausted: plan.is_exhausted(context.rules(), index), ..failure.clone() })
    });
    let errors: Vec<Failure> = last_errors.collect();
    let is_shut_out = candidates[first].failure.is_none();
    let mut failure = match errors.iter().find(|error| !(is_shut_out && error.is_callers())) {
        Some(error) => Box::new(error.clone()),
        None => shut_out(call, first, now),
    };
    // Whoever has room first says when to come back.
    if failure.code == Code::RateLimit || failure.code == Code::Budget {
        let waits = errors.iter().filter(|error| error.code == failure.code).filter_map(|error| error.retry_after);
        failure.retry_after = waits.reduce(f64::min);
    }
    if errors.len() > 1 || failure.code == Code::OpenBreaker {
        failure.errors = errors;
    }
    failure
}

/// The deadline has passed while the call waited.
pub fn out_of_time(call: &Call, now: Instant) -> Box<Failure> {
    let Call { context, plan, candidates, record, .. } = call;
    let was_refused = |index: usize| candidates[index].failure.as_ref().is_some_and(|it| it.code == Code::RateLimit);
    let is_paused = record.waited_for() == Some(WaitReason::Lane(Reason::Pause))
        || (0..candidates.len()).any(|index| plan.is_ready(index) && was_refused(index));
    let (code, state) = match record.waited_for() {
        _ if is_paused => (Code::RateLimit, "was refusing calls"),
        Some(WaitReason::Circuit) => (Code::TimedOut, "had an open circuit"),
        Some(WaitReason::Budget) => (Code::TimedOut, "had its budget reserved by other calls"),
        _ if plan.attempts == 0 => (Code::TimedOut, "had not been sent this call"),
        _ => (Code::TimedOut, "had not answered"),
    };
    let what = format!("{state} when {}", deadline_passed(context));
    let mut failure = Failure::at(candidates[plan.preferred].provider.name(), code, what);
    failure.message += &time_in_line(call, now);
    if plan.attempts > 0 {
        let last = give_up(call, now);
        failure.message += &format!("; before that, {}", last.message);
        if is_paused {
            (failure.status, failure.retry_after) = (last.status, last.retry_after);
        }
        failure.errors = last.errors;
    }
    failure
}

/// The deadline has cut the attempt at this candidate.
pub fn cut_short(call: &Call, candidate: usize, now: Instant) -> Box<Failure> {
    let all = give_up(call, now);
    let mut failure = call.candidates[candidate].failure.clone().unwrap_or_else(|| all.clone());
    failure.message += &format!(", when {}{}", deadline_passed(&call.context), time_in_line(call, now));
    failure.errors = all.errors;
    failure
}

/// Notes why a lane has turned the call away. An earlier fault there is the better explanation, unless it was a 429.
pub fn note_shed(candidate: &mut Candidate, Shed { reason, wait }: Shed) {
    let earlier = candidate.failure.take();
    if earlier.as_ref().is_some_and(|earlier| !matches!(earlier.code, Code::RateLimit | Code::TimedOut)) {
        candidate.failure = earlier;
        return;
    }
    let (wording, ms) = (wording(reason), wait.as_millis());
    let what =
        format!("{}, and this call cannot wait for its turn ({ms} ms or more); {}", wording.cause, wording.remedy());
    let mut failure = Failure::at(candidate.provider.name(), Code::RateLimit, what);
    failure.retry_after = Some(millis(wait).max(1.0));
    failure.waited_for = Some(reason);
    if let Some(earlier) = earlier.filter(|earlier| earlier.code == Code::RateLimit) {
        (failure.status, failure.request_id, failure.error) = (earlier.status, earlier.request_id, earlier.error);
    }
    candidate.failure = Some(failure);
}

pub fn queue_full(context: &Context, candidate: &Candidate) -> Box<Failure> {
    let bounds = context.config().queue;
    let what = format!("has a full queue (queue.maxSize {}, queue.maxBytes {})", bounds.calls, bounds.bytes);
    Failure::at(candidate.provider.name(), Code::QueueFull, what)
}

/// Time in the client's own line is not the provider's fault, so a call that lost much of it there says so.
fn time_in_line(Call { context, plan, candidates, record, .. }: &Call, now: Instant) -> String {
    let is_much = record.waited() * 10 >= now - context.given.started;
    let Some(reason @ WaitReason::Lane(_)) = record.waited_for().filter(|_| is_much) else { return String::new() };
    let (provider, wording, ms) =
        (candidates[plan.preferred].provider.name(), wording(reason), record.waited().as_millis());
    format!(". It waited {ms} ms in this client's line, because {provider} {}; {}", wording.cause, wording.remedy())
}

fn deadline_passed(context: &Context) -> String {
    format!("the deadline of {} ms passed", (context.deadline - context.given.started).as_millis())
}

fn shut_out(Call { context, candidates, .. }: &Call, first: usize, now: Instant) -> Box<Failure> {
    let is_silent = candidates[first].route(context).state.lock().silence.is_silent();
    let what = if is_silent { "has stopped answering" } else { "has an open circuit" };
    let mut failure = Failure::at(candidates[first].provider.name(), Code::OpenBreaker, what);
    let reopening =
        candidates.iter().filter_map(|candidate| candidate.route(context).state.lock().breaker.reopens_at());
    failure.retry_after = reopening.min().map(|at| millis(at - now));
    failure
}
