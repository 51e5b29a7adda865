//! Processes with the real lease and limiter, one log and one provider, run in virtual time. Times are seconds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use llm_breakwater::policy::fleet::{Lease, Page, Post, Request};
use llm_breakwater::policy::limiter::{Cost, Limiter, Limits, Signals, Ticket, Usage};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::log::{Load, Log};
use crate::provider::Provider;
use crate::world::Call;

const MAX_DELAY: Duration = Duration::from_secs(32);
/// How long a report waits for a Redis that does not answer.
pub const PATIENCE: f64 = 0.2;
/// Processes start within this time, which ends as the calls' times begin.
const START: f64 = 1.0;

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Kill(usize),
    Freeze,
    Thaw,
    Flush,
    /// Redis's clock moves by so many seconds.
    Jump(f64),
}

#[derive(Clone, Debug)]
pub struct World {
    pub provider: Provider,
    /// Of each process.
    pub calls: Vec<Vec<Call>>,
    pub ceilings: Limits,
    pub redis_round_trip: f64,
    pub mishaps: Vec<(f64, Mishap)>,
    /// The first call of this process is answered after so long.
    pub long_call: Option<(usize, f64)>,
    /// Redis's load is counted from the first time, and the run is cut short at the second.
    pub watched: (f64, f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub process: usize,
    pub call: Call,
    pub at: f64,
    /// Calls that the provider then had, this one included.
    pub working: u32,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// The attempts that the provider took, in order.
    pub taken: Vec<Sent>,
    pub refusals: usize,
    pub elapsed: f64,
    pub load: Load,
    pub largest_log: usize,
    /// As each process knows them in the end.
    pub limits: Vec<Limits>,
}

impl Outcome {
    pub fn refused_pct(&self) -> f64 {
        100.0 * self.refusals as f64 / self.taken.len() as f64
    }

    /// How long each of the chosen calls waited to be sent.
    pub fn waits(&self, is_chosen: impl Fn(&Sent) -> bool) -> Vec<f64> {
        self.taken.iter().filter(|sent| is_chosen(sent)).map(|sent| sent.at - sent.call.at).collect()
    }

    pub fn between(&self, from: f64, to: f64) -> impl Iterator<Item = &Sent> {
        self.taken.iter().filter(move |sent| (from..to).contains(&sent.at))
    }

    pub fn most_working(&self, from: f64, to: f64) -> f64 {
        self.between(from, to).map(|sent| sent.working).max().unwrap_or(0).into()
    }
}

/// Each is for one process.
enum Event {
    Wake,
    Enter(usize),
    Reach(usize, Ticket, f64),
    Leave,
    Reply(usize, Ticket, bool, Box<Signals>),
    Post(Post),
    Hear(Option<Page>),
    Alert,
    Mishap(Mishap),
}

struct Process {
    lease: Lease,
    limiter: Limiter,
    line: BTreeSet<(u8, usize)>,
    unanswered: usize,
    wake_at: Option<f64>,
    is_posting: bool,
    is_dead: bool,
}

struct Run {
    world: World,
    start: Instant,
    now: f64,
    rng: ChaCha8Rng,
    processes: Vec<Process>,
    log: Log,
    is_frozen: bool,
    redis_clock: f64,
    /// By time in nanoseconds, then in order of scheduling.
    events: BTreeMap<(i64, usize), (usize, Event)>,
    scheduled: usize,
    unanswered: usize,
    outcome: Outcome,
}

impl World {
    pub fn new(provider: Provider, calls: Vec<Vec<Call>>) -> Self {
        let (ceilings, watched) = (Limits::default(), (0.0, f64::INFINITY));
        Self { provider, calls, ceilings, redis_round_trip: 0.001, mishaps: Vec::new(), long_call: None, watched }
    }

