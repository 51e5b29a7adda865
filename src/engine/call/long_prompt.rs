//! What a call with a long prompt expects of each candidate's cache, and what it learns from the answer.

use std::sync::Arc;
use std::time::Instant;

use super::candidate::Candidate;
use super::context::Context;
use crate::engine::prompt_caches::{Claims, Leader, SessionKeys, knowledge, lane_id};
use crate::engine::waiter::Position;
use crate::policy::limiter::Signals;
use crate::policy::prompt_cache::{Discount, LEAST_TOKENS, LaneId, LastTurn, Outcome, TrackRecord};
use crate::wire::prompt_cache::{BYTES_PER_TOKEN, Caching, Fingerprint, has_marks, mentions_cache};
use crate::wire::{Prepared, TokenUsage};

pub struct LongPrompt {
    pub fingerprint: Fingerprint,
    /// None where there is no use in keeping one.
    pub session: Option<SessionKeys>,
    pub last_turn: Option<LastTurn>,
    /// The tokens that its first candidate would read from the cache, and the next best would not.
    pub only_at_home: u32,
    /// Numbered as in the plan.
    expectations: Box<[Expectation]>,
    pub claims: Claims,
}

#[derive(Clone, Copy, Default)]
struct Expectation {
    /// The tokens that were thought to be cached as the request went.
    held: u32,
    uncounted: u32,
}

/// How a lane's cache stands for the prompt.
#[derive(Clone, Copy)]
pub struct Warmth {
    pub lane: LaneId,
    pub held: u32,
    pub track_record: TrackRecord,
}

impl Warmth {
    /// The tokens that it is expected to read.
    pub fn read(&self) -> u32 {
        (f64::from(self.held) * self.track_record.hit_rate()) as u32
    }
}

/// What the cache means for a call's admission to a lane.
#[derive(Default)]
pub struct Outlook {
    /// The tokens of its prompt that the limit will not count.
    pub uncounted: u32,
    /// Once this call is answered, the limit may count fewer.
    pub leader: Option<Arc<Leader>>,
    /// Until then a batch's item waits for that call, even where the lane has room.
    pub defers_until: Option<Instant>,
}

impl LongPrompt {
    pub fn new(fingerprint: Fingerprint, position: Position, candidates: usize) -> Self {
        let (expectations, claims) =
            (vec![Expectation::default(); candidates].into(), Claims::new(position, candidates));
        Self { fingerprint, session: None, last_turn: None, only_at_home: 0, expectations, claims }
    }

    /// Whether it goes on from the whole of its session's last turn.
    pub fn is_growing(&self) -> bool {
        self.last_turn.is_some_and(|turn| turn.is_extended_by(&self.fingerprint.prefixes))
    }

    /// None where nothing of it can be cached.
    pub fn warmth(&self, context: &Context, candidate: &Candidate, now: Instant) -> Option<Warmth> {
        let is_cached = match caching(context, candidate) {
            _ if candidate.history().is_some_and(|history| history.shortened.is_some()) => false,
            Caching::Automatic { .. } => true,
            Caching::ByMark { is_translated } => {
                self.fingerprint.has_marks || (is_translated && context.config().prompt_cache)
            }
        };
        let lane = is_cached.then(|| lane_id(&candidate.lane(context).key))?;
        let knowledge = knowledge();
        let by_session = self.last_turn.filter(|turn| turn.lane == lane).map_or(0, |turn| turn.held);
        let held = knowledge.contents.held(now, lane, &self.fingerprint.prefixes).max(by_session);
        Some(Warmth { lane, held, track_record: knowledge.track_record(now, lane) })
    }

    /// Claims what no other call has. Follow it with `Claims::retain`.
    pub fn outlook(&mut self, context: &Context, candidate: &Candidate, index: usize, now: Instant) -> Outlook {
        let mut outlook = Outlook::default();
        let Some(warmth) = self.warmth(context, candidate, now) else { return outlook };
        let counts_reads = caching(context, candidate).counts_reads();
        let discount = if counts_reads { Discount::No } else { warmth.track_record.discount(now) };
        let defers = context.given.batch.is_some() && context.config().prompt_cache;

        let uncached = self.fingerprint.prefixes.iter().rev().copied().filter(|it| it.adds_much_to(warmth.held));
        if warmth.track_record.is_useful()
            && (defers || discount != Discount::No)
            && let Some((leader, prefix)) = self.claims.claim_prefixes(index, warmth.lane, uncached)
        {
            leader.sibling.get_or_init(|| context.given.request.clone());
            let cached_by = *leader.sent_at.get().unwrap_or(&now) + prefix.longest_prefill();
            outlook.defers_until = Some(cached_by).filter(|&at| defers && now < at);
            outlook.leader = self.claims.follow(leader);
        }
        match discount {
            Discount::Yes => outlook.uncounted = warmth.read(),
            Discount::Trial if warmth.held >= LEAST_TOKENS => match self.claims.claim_trial(index, warmth.lane) {
                Some(leader) => outlook.leader = outlook.leader.or_else(|| self.claims.follow(leader)),
                None => outlook.uncounted = warmth.held,
            },
            _ => {}
        }
        self.expectations[index].uncounted = outlook.uncounted;
        outlook
    }

