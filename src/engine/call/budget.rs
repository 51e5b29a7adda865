//! Holds a call to its budgets. An attempt reserves only once a lane has admitted it, so calls that merely wait in
//! line keep no money from others.

use super::accounts::{Charged, charged};
use super::admission::{Listed, ensure_running, line_up};
use super::errors;
use super::state::Call;
use crate::engine::failure::{Code, Failure, Outcome};
use crate::engine::lane::Woken;
use crate::engine::runtime::{now, offload};
use crate::engine::spend::Hold;
use crate::policy::budget::{Claim, Denial};
use crate::policy::shedding::WaitReason;
use crate::wire::{Operation, most_tokens};

/// Weighing a prompt takes about this many times as long as parsing it.
const EFFORT: usize = 8;
/// For a call that could not wait for reservations to end, which may be at any moment.
const RETRY_AFTER_MILLIS: f64 = 1000.0;

/// A denial, and whose budget gave it.
type Refusal = (Denial, &'static str);

/// Before each admission: rules out the providers that are known to be past a budget, and waits for reservations that
/// have held the call back.
pub async fn before_admission(call: &mut Call) -> Outcome<()> {
    weigh_prompt(call).await;
    for index in 0..call.candidates.len() {
        if let Some(failure) = (!call.plan.is_ruled_out(index)).then(|| check(call, index).err()).flatten() {
            call.rule_out(index, failure);
        }
    }
    let held_at = call.budgeting.as_mut().and_then(|budgeting| budgeting.held_at.take());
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
        Err(refusal) => call.rule_out(index, failure(call, index, refusal)),
    }
    None
}

/// A spent budget would otherwise use up a batch's whole input.
pub fn stop_batch_if_spent(call: &Call, failure: &mut Failure) {
    if let Some(batch) = call.context.given.batch.as_ref().filter(|_| failure.code == Code::Budget) {
        batch.stop(failure);
    }
}

async fn weigh_prompt(call: &mut Call) {
    let Some(budgeting) = call.budgeting.as_mut().filter(|budgeting| budgeting.prompt_tokens.is_none()) else { return };
    let request = call.context.given.request.clone();
    let recalled = call.context.recall.as_ref().map_or(0, |recall| recall.size() as u64 / 3);
    budgeting.prompt_tokens =
        Some(recalled + offload(request.size() * EFFORT, move || most_tokens(request.json())).await);
}

/// The most that an attempt should cost. None without a price.
fn amount(call: &Call, index: usize) -> Option<f64> {
    let (context, candidate) = (&call.context, &call.candidates[index]);
    let (request, config) = (&context.given.request, candidate.provider.config());
    let price = config.prices.of(candidate.model(request))?;
    let output = match request.operation() {
        // Nothing tells what it will cost, so it needs only that something is left.
        Operation::Verbatim => return Some(price.input / 1e6),
        Operation::Embeddings => 0,
        Operation::Chat => {
            config.dialect.max_output(request).map_or_else(|| candidate.lane(context).usual_output(), u64::from)
        }
    };
    let choices = request.field("n").and_then(|n| n.parse().ok()).unwrap_or(1.0_f64).clamp(1.0, 1e6);
    let mut prompt = call.budgeting.as_ref()?.prompt_tokens?;
    if let Some(shortened) = candidate.history().and_then(|history| history.shortened.as_ref()) {
        prompt = (prompt * shortened.request.size() as u64).div_ceil(request.size().max(1) as u64);
    }
    Some((prompt as f64 * price.input.max(price.cache_write) + output as f64 * choices * price.output) / 1e6)
}

/// A list of files or models costs nothing, and must stay in reach.
fn is_free(call: &Call) -> bool {
    let request = &call.context.given.request;
    request.operation() == Operation::Verbatim && request.model().is_none()
}

fn check(call: &Call, index: usize) -> Outcome<()> {
    let candidate = &call.candidates[index];
    for Charged { account, budget, owner } in charged(&call.context, candidate) {
        let Some(budget) = budget.filter(|_| !is_free(call)) else { continue };
        let Some(amount) = amount(call, index) else {
            let what =
                format!("has no price for this call's model, and {owner} budget needs one: give it price or prices");
            return Err(Failure::at(candidate.provider.name(), Code::Invalid, what));
        };
        if let Some(denial) = account.check(&budget, amount).err().filter(|&denial| denial != Denial::Reserved) {
            return Err(failure(call, index, (denial, owner)));
        }
    }
    Ok(())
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

fn failure(call: &Call, index: usize, (denial, owner): Refusal) -> Box<Failure> {
    let (why, retry_after) = match denial {
        Denial::Spent { period, lasts } => {
            (format!("for the {} has too little left", period.name()), Some(lasts as f64))
        }
        Denial::NeverFits { period } => (
            format!("for the {} is less than this one call may cost; raise it, or lower the token cap", period.name()),
            None,
        ),
        Denial::Reserved => {
            ("is reserved by other calls, and this one cannot wait for them".into(), Some(RETRY_AFTER_MILLIS))
        }
    };
    let mut failure = Failure::at(
        call.candidates[index].provider.name(),
        Code::Budget,
        format!("was not called: {owner} budget {why}"),
    );
    failure.retry_after = retry_after;
    failure
}