    /// Runs until every call of a live process is answered; panics if one is left waiting.
    pub fn run(self, seed: u64) -> Outcome {
        let start = Instant::now();
        let mut run = Run {
            start,
            now: -START,
            rng: ChaCha8Rng::seed_from_u64(seed),
            processes: Vec::new(),
            log: Log::default(),
            is_frozen: false,
            redis_clock: 1.7e9,
            events: BTreeMap::new(),
            scheduled: 0,
            unanswered: self.calls.iter().map(Vec::len).sum(),
            outcome: Outcome::default(),
            world: self.clone(),
        };
        for (index, calls) in self.calls.iter().enumerate() {
            let (lease, mut limiter) = (Lease::new(start, run.rng.random()), Limiter::new(start));
            limiter.set_ceilings(start, self.ceilings);
            let (line, unanswered, wake_at) = (BTreeSet::new(), calls.len(), None);
            run.processes.push(Process {
                lease,
                limiter,
                line,
                unanswered,
                wake_at,
                is_posting: false,
                is_dead: false,
            });
            let born = START * run.rng.random::<f64>();
            run.schedule(born, index, Event::Wake);
            calls.iter().enumerate().for_each(|(call, it)| run.schedule(START + it.at, index, Event::Enter(call)));
        }
        self.mishaps.iter().for_each(|&(at, mishap)| run.schedule(START + at, 0, Event::Mishap(mishap)));
        while run.unanswered > 0 && run.now < self.watched.1 {
            assert!(run.now < 3600.0, "calls wait for good");
            if run.now < self.watched.0 {
                run.log.load = Load::default();
            }
            run.step();
        }
        let limits = run.processes.iter().map(|process| process.lease.limits()).collect();
        Outcome { load: run.log.load, elapsed: run.now, limits, ..run.outcome }
    }
}

impl Run {
    fn instant(&self) -> Instant {
        self.start + Duration::from_secs_f64(self.now + START)
    }

    fn schedule(&mut self, delay: f64, process: usize, event: Event) {
        self.scheduled += 1;
        self.events.insert((((self.now + delay) * 1e9).ceil() as i64, self.scheduled), (process, event));
    }

    fn step(&mut self) {
        let ((nanos, _), (index, event)) = self.events.pop_first().expect("calls wait, and nothing will wake them");
        self.now = nanos as f64 / 1e9;
        let now = self.instant();
        let process = &mut self.processes[index];
        match event {
            Event::Reach(call, ticket, sent_at) => return self.reach(index, call, ticket, sent_at),
            Event::Leave => return self.world.provider.working -= 1,
            Event::Mishap(mishap) => return self.suffer(mishap),
            Event::Post(post) => return self.post(index, post),
            _ if process.is_dead => return,
            Event::Wake => drop(process.wake_at.take_if(|at| *at <= self.now + 1e-6)),
            Event::Enter(call) => drop(process.line.insert((self.world.calls[index][call].priority, call))),
            Event::Reply(call, ticket, true, signals) => {
                let tokens = self.world.calls[index][call].tokens;
                let usage = Some(Usage { input: tokens.prompt.into(), output: tokens.output.into() });
                process.limiter.accepted(now, &ticket, &signals);
                process.lease.accepted(&ticket, &signals);
                process.limiter.finished(now, ticket, usage);
                process.lease.finished(now, &ticket, usage);
                process.unanswered -= 1;
                self.unanswered -= 1;
            }
            Event::Reply(call, ticket, false, signals) => {
                process.lease.refused(now, ticket, &signals, MAX_DELAY, &mut process.limiter);
                process.line.insert((self.world.calls[index][call].priority, call));
                self.outcome.refusals += 1;
            }
            Event::Alert => process.lease.alert(now),
            Event::Hear(page) => {
                match page {
                    Some(page) => drop(process.lease.hear(now, &page)),
                    None => process.lease.lose(now, self.world.ceilings),
                }
                process.is_posting = false;
            }
        }
        self.serve(index);
    }

