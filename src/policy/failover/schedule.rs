//! Chooses where a call's next attempt goes, and spends its retries.

use std::time::{Duration, Instant};

use rand::Rng;

use super::candidate::{Retry, Standing};
use super::plan::Plan;
use super::rules::{Rules, Strategy};

/// How things stand with a call's candidates.
pub trait Providers {
    /// Whether its circuit lets a call through.
    fn admits(&mut self, candidate: usize) -> bool;
    /// Asked only of one that admits, and never again once one has room `Now`.
    fn room(&mut self, candidate: usize, needs_retry_budget: bool) -> Room;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    Now,
    /// After a wait too short to be worth a dearer provider.
    Soon,
    Later,
    /// Not in this call's time.
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Send(usize),
    /// A retry has been planned. Announce it, and ask again.
    Retry {
        candidate: usize,
        delay: Duration,
    },
    /// In each line that had room `Soon` or `Later`, for any circuit to change, and for the end of a backoff.
    Wait {
        until: Option<Instant>,
    },
    GiveUp,
}

impl Plan {
    /// No backoff may end after `latest`.
    pub fn next(
        &mut self,
        rules: &Rules,
        now: Instant,
        latest: Instant,
        providers: &mut impl Providers,
        rng: &mut impl Rng,
    ) -> Action {
        let spills = rules.strategy == Strategy::OnError;
        let mut until: Option<Instant> = None;
        let mut is_in_line = false;
        let mut is_shut_out = false;
        for index in 0..self.candidates.len() {
            let standing = self.candidates[index].standing;
            if standing == Standing::RuledOut || (spills && self.candidates[index].has_failed()) {
                continue;
            }
            if !providers.admits(index) {
                is_shut_out |= self.is_ready(index);
                continue;
            }
            let Standing::Ready { at, retry } = standing else {
                match self.retry(rules, now, latest, index, rng) {
                    Some(retry) => return retry,
                    None if rules.strategy == Strategy::CircuitBreaker => return Action::GiveUp,
                    None => continue,
                }
            };
            if at.is_some_and(|at| at > latest) {
                self.rule_out(index);
                continue;
            }
            if let Some(at) = at.filter(|&at| at > now) {
                until = Some(until.map_or(at, |until| until.min(at)));
            } else {
                match providers.room(index, retry == Some(Retry::AfterFault)) {
                    Room::Now => return Action::Send(index),
                    Room::Soon => return Action::Wait { until },
                    Room::Later => is_in_line = true,
                    Room::Never => {
                        self.rule_out(index);
                        continue;
                    }
                }
            }
            if !spills {
                return Action::Wait { until };
            }
        }

        let waits_for_circuits = rules.waits_when_open && !self.has_answer && !self.seeks_second_opinion;
        let choice = self.candidate_to_retry(waits_for_circuits, providers);
        if let Some(retry) = choice.and_then(|index| self.retry(rules, now, latest, index, rng)) {
            return retry;
        }
        let has_hope = is_in_line || until.is_some() || (is_shut_out && waits_for_circuits);
        if has_hope { Action::Wait { until } } else { Action::GiveUp }
    }

    /// Once no provider is free to try, one retry at a time is planned, at the one that was tried least.
    fn candidate_to_retry(&self, waits_for_circuits: bool, providers: &mut impl Providers) -> Option<usize> {
        let mut may_be_shut = waits_for_circuits;
        for (index, candidate) in self.candidates.iter().enumerate() {
            if matches!(candidate.standing, Standing::Ready { retry: Some(_), .. }) {
                if providers.admits(index) {
                    return None;
                }
                may_be_shut = false;
            }
        }
        let failed = self.candidates.iter().enumerate().filter(|(_, candidate)| candidate.has_failed());
        let ranked = failed.map(|(index, candidate)| (!providers.admits(index), candidate.attempts, index));
        ranked.filter(|&(is_shut, ..)| may_be_shut || !is_shut).min().map(|(.., index)| index)
    }

    /// None if the retries have run out, or the call may not wait for the next.
    fn retry(
        &mut self,
        rules: &Rules,
        now: Instant,
        latest: Instant,
        index: usize,
        rng: &mut impl Rng,
    ) -> Option<Action> {
        let Standing::Failed { at, retry } = self.candidates[index].standing else { return None };
        if self.retries >= rules.max_retries {
            return None;
        }
        let backoff = self.backoff(rules, rng);
        let delay = match (retry, at) {
            (Retry::AfterRateLimit, Some(at)) => at - now,
            _ => backoff.max(at.unwrap_or(now) - now),
        };
        if now + delay > latest {
            self.rule_out(index);
            return None;
        }
        self.retries += 1;
        self.candidates[index].standing = Standing::Ready { at: Some(now + delay), retry: Some(retry) };
        Some(Action::Retry { candidate: index, delay })
    }
}
