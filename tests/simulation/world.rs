//! A line of calls, the real limiter, a network and a provider, run in virtual time. Times are seconds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use llm_breakwater::policy::limiter::{Cost, Limiter, Limits, Reason, Signals, Ticket, Usage};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::provider::{Provider, Tokens};

const MAX_DELAY: Duration = Duration::from_secs(32);
/// The network adds up to this share of a round trip on the way out, which reorders attempts.
const NETWORK_JITTER: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub at: f64,
    pub priority: u8,
    pub tokens: Tokens,
}

pub fn at_once(calls: f64) -> Vec<Call> {
    steady(f64::INFINITY, calls)
}

pub fn steady(per_second: f64, calls: f64) -> Vec<Call> {
    let tokens = Tokens { prompt: 20, max_output: 0, output: 5 };
    (0..calls.round() as u32).map(|i| Call { at: f64::from(i) / per_second, priority: 5, tokens }).collect()
}

/// The calls, with these sizes of prompt in turn.
pub fn sized(mut calls: Vec<Call>, prompts: &[u32]) -> Vec<Call> {
    calls.iter_mut().zip(prompts.iter().cycle()).for_each(|(call, prompt)| call.tokens.prompt = *prompt);
    calls
}

#[derive(Clone, Debug)]
pub struct World {
    pub provider: Provider,
    pub calls: Vec<Call>,
    pub ceilings: Limits,
    /// A call held by a limit or a pause goes to a second provider.
    pub spills: bool,
    /// Our estimate of a prompt over its true tokens.
    pub estimate: f64,
    /// Another user of the key sends so many calls a second, like our first, until this time.
    pub other_user: Option<(f64, f64)>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// For each call, from its arrival to its answer.
    pub latencies: Vec<f64>,
    /// When each attempt was sent, and its call's tokens.
    pub sends: Vec<(f64, Tokens)>,
    pub elapsed: f64,
    pub refusals: usize,
    /// Of those, the ones sent before any refusal had come back, which nothing learned could have spared.
    pub first_refusals: usize,
    pub spilled: usize,
    pub others_taken: usize,
    pub learned: Limits,
}

impl Outcome {
    /// 429s for every hundred calls.
    pub fn refused_pct(&self) -> f64 {
        100.0 * self.refusals as f64 / self.latencies.len() as f64
    }

    pub fn later_refused_pct(&self) -> f64 {
        100.0 * (self.refusals - self.first_refusals) as f64 / self.latencies.len() as f64
    }
}

pub fn percentile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(share * sorted.len() as f64).ceil() as usize - 1]
}

enum Event {
    Enter(usize),
    Reach(usize, Ticket),
    Leave,
    Reply(usize, Ticket, bool, Box<Signals>),
    Other,
}

struct Run {
    world: World,
    start: Instant,
    now: f64,
    rng: ChaCha8Rng,
    limiter: Limiter,
    /// By time in nanoseconds, then in order of scheduling.
    events: BTreeMap<(u64, usize), Event>,
    scheduled: usize,
    wake_at: Option<f64>,
    /// For each call, when it was last sent.
    sent_at: Vec<f64>,
    first_refused_at: Option<f64>,
    line: BTreeSet<(u8, usize)>,
    unanswered: usize,
    outcome: Outcome,
}

impl World {
    pub fn new(provider: Provider, calls: Vec<Call>) -> Self {
        Self { provider, calls, ceilings: Limits::default(), spills: false, estimate: 1.0, other_user: None }
    }

    /// Runs until every call is answered; panics if one is lost or left waiting.
    pub fn run(mut self, seed: u64) -> Outcome {
        self.calls.sort_by(|a, b| a.at.total_cmp(&b.at));
        let start = Instant::now();
        let mut run = Run {
            start,
            now: 0.0,
            rng: ChaCha8Rng::seed_from_u64(seed),
            limiter: Limiter::new(start),
            events: BTreeMap::new(),
            scheduled: 0,
            wake_at: None,
            sent_at: vec![0.0; self.calls.len()],
            first_refused_at: None,
            line: BTreeSet::new(),
            unanswered: self.calls.len(),
            outcome: Outcome { latencies: vec![f64::NAN; self.calls.len()], ..Outcome::default() },
            world: self,
        };
        run.limiter.set_ceilings(start, run.world.ceilings);
        (0..run.world.calls.len()).for_each(|call| run.schedule(run.world.calls[call].at, Event::Enter(call)));
        run.schedule(0.0, Event::Other);
        while run.unanswered > 0 {
            run.step();
        }
        assert_eq!(run.limiter.in_flight(), 0);
        Outcome { learned: run.limiter.limits(), ..run.outcome }
    }
}

impl Run {
    fn instant(&self) -> Instant {
        self.start + Duration::from_secs_f64(self.now)
    }

