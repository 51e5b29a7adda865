//! A running call.

use std::time::{Duration, Instant};

use super::accounts::Budgeting;
use super::candidate::Candidate;
use super::context::Context;
use super::long_prompt::LongPrompt;
use super::record::CallRecord;
use super::reply::Meta;
use super::routing;
use crate::engine::event::Event;
use crate::engine::failure::Failure;
use crate::monitor::millis;
use crate::policy::failover::Plan;
use crate::policy::shedding::Patience;

pub struct Call {
    pub context: Context,
    pub plan: Plan,
    /// Numbered as in the plan.
    pub candidates: Box<[Candidate]>,
    pub record: CallRecord,
    /// If it is long enough to be cached.
    pub prompt: Option<Box<LongPrompt>>,
    pub budgeting: Option<Box<Budgeting>>,
}

impl Call {
    /// Gives the context back if no provider could take the request.
    pub fn new(context: Context) -> Result<Box<Self>, Box<(Context, String)>> {
        let (candidates, preferred) = match routing::candidates(&context) {
            Ok(found) => found,
            Err(why) => return Err(Box::new((context, why))),
        };
        let plan = plan_for(&context, &candidates, preferred);
        let record = CallRecord::new(context.reporter().clone(), candidates[preferred].provider.index);
        let budgeting = Budgeting::of(&context, &candidates);
        Ok(Box::new(Self { context, plan, candidates, record, prompt: None, budgeting }))
    }

    /// Before its first attempt: moves a candidate to the front, with the rest of its pool behind it.
    pub fn prefer(&mut self, candidate: usize) {
        let provider = self.candidates[candidate].provider.clone();
        self.candidates.sort_by_key(|it| (it.provider.index != provider.index, !it.provider.is_peer_of(&provider)));
        self.plan = plan_for(&self.context, &self.candidates, 0);
        self.record.provider = provider.index;
    }

    pub fn patience(&self, now: Instant) -> Patience {
        let left = self.context.max_wait().saturating_sub(self.record.waited());
        Patience { started: self.context.given.started, deadline: self.context.deadline, waits_until: now + left }
    }

    pub fn rule_out(&mut self, candidate: usize, failure: Box<Failure>) {
        self.plan.rule_out(candidate);
        self.candidates[candidate].failure = Some(failure);
    }

    pub fn announce_retry(&self, candidate: usize, delay: Duration) {
        let candidate = &self.candidates[candidate];
        if let Some(error) = candidate.failure.as_deref() {
            let (provider, attempt) = (candidate.provider.name(), self.plan.attempts);
            self.context.emit(Event::Retry { provider, attempt, delay: millis(delay), error });
        }
    }

    /// Of an answer from this candidate.
    pub fn meta(&self, candidate: usize, request_id: Option<String>) -> Meta {
        let candidate = &self.candidates[candidate];
        Meta {
            provider: Some(candidate.provider.name().clone()),
            model: candidate.route(&self.context).model.clone(),
            request_id,
            truncated: candidate.history().and_then(|history| Some(history.shortened.as_ref()?.dropped)),
            omitted: candidate.history().map(|history| history.omitted.clone()).unwrap_or_default(),
            ..self.record.meta(&self.context, self.plan.attempts)
        }
    }
}

fn plan_for(context: &Context, candidates: &[Candidate], preferred: usize) -> Plan {
    Plan::new(candidates.len(), preferred, context.deadline)
        .with_pools(|a, b| candidates[a].provider.is_peer_of(&candidates[b].provider))
}
