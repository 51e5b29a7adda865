//! Holds a call to its budgets. An attempt reserves only once a lane has admitted it, so calls that merely wait in
//! line keep no money from others.

use super::accounts::{Charged, TENANTS, charged};
use super::admission::{Listed, ensure_running, line_up};
use super::affordable::{Refusal, Room, amount, check, failure, is_free, rule_out_spent};
use super::errors;
use super::state::Call;
use crate::engine::failure::{Code, Failure, Outcome};
use crate::engine::lane::Woken;
use crate::engine::runtime::{now, offload};
use crate::engine::spend::Hold;
use crate::policy::budget::{Claim, Denial};
use crate::policy::shedding::WaitReason;
use crate::wire::most_tokens;

/// Weighing a prompt takes about this many times as long as parsing it.
const EFFORT: usize = 8;
/// Before each admission: waits for the reservations that have held the call back, or are known to be in its way.
pub async fn before_admission(call: &mut Call) -> Outcome<()> {
    weigh_prompt(call).await;
    rule_out_spent(call);
    let held_at =
        call.budgeting.as_mut().and_then(|budgeting| budgeting.held_at.take()).or_else(|| known_held_at(call));
    match held_at.filter(|&index| !call.plan.is_ruled_out(index)) {
        Some(index) => wait(call, index).await,
        None => Ok(()),
    }
}

/// For an attempt that is about to be sent. None if it may not be; the next admission then does what follows from that.
pub async fn reserve(call: &mut Call, index: usize, is_hedge: bool) -> Option<Vec<Hold>> {
    let in_hand = call.budgeting.as_mut()?.in_hand.take();
    let holds = match in_hand {
        Some((waited_at, holds)) if waited_at == index => Ok(holds),
        other => hold_all(call, index, other.map(|(_, holds)| holds).unwrap_or_default(), false).await,
    };
    match holds {
        Ok(holds) => return Some(holds),
        Err(_) if is_hedge => {}
        Err((Denial::Reserved, _)) => call.budgeting.as_mut()?.held_at = Some(index),
        Err(refusal) => {
            call.rule_out(index, failure(call, index, refusal));
            // Each of those in line would otherwise use up a turn to learn the same.
            let (waiting, position) = (&call.context.client.services.waiting, call.context.position);
            if refusal.1 == TENANTS { waiting.wake_tenant_of(position) } else { waiting.wake_all() }
        }
    }
    None
}

/// A spent budget would otherwise use up a batch's whole input.
pub fn stop_batch_if_spent(call: &Call, failure: &mut Failure) {
    if let Some(batch) = call.context.given.batch.as_ref().filter(|_| failure.code == Code::Budget) {
        batch.stop(failure);
    }
}

/// The candidate that the call would go to first, if other calls' reservations leave no room there.
fn known_held_at(call: &Call) -> Option<usize> {
    let admits = |index: usize| call.candidates[index].route(&call.context).state.lock().admits(false);
    let first = (0..call.candidates.len()).find(|&index| call.plan.is_ready(index) && admits(index))?;
    (check(call, first).ok()? == Room::Reserved).then_some(first)
}

async fn weigh_prompt(call: &mut Call) {
    let Some(budgeting) = call.budgeting.as_mut().filter(|budgeting| budgeting.prompt_tokens.is_none()) else { return };
    let request = call.context.given.request.clone();
    let recalled = call.context.recall.as_ref().map_or(0, |recall| recall.size() as u64 / 3);
    budgeting.prompt_tokens =
        Some(recalled + offload(request.size() * EFFORT, move || most_tokens(request.json())).await);
}

/// What is `in_hand` for another candidate is used where it is enough.
async fn hold_all(call: &Call, index: usize, mut in_hand: Vec<Hold>, may_wait: bool) -> Result<Vec<Hold>, Refusal> {
    let (position, amount) = (call.context.position, amount(call, index).filter(|_| !is_free(call)));
    let mut holds = Vec::new();
    for Charged { account, budget, owner } in charged(&call.context, &call.candidates[index]) {
        let kept = in_hand.extract_if(.., |hold| hold.is_in(&account)).next();
        holds.push(match (budget.zip(amount), kept.filter(|hold| hold.reserved() >= amount)) {
            (None, _) => Hold::unreserved(account),
            (Some(_), Some(kept)) => kept,
            (Some((budget, amount)), None) => {
                let claim = Claim { amount, budget, priority: position.priority, tenant: position.tenant };
                Hold::reserve(account, claim, may_wait).await.map_err(|denial| (denial, owner))?
            }
        });
    }
    Ok(holds)
}

/// It takes room in the queue, and its time counts as any other wait's.
async fn wait(call: &mut Call, index: usize) -> Outcome<()> {
    let since = now();
    ensure_running(call, since)?;
    let (context, wait) = (&call.context, line_up(call, &[], false)?);
    let latency = call.candidates[index].lane(context).latency(context.given.request.is_stream());
    let until = call.patience(since).latest_send(latency);
    let listed = Listed::new(&context.client.services.waiting, context.position, &wait);
    let holds = tokio::select! {
        biased;
        holds = hold_all(call, index, Vec::new(), true) => Some(holds),
        _ = wait.until(until) => (now() >= until).then_some(Err((Denial::Reserved, "a"))),
    };
    drop(listed);
    call.record.add_wait(WaitReason::Budget, now() - since, true);
    match (holds, wait.end()) {
        (Some(Ok(holds)), _) => call.budgeting.get_or_insert_default().in_hand = Some((index, holds)),
        (Some(Err(refusal)), _) => call.rule_out(index, failure(call, index, refusal)),
        (None, Woken::Evicted) => return Err(errors::queue_full(&call.context, &call.candidates[index])),
        (None, _) => {}
    }
    Ok(())
}
