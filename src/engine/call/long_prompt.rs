//! What a call with a long prompt expects of each candidate's cache, and what it learns from the answer.

use std::sync::Arc;
use std::time::Instant;

use super::candidate::Candidate;
use super::context::Context;
use crate::engine::prompt_caches::{Claim, Leader, SessionKeys, knowledge, lane_id};
use crate::policy::limiter::Signals;
use crate::policy::prompt_cache::{Discount, LEAST_TOKENS, LaneId, LastTurn, Outcome, TrackRecord};
use crate::wire::prompt_cache::{BYTES_PER_TOKEN, Caching, Fingerprint, has_marks, mentions_cache};
use crate::wire::{Prepared, TokenUsage};

/// Each leader that fails, or is not cached after all, wakes all its followers. After so many they go without one.
const MOST_LEADERS: u8 = 4;

pub struct LongPrompt {
    pub fingerprint: Fingerprint,
    /// None where there is no use in keeping one.
    pub session: Option<SessionKeys>,
    pub last_turn: Option<LastTurn>,
    /// The tokens that its first candidate would read from the cache, and the next best would not.
    pub only_at_home: u32,
    /// Numbered as in the plan.
    expectations: Box<[Expectation]>,
    /// The arrival of the latest leader that it has followed, and how many there were.
    followed: (u64, u8),
}

#[derive(Default)]
struct Expectation {
    /// The tokens that were thought to be cached as the request went.
    held: u32,
    uncounted: u32,
    prefixes: Option<Claim>,
    /// On the lane's one trial of a discount.
    trial: Option<Claim>,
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
    /// Until then a batch's item waits for the leader, even where the lane has room.
    pub defers_until: Option<Instant>,
}

impl LongPrompt {
    pub fn new(fingerprint: Fingerprint, candidates: usize) -> Self {
        let expectations = (0..candidates).map(|_| Expectation::default()).collect();
        Self { fingerprint, session: None, last_turn: None, only_at_home: 0, expectations, followed: (0, 0) }
    }

    /// Whether it goes on from the whole of its session's last turn.
    pub fn is_growing(&self) -> bool {
        self.last_turn.is_some_and(|turn| turn.is_extended_by(&self.fingerprint.prefixes))
    }

    /// The call as its followers at this candidate see it.
    pub fn as_leader(&self, index: usize) -> Option<&Leader> {
        self.expectations[index].prefixes.as_ref().map(|claim| &*claim.leader)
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

    /// Claims what no other call has. Follow it with `keep_claims`.
    pub fn outlook(&mut self, context: &Context, candidate: &Candidate, index: usize, now: Instant) -> Outlook {
        let Some(warmth) = self.warmth(context, candidate, now) else { return Outlook::default() };
        let counts_reads = caching(context, candidate).counts_reads();
        let discount = if counts_reads { Discount::No } else { warmth.track_record.discount(now) };
        let defers = context.given.batch.is_some() && context.config().prompt_cache;
        let mut outlook = Outlook::default();
        if warmth.track_record.is_useful() && (defers || discount != Discount::No) {
            outlook = self.lead_or_follow(context, index, warmth, defers, now);
        }
        outlook.uncounted = match discount {
            Discount::Yes => warmth.read(),
            Discount::Trial if warmth.held >= LEAST_TOKENS => match Leader::of(warmth.lane.0, context.position) {
                None => {
                    let trial = &mut self.expectations[index].trial;
                    trial.get_or_insert_with(|| Claim::new(context.position)).add(warmth.lane.0);
                    warmth.held
                }
                Some(leader) => {
                    outlook.leader = outlook.leader.or_else(|| self.follow(leader));
                    0
                }
            },
            _ => 0,
        };
        self.expectations[index].uncounted = outlook.uncounted;
        outlook
    }

    /// A claim lasts only while the call is in that candidate's line, or in flight there.
    pub fn keep_claims(&mut self, is_kept: impl Fn(usize) -> bool) {
        for index in (0..self.expectations.len()).filter(|&index| !is_kept(index)) {
            self.expectations[index] = Expectation::default();
        }
    }

    pub fn sent(&mut self, context: &Context, candidate: &Candidate, index: usize, sent: &Prepared, now: Instant) {
        let held = self.warmth(context, candidate, now).map_or(0, |warmth| warmth.held);
        let expectation = &mut self.expectations[index];
        expectation.held = held;
        if !is_cached_by(caching(context, candidate), sent) {
            (expectation.held, expectation.prefixes) = (0, None);
        }
        for claim in [&expectation.prefixes, &expectation.trial].into_iter().flatten() {
            claim.leader.sent_at.get_or_init(|| now);
        }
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
        if let Some(signals) = rate_limit.filter(|_| uncounted > 0) {
            let (cost, lane) = (candidate.cost_without(context, uncounted), lane_id(&candidate.lane(context).key));
            let has_given_tpm = candidate.provider.config().limits.tpm.is_some();
            knowledge().update_track_record(now, lane, |it| it.refused(now, cost, uncounted, signals, has_given_tpm));
        }
    }

    /// The answer has begun, so its prompt can be read from the cache. A stream has no `usage` yet.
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
        self.keep_claims(|other| other == index);
        self.expectations[index].prefixes = None;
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

    /// Follows the call that has claimed the longest of its uncached prefixes, and claims those that are longer.
    fn lead_or_follow(
        &mut self,
        context: &Context,
        index: usize,
        warmth: Warmth,
        defers: bool,
        now: Instant,
    ) -> Outlook {
        let prefixes = self.fingerprint.prefixes.iter().rev().filter(|prefix| prefix.adds_much_to(warmth.held));
        let (mut unclaimed, mut claimed) = (Vec::new(), None);
        for &prefix in prefixes {
            claimed = Leader::of(prefix.key_in(warmth.lane), context.position).map(|leader| (leader, prefix));
            if claimed.is_some() {
                break;
            }
            unclaimed.push(prefix.key_in(warmth.lane));
        }

        let mut outlook = Outlook::default();
        if let Some((leader, prefix)) = claimed {
            leader.sibling.get_or_init(|| context.given.request.clone());
            let cached_by = *leader.sent_at.get().unwrap_or(&now) + prefix.longest_prefill();
            outlook.leader = self.follow(leader);
            outlook.defers_until = Some(cached_by).filter(|&at| defers && outlook.leader.is_some() && now < at);
        }
        for key in unclaimed {
            self.expectations[index].prefixes.get_or_insert_with(|| Claim::new(context.position)).add(key);
        }
        outlook
    }

    fn follow(&mut self, leader: Arc<Leader>) -> Option<Arc<Leader>> {
        let (latest, count) = self.followed;
        self.followed = (leader.position.arrival, count.saturating_add(u8::from(latest != leader.position.arrival)));
        (self.followed.1 <= MOST_LEADERS).then_some(leader)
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