    pub fn sent(&mut self, context: &Context, candidate: &Candidate, index: usize, sent: &Prepared, now: Instant) {
        let warmth = self.warmth(context, candidate, now).filter(|_| is_cached_by(caching(context, candidate), sent));
        self.expectations[index].held = warmth.map_or(0, |warmth| warmth.held);
        if warmth.is_none() {
            self.claims.release_prefixes(index);
        }
        self.claims.sent(index, now);
    }

    /// `rate_limit` is what a 429 said.
    pub fn failed(
        &mut self,
        context: &Context,
        candidate: &Candidate,
        index: usize,
        rate_limit: Option<&Signals>,
        now: Instant,
    ) {
        let Expectation { uncounted, .. } = std::mem::take(&mut self.expectations[index]);
        self.claims.retain(|other| other != index);
        if let Some(signals) = rate_limit.filter(|_| uncounted > 0) {
            let (cost, lane) = (candidate.cost_without(context, uncounted), lane_id(&candidate.lane(context).key));
            let has_given_tpm = candidate.provider.config().limits.tpm.is_some();
            knowledge().update_track_record(now, lane, |it| it.refused(now, cost, uncounted, signals, has_given_tpm));
        }
    }

    /// The answer has begun, so its prompt can be read from the cache. A stream may have no `usage` yet.
    pub fn responded(&mut self, context: &Context, candidate: &Candidate, reply: Responded, now: Instant) {
        let Responded { index, sent, sent_at, usage } = reply;
        if let Some(Warmth { lane, .. }) = self.warmth(context, candidate, now) {
            let (whole, caching) = (self.fingerprint.whole(), caching(context, candidate));
            let share = match (caching, usage) {
                (Caching::ByMark { .. }, Some(usage)) => {
                    share(usage.cached_input.saturating_add(usage.cache_write), usage)
                }
                _ => f64::from(u8::from(is_cached_by(caching, sent))),
            };
            let (held, expires) = ((f64::from(whole.tokens) * share) as u32, sent_at + self.fingerprint.lifetime);
            knowledge().contents.note(now, lane, &self.fingerprint.prefixes, held, expires);
            if let Some(session) = &self.session {
                let link = context.client.services.link.as_ref();
                session.note(LastTurn { lane, hash: whole.hash, held }, expires - now, link);
            }
        }
        self.claims.retain(|other| other == index);
        self.claims.release_prefixes(index);
    }

    /// The answer is whole. Gives its usage as the token limit counts it.
    pub fn answered(
        &mut self,
        context: &Context,
        candidate: &Candidate,
        index: usize,
        (usage, answer): (Option<TokenUsage>, &str),
        now: Instant,
    ) -> Option<TokenUsage> {
        let Expectation { held, .. } = std::mem::take(&mut self.expectations[index]);
        self.claims.retain(|_| false);
        let (usage, lane) = (usage?, lane_id(&candidate.lane(context).key));
        let outcome = Outcome {
            expected: (held >= LEAST_TOKENS).then(|| f64::from(held) / f64::from(self.fingerprint.whole().tokens)),
            read: share(usage.cached_input, &usage),
            written: share(usage.cache_write, &usage),
            mentions_cache: mentions_cache(answer),
        };
        let mut knowledge = knowledge();
        knowledge.update_track_record(now, lane, |record| record.answered(outcome));
        if caching(context, candidate).counts_reads() || knowledge.track_record(now, lane).counts_reads(now) {
            return Some(usage);
        }
        Some(TokenUsage { input: usage.input.saturating_sub(usage.cached_input), cached_input: 0, ..usage })
    }
}

/// The attempt that a provider has begun to answer.
pub struct Responded<'a> {
    pub index: usize,
    pub sent: &'a Prepared,
    pub sent_at: Instant,
    pub usage: Option<&'a TokenUsage>,
}

/// The cached tokens that a call would lose by leaving its first candidate, and those of its whole prompt. The stored
/// turns that a request only names are part of that too.
pub fn at_stake(context: &Context, first: &Candidate, prompt: Option<&LongPrompt>) -> Option<(u32, u32)> {
    let recall = context.recall.as_ref().filter(|recall| recall.holder == Some(first.provider.index));
    let stored = recall.map_or(0, |recall| u32::try_from(recall.size() / BYTES_PER_TOKEN).unwrap_or(u32::MAX));
    let lost = stored.max(prompt.map_or(0, |prompt| prompt.only_at_home));
    (lost >= LEAST_TOKENS && context.config().prompt_cache)
        .then(|| (lost, stored.saturating_add(context.given.request.prompt_tokens())))
}

pub fn caching(context: &Context, candidate: &Candidate) -> Caching {
    Caching::of(&candidate.provider.config().dialect, &context.given.request, candidate.model(&context.given.request))
}

fn is_cached_by(caching: Caching, sent: &Prepared) -> bool {
    matches!(caching, Caching::Automatic { .. }) || has_marks(sent)
}

fn share(tokens: u64, usage: &TokenUsage) -> f64 {
    (tokens as f64 / usage.input.max(1) as f64).min(1.0)
}
