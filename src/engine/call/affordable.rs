//! What an attempt may cost, and whether its budgets are known to have room for that.

use super::accounts::{Charged, charged};
use super::state::Call;
use crate::engine::failure::{Code, Failure, Outcome};
use crate::policy::budget::Denial;
use crate::wire::Operation;

/// For a call that could not wait for reservations to end, which may be at any moment.
const RETRY_AFTER_MILLIS: f64 = 1000.0;

/// A denial, and whose budget gave it.
pub type Refusal = (Denial, &'static str);

#[derive(PartialEq)]
pub enum Room {
    Free,
    Reserved,
}

pub fn rule_out_spent(call: &mut Call) {
    for index in 0..call.candidates.len() {
        if let Some(failure) = (!call.plan.is_ruled_out(index)).then(|| check(call, index).err()).flatten() {
            call.rule_out(index, failure);
        }
    }
}

/// The most that an attempt should cost. None without a price.
pub fn amount(call: &Call, index: usize) -> Option<f64> {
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
pub fn is_free(call: &Call) -> bool {
    let request = &call.context.given.request;
    request.operation() == Operation::Verbatim && request.model().is_none()
}

pub fn check(call: &Call, index: usize) -> Outcome<Room> {
    let (candidate, mut room) = (&call.candidates[index], Room::Free);
    for Charged { account, budget, owner } in charged(&call.context, candidate) {
        let Some(budget) = budget.filter(|_| !is_free(call)) else { continue };
        let Some(amount) = amount(call, index) else {
            let what =
                format!("has no price for this call's model, and {owner} budget needs one: give it price or prices");
            return Err(Failure::at(candidate.provider.name(), Code::Invalid, what));
        };
        match account.check(&budget, amount) {
            Ok(()) => {}
            Err(Denial::Reserved) => room = Room::Reserved,
            Err(denial) => return Err(failure(call, index, (denial, owner))),
        }
    }
    Ok(room)
}

pub fn failure(call: &Call, index: usize, (denial, owner): Refusal) -> Box<Failure> {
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