    /// Sends what may go, reports if that is due, and sets the timer.
    fn serve(&mut self, index: usize) {
        let now = self.instant();
        let cost = |call: &Call| Cost { prompt: call.tokens.prompt, max_output: call.tokens.max_output };
        let process = &mut self.processes[index];
        if process.lease.is_out_of_touch() && !self.is_frozen {
            process.lease.rejoin(now, process.limiter.in_flight());
        }
        let held_until = loop {
            let Process { lease, limiter, line, .. } = &mut self.processes[index];
            let Some(&(priority, call)) = line.first() else { break None };
            let request =
                Request { priority: priority.into(), cost: cost(&self.world.calls[index][call]), can_wait: true };
            let ticket = match lease.admit(now, request, limiter, &mut self.rng) {
                Ok(ticket) => ticket,
                Err(hold) => break hold.until,
            };
            line.pop_first();
            let way = self.world.provider.round_trip * (0.5 + 0.1 * self.rng.random::<f64>());
            self.schedule(way, index, Event::Reach(call, ticket, self.now));
        };
        assert!(held_until.is_none_or(|until| until > now), "a wait of nothing would spin");

        let process = &mut self.processes[index];
        if !process.is_posting && process.lease.due().is_some_and(|due| due <= now) {
            let calls = &self.world.calls[index];
            let waiting = process.line.iter().map(|&(priority, call)| (priority.into(), cost(&calls[call])));
            let post = process.lease.post(now, waiting, process.limiter.in_flight(), self.world.ceilings);
            process.is_posting = true;
            let way = self.world.redis_round_trip * (0.25 + 0.5 * self.rng.random::<f64>());
            self.schedule(way, index, Event::Post(post));
        }
        let process = &mut self.processes[index];
        let next = process.lease.due().filter(|_| !process.is_posting).into_iter().chain(held_until).min();
        // Timers tick each millisecond.
        let next = next.map(|next| ((next - self.start).as_secs_f64() * 1e3).floor() / 1e3 + 0.001001 - START);
        if let Some(next) = next.filter(|&next| process.wake_at.is_none_or(|at| next < at)) {
            process.wake_at = Some(next);
            self.schedule(next - self.now, index, Event::Wake);
        }
    }

    fn post(&mut self, index: usize, mut post: Post) {
        if self.is_frozen {
            return self.schedule(PATIENCE, index, Event::Hear(None));
        }
        let page = self.log.post(((self.redis_clock + self.now) * 1e6) as u64, &post);
        if page.entries.is_empty() {
            post.snapshot = self.processes[index].lease.snapshot();
            return self.schedule(self.world.redis_round_trip, index, Event::Post(post));
        }
        for other in (0..self.processes.len()).filter(|_| post.alerts) {
            self.schedule(self.world.redis_round_trip / 2.0, other, Event::Alert);
        }
        self.outcome.largest_log = self.outcome.largest_log.max(self.log.size());
        self.schedule(self.world.redis_round_trip / 2.0, index, Event::Hear(Some(page)));
    }

    fn reach(&mut self, index: usize, call: usize, ticket: Ticket, at: f64) {
        let (provider, it) = (&mut self.world.provider, self.world.calls[index][call]);
        let (is_taken, signals) = provider.receive(self.now, it.tokens, self.rng.random());
        let round_trip = provider.round_trip;
        let mut work = 0.0;
        if is_taken {
            self.outcome.taken.push(Sent { process: index, call: it, at, working: provider.working });
            let long = self.world.long_call.filter(|&(process, _)| (process, 0) == (index, call));
            work = long.map_or(provider.time_to_answer(self.rng.random()), |(_, latency)| latency - round_trip);
            self.schedule(work, index, Event::Leave);
        }
        self.schedule(work + round_trip / 2.0, index, Event::Reply(call, ticket, is_taken, Box::new(signals)));
    }

    fn suffer(&mut self, mishap: Mishap) {
        match mishap {
            Mishap::Kill(index) => {
                self.processes[index].is_dead = true;
                self.unanswered -= self.processes[index].unanswered;
            }
            Mishap::Freeze => self.is_frozen = true,
            Mishap::Thaw => {
                self.is_frozen = false;
                for index in 0..self.processes.len() {
                    let noticed = 0.5 * self.rng.random::<f64>();
                    self.schedule(noticed, index, Event::Wake);
                }
            }
            Mishap::Flush => self.log.items.clear(),
            Mishap::Jump(seconds) => self.redis_clock += seconds,
        }
    }
}
