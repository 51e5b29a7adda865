//! Single rules. How a fleet works under load is in `tests/simulation`.

use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use ring::digest::{SHA256, digest};

use super::report::Report;
use super::{Entry, FORMAT, Lease, Page, Request};
use crate::policy::limiter::{Backlog, Cost, Counts, Limiter, Limits, Quota, Reason, Signals, Ticket, Usage};

const COST: Cost = Cost { prompt: 1000, max_output: 100 };
const GIVEN: Limits = Limits { rpm: None, tpm: Some(1e6), max_concurrent: Some(9) };
const DAY: Signals = Signals { retry_after: Some(Quota::DAY), requests: None, tokens: None, output_tokens: None };

/// Two processes and a log that is never shortened.
struct Pair {
    now: Instant,
    micros: u64,
    log: Vec<Entry>,
    processes: [(Lease, Limiter); 2],
}

impl Pair {
    fn new() -> Self {
        let now = Instant::now();
        Self {
            now,
            micros: 1_800_000_000_000_000,
            log: Vec::new(),
            processes: [1, 2].map(|id| (Lease::new(now, id), Limiter::new(now))),
        }
    }

    fn pass(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.micros += millis * 1000;
    }

    /// Returns whether it alerts the other.
    fn report(&mut self, index: usize, waiting: usize) -> bool {
        self.pass(1);
        let (lease, local) = &mut self.processes[index];
        let post = lease.post(self.now, std::iter::repeat_n((5, COST), waiting), local.in_flight(), GIVEN);
        self.log.push(Entry { stamp: self.micros, bytes: post.report });
        let entries = self.log.iter().filter(|entry| entry.stamp > post.since).cloned().collect();
        lease.hear(self.now, &Page { snapshot: None, entries, length: 1 });
        lease.pass_on_reset(self.now, local);
        post.alerts
    }

    /// A call asks the fleet for a permit.
    fn call(&mut self, index: usize) -> Result<Ticket, Reason> {
        self.report(index, 1);
        let (lease, local) = &mut self.processes[index];
        let request = Request { priority: 5, cost: COST, can_wait: true };
        let admitted = lease.admit(self.now, request, local, &mut ChaCha8Rng::seed_from_u64(0));
        self.report(index, 0);
        admitted.map_err(|hold| hold.reason)
    }

    fn refuse(&mut self, index: usize, ticket: Ticket, signals: &Signals) -> bool {
        let (lease, local) = &mut self.processes[index];
        lease.refused(self.now, ticket, signals, Duration::from_secs(32), local);
        self.report(index, 0)
    }

    fn answer(&mut self, index: usize, ticket: Ticket, signals: &Signals) -> bool {
        let (lease, local) = &mut self.processes[index];
        let usage = Some(Usage { input: 900, output: 50 });
        local.accepted(self.now, &ticket, signals);
        lease.accepted(&ticket, signals);
        local.finished(self.now, ticket, usage);
        lease.finished(self.now, &ticket, usage);
        self.report(index, 0)
    }

    fn blocked() -> Self {
        let mut pair = Self::new();
        let ticket = pair.call(0).unwrap();
        assert!(pair.refuse(0, ticket, &DAY));
        assert_eq!(pair.call(1).unwrap_err(), Reason::Pause);
        assert!(pair.processes[1].0.certain_wait(pair.now, COST, Backlog::default()).as_secs() > 86_000);
        pair
    }
}

#[test]
fn a_fleet_has_one_trial_a_minute_and_an_accepted_one_frees_all() {
    let mut pair = Pair::blocked();
    pair.pass(60_000);
    assert_eq!(pair.processes[1].0.trial_at(pair.now), Some(pair.now));
    let trial = pair.call(1).unwrap();
    assert_eq!(pair.call(0).unwrap_err(), Reason::Pause);
    pair.refuse(1, trial, &DAY);
    pair.pass(59_000);
    assert_eq!(pair.call(0).unwrap_err(), Reason::Pause);
    pair.pass(1000);
    let trial = pair.call(0).unwrap();
    assert!(pair.answer(0, trial, &Signals::default()));
    assert!(pair.call(1).is_ok() && pair.call(0).is_ok());
}

#[test]
fn a_reset_in_one_process_frees_the_other_though_it_is_idle() {
    let mut pair = Pair::blocked();
    pair.pass(20_000);
    pair.report(0, 0);
    assert_eq!(pair.processes[0].0.due(), None);
    pair.processes[1].0.reset(pair.now);
    assert!(pair.report(1, 0));
    pair.processes[0].0.alert(pair.now);
    assert_eq!(pair.processes[0].0.due(), Some(pair.now));
    assert!(pair.call(0).is_ok());
}

#[test]
fn a_page_that_no_process_can_have_written_is_discarded() {
    let mut greedy = Report::default();
    greedy.want.need.count = u32::MAX;
    let entry = |bytes| vec![Entry { stamp: 1, bytes }];
    for page in [
        Page { snapshot: Some(b"junk".into()), ..Page::default() },
        Page { snapshot: Some([Pair::blocked().processes[0].0.snapshot(), vec![0]].concat()), ..Page::default() },
        Page { entries: entry(b"junk".into()), ..Page::default() },
        Page { entries: entry(postcard::to_allocvec(&greedy).unwrap()), ..Page::default() },
    ] {
        let mut pair = Pair::new();
        pair.call(0).unwrap();
        let lease = &mut pair.processes[0].0;
        lease.hear(pair.now, &page);
        assert_eq!(lease.due(), Some(pair.now));
        let posts = [(); 2].map(|()| lease.post(pair.now, std::iter::empty(), 1, GIVEN));
        assert_eq!(posts.map(|post| (post.discards, post.since)), [(true, 0), (false, 0)]);
    }
}

/// Processes of two releases replay one log during a deploy, and must read it alike or not share at all.
#[test]
fn the_format_changes_with_the_bytes_of_reports_and_snapshots() {
    let mut pair = Pair::new();
    let quota = Quota { counts: Counts::InputTokens, limit: 9e5, remaining: 8e5, reset: None, period: Quota::MINUTE };
    let tickets = [0, 1, 0, 1].map(|index| pair.call(index).unwrap());
    pair.answer(0, tickets[0], &Signals { tokens: Some(quota), ..Signals::default() });
    pair.refuse(1, tickets[1], &Signals { retry_after: Some(Duration::from_secs(2)), ..Signals::default() });
    pair.call(0).unwrap_err();
    pair.report(1, 3);

    let mut bytes = pair.processes[1].0.snapshot();
    bytes.extend(pair.log.iter().flat_map(|entry| &entry.bytes));
    let hex: String = digest(&SHA256, &bytes).as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!((FORMAT, hex.as_str()), ("v3", "66e55d0829198ca6"), "give FORMAT its next number, and pin that here");
}
