//! Chooses where a call's next attempt goes, and spends its retries.

use std::ops::Range;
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
    /// Whether the call would rather sit out a backoff until `at` than go to any other.
    fn is_worth_waiting_for(&mut self, _candidate: usize, _at: Instant) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    Now,
    /// After a wait too short to be worth a dearer provider. The rest of its pool is still asked.
    Soon,
    /// After a wait that is worth it for this one alone. Not even its pool is asked.
    Reserved,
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

/// What there is to wait for.
#[derive(Default)]
struct Prospects {
    /// The end of the first backoff.
    until: Option<Instant>,
    is_in_line: bool,
    is_shut_out: bool,
}

impl Plan {
    /// Goes pool by pool, where a lone entry is a pool of one. No backoff may end after `latest`.
    pub fn next(
        &mut self,
        rules: &Rules,
        now: Instant,
        latest: Instant,
        providers: &mut impl Providers,
        rng: &mut impl Rng,
    ) -> Action {
        let spills = rules.strategy == Strategy::OnError;
        let mut prospects = Prospects::default();
        let mut pool = 0..0;
        while pool.end < self.candidates.len() {
            pool = self.pool_from(pool.end);
            let mut stays = false;
            for index in pool.clone() {
                match self.look_at(index, now, latest, providers, &mut prospects) {
                    Room::Now => return Action::Send(index),
                    Room::Reserved => return Action::Wait { until: prospects.until },
                    Room::Soon => stays = true,
                    Room::Later => stays |= !spills,
                    Room::Never => {}
                }
            }
            if stays {
                return Action::Wait { until: prospects.until };
            }
            if !spills && let Some(index) = self.member_to_retry(pool.clone(), providers) {
                match self.retry(rules, now, latest, index, rng) {
                    Some(retry) => return retry,
                    None if rules.strategy == Strategy::CircuitBreaker => return Action::GiveUp,
                    None => {}
                }
            }
        }

        let Prospects { until, is_in_line, is_shut_out } = prospects;
        let waits_for_circuits =
            rules.waits_when_open && !self.has_answer && !self.seeks_second_opinion && !self.is_bad_item(rules);
        let choice = self.candidate_to_retry(waits_for_circuits, providers);
        if let Some(retry) = choice.and_then(|index| self.retry(rules, now, latest, index, rng)) {
            return retry;
        }
        let has_hope = is_in_line || until.is_some() || (is_shut_out && waits_for_circuits);
        if has_hope { Action::Wait { until } } else { Action::GiveUp }
    }

    /// A backoff counts as room `Later`. One that is shut, or would take a retry, has none.
    fn look_at(
        &mut self,
        index: usize,
        now: Instant,
        latest: Instant,
        providers: &mut impl Providers,
        prospects: &mut Prospects,
    ) -> Room {
        let Standing::Ready { at, retry } = self.candidates[index].standing else { return Room::Never };
        if !providers.admits(index) {
            prospects.is_shut_out = true;
            return Room::Never;
        }
        let room = match at.filter(|&at| at > now) {
            _ if at.is_some_and(|at| at > latest) => Room::Never,
            Some(at) => {
                prospects.until = Some(prospects.until.map_or(at, |until| until.min(at)));
                let is_reserved = retry.is_none() && providers.is_worth_waiting_for(index, at);
                return if is_reserved { Room::Reserved } else { Room::Later };
            }
            None => providers.room(index, retry == Some(Retry::AfterFault)),
        };
        prospects.is_in_line |= room == Room::Later;
        if room == Room::Never {
            self.rule_out(index);
        }
        room
    }

    fn member_to_retry(&self, pool: Range<usize>, providers: &mut impl Providers) -> Option<usize> {
        let failed = pool.filter(|&index| self.candidates[index].has_failed() && providers.admits(index));
        failed.min_by_key(|&index| self.attempts_at(index))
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