    fn schedule(&mut self, delay: f64, event: Event) {
        self.scheduled += 1;
        self.events.insert((((self.now + delay) * 1e9).ceil() as u64, self.scheduled), event);
    }

    fn step(&mut self) {
        let next = self.events.first_key_value().map(|((nanos, _), _)| *nanos as f64 / 1e9);
        if let Some(wake_at) = self.wake_at.take_if(|wake_at| next.is_none_or(|next| *wake_at < next)) {
            self.now = wake_at;
            return self.serve();
        }
        self.now = next.expect("calls wait, and nothing will wake them");
        match self.events.pop_first().unwrap().1 {
            Event::Enter(call) => {
                self.line.insert((self.world.calls[call].priority, call));
                if self.line.first().is_some_and(|(_, head)| *head == call) {
                    self.serve();
                }
            }
            Event::Reach(call, ticket) => self.reach(call, ticket),
            Event::Leave => self.world.provider.working -= 1,
            Event::Reply(call, ticket, is_taken, signals) => {
                self.reply(call, ticket, is_taken, &signals);
                self.serve();
            }
            Event::Other => {
                let Some((rate, _)) = self.world.other_user.filter(|(_, until)| self.now < *until) else { return };
                let is_taken = self.world.provider.receive_other(self.now, self.world.calls[0].tokens);
                self.outcome.others_taken += usize::from(is_taken);
                let gap = -(1.0 - self.rng.random::<f64>()).ln() / rate;
                self.schedule(gap, Event::Other);
            }
        }
    }

    fn serve(&mut self) {
        self.wake_at = None;
        while let Some(&(_, call)) = self.line.first() {
            let (now, tokens) = (self.instant(), self.world.calls[call].tokens);
            let prompt = (f64::from(tokens.prompt) * self.world.estimate) as u32;
            match self.limiter.admit(now, Cost { prompt, max_output: tokens.max_output }, &mut self.rng) {
                Ok(ticket) => {
                    self.sent_at[call] = self.now;
                    self.outcome.sends.push((self.now, tokens));
                    let share = 0.5 + NETWORK_JITTER * self.rng.random::<f64>();
                    self.schedule(self.world.provider.round_trip * share, Event::Reach(call, ticket));
                }
                Err(hold) if self.world.spills && hold.reason != Reason::Ramp => self.spill(call),
                Err(hold) => {
                    assert!(hold.until.is_none_or(|until| until > now), "a wait of nothing would spin");
                    // Timers tick each millisecond, and now and then one is much later.
                    let late = 0.001 * self.rng.random::<f64>() + if self.rng.random_bool(0.01) { 0.008 } else { 0.0 };
                    self.wake_at =
                        hold.until.map(|until| ((until - self.start).as_secs_f64() * 1e3).ceil() / 1e3 + late);
                    return;
                }
            }
            self.line.pop_first();
        }
    }

    fn reach(&mut self, call: usize, ticket: Ticket) {
        let provider = &mut self.world.provider;
        let (is_taken, signals) = provider.receive(self.now, self.world.calls[call].tokens, self.rng.random());
        let ((least, most), way_back) = (provider.latency, provider.round_trip / 2.0);
        let mut work = 0.0;
        if is_taken {
            work = (least + (most - least) * self.rng.random::<f64>() - provider.round_trip).max(least / 2.0);
            self.schedule(work, Event::Leave);
        }
        self.schedule(work + way_back, Event::Reply(call, ticket, is_taken, Box::new(signals)));
    }

    fn reply(&mut self, call: usize, ticket: Ticket, is_taken: bool, signals: &Signals) {
        let (now, tokens) = (self.instant(), self.world.calls[call].tokens);
        if is_taken {
            self.limiter.accepted(now, &ticket, signals);
            self.limiter.finished(
                now,
                ticket,
                Some(Usage { input: tokens.prompt.into(), output: tokens.output.into() }),
            );
            return self.answer(call, self.now);
        }
        self.limiter.refused(now, ticket, signals, MAX_DELAY);
        self.outcome.refusals += 1;
        self.outcome.first_refusals += usize::from(self.sent_at[call] < *self.first_refused_at.get_or_insert(self.now));
        assert!(self.outcome.refusals < 20 * self.world.calls.len(), "refused without end");
        if self.world.spills {
            self.spill(call);
        } else {
            self.line.insert((self.world.calls[call].priority, call));
        }
    }

    fn spill(&mut self, call: usize) {
        self.outcome.spilled += 1;
        self.answer(call, self.now + self.world.provider.latency.0);
    }

    fn answer(&mut self, call: usize, at: f64) {
        assert!(self.outcome.latencies[call].is_nan(), "answered twice");
        self.outcome.latencies[call] = at - self.world.calls[call].at;
        self.outcome.elapsed = self.outcome.elapsed.max(at);
        self.unanswered -= 1;
    }
}
